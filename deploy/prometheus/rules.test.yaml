# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
tests:
  - name: an offline site raises one alert, and so does a single offline node, however many coordinators export them
    input_series:
      - {series: 'muster_agents_online{instance="a",role="cluster",cluster="c"}', values: 1x60}
      - {series: 'muster_agents_online{instance="a",role="site",site="shop-1"}', values: 1x3 0x56}
      - {series: 'muster_agents_online{instance="b",role="site",site="shop-1"}', values: 1x3 0x56}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="shop-1",node="till-1"}', values: 1x4 0x55}
      - {series: 'muster_node_ready{instance="b",cluster="c",site="shop-1",node="till-1"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="a",cluster="c",site="shop-1",node="till-1"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="b",cluster="c",site="shop-1",node="till-1"}', values: 1x4 0x55}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="shop-1",node="till-2"}', values: 1x4 0x55}
      - {series: 'muster_node_ready{instance="b",cluster="c",site="shop-1",node="till-2"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="a",cluster="c",site="shop-1",node="till-2"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="b",cluster="c",site="shop-1",node="till-2"}', values: 1x4 0x55}
      - {series: 'muster_node_scrape_up{instance="a",cluster="c",site="shop-1",node="till-1"}', values: 1x3 0x56}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="shop-2",node="till-3"}', values: 1x4 0x55}
      - {series: 'muster_node_ready{instance="b",cluster="c",site="shop-2",node="till-3"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="a",cluster="c",site="shop-2",node="till-3"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="b",cluster="c",site="shop-2",node="till-3"}', values: 1x4 0x55}
      - {series: 'muster_node_connected{instance="a",cluster="c",site="shop-2",node="till-4"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MusterSiteOffline",site="shop-1"}', value: 1}
          - {labels: '{alertname="MusterNodeNotReady",site="shop-2",node="till-3"}', value: 1}

  - name: each kind of site raises its own alert, which keeps firing while the coordinator is down from minute 21 to 23
    input_series:
      - {series: 'muster_agents_online{role="cluster",cluster="c"}', values: 1x20 stale _x2 1x20}
      - {series: 'muster_site_state{site="new",state="never-seen"}', values: 1x20 stale _x2 1x20}
      - {series: 'muster_site_state{site="cut-off",state="offline"}', values: 1x20 stale _x2 1x20}
      - {series: 'muster_agents_online{role="site",site="cut-off"}', values: 0x20 stale _x2 0x20}
      - {series: 'muster_node_ready{cluster="c",site="cut-off",node="a"}', values: 0x20 stale _x3 0x20}
      - {series: 'muster_node_ready{cluster="c",site="cut-off",node="b"}', values: 1x20 stale _x3 1x20}
      - {series: 'muster_node_connected{cluster="c",site="cut-off",node="b"}', values: 1x20 stale _x3 1x20}
      - {series: 'muster_site_state{site="open",state="never-seen"}', values: 0x20 stale _x2 0x20}
      - {series: 'muster_site_state{site="open",state="retired"}', values: 0x20 stale _x2 0x20}
      - {series: 'muster_agents_online{role="site",site="open"}', values: 1x20 stale _x2 1x20}
      - {series: 'muster_node_ready{cluster="c",site="open",node="dead"}', values: 0x20 stale _x3 0x20}
      - {series: 'muster_node_connected{cluster="c",site="open",node="dead"}', values: 0x20 stale _x3 0x20}
      - {series: 'muster_site_state{site="closed",state="retired"}', values: 1x20 stale _x2 1x20}
      - {series: 'muster_node_ready{cluster="c",site="closed",node="d"}', values: 0x20 stale _x3 0x20}
      - {series: 'muster_node_connected{cluster="c",site="closed",node="d"}', values: 0x20 stale _x3 0x20}
      - {series: 'muster_node_disk_available_bytes{cluster="c",site="closed",node="d"}', values: 1x44}
      - {series: 'muster_node_disk_capacity_bytes{cluster="c",site="closed",node="d"}', values: 100x44}
      - {series: 'muster_node_certificate_expiry_timestamp_seconds{cluster="c",site="closed",node="d"}', values: 1x44}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: &one-alert-each
          - {labels: '{alertname="MusterSiteNeverSeen",site="new"}', value: 1}
          - {labels: '{alertname="MusterSiteOffline",site="cut-off"}', value: 1}
          - {labels: '{alertname="MusterNodeNotReady",site="open",node="dead"}', value: 1}
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: *one-alert-each
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 26m
        exp_samples: *one-alert-each

  - name: a node that is removed stops alerting at once, unless its coordinator has only just started
    input_series:
      - {series: 'muster_agents_online{instance="a",role="site",site="s"}', values: 1x40}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x29 1790x10}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="s",node="removed"}', values: 0x19 stale}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="s",node="late"}', values: 0x29 stale 0x9}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="s",node="early"}', values: 0x40}
    promql_expr_test:
      - expr: count by (node) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples: &both
          - {labels: '{node="early"}', value: 1}
          - {labels: '{node="late"}', value: 1}
      - expr: count by (node) (ALERTS{alertstate="firing"})
        eval_time: 32m
        exp_samples: *both

  - name: a site that is retired stops alerting at once, and a credential alerts 30 days before it expires
    input_series:
      - {series: 'muster_agents_online{role="cluster",cluster="c"}', values: 1x30}
      - {series: 'muster_agents_online{role="site",site="closed"}', values: 0x19 stale}
      - {series: 'muster_site_state{site="closed",state="retired"}', values: 0x19 1x10}
      - {series: 'muster_site_credential_expiry_timestamp_seconds{site="soon"}', values: 2500000x30}
      - {series: 'muster_site_credential_expiry_timestamp_seconds{site="later"}', values: 2700000x30}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="MusterSiteCredentialExpiring",site="soon"}', value: 1}

  - name: an alert names the credential that an agent uses, and its date
    input_series:
      - {series: 'muster_agents_online{role="cluster",cluster="c"}', values: 1x30}
      - {series: 'muster_agent_credential_expiry_timestamp_seconds{role="cluster",cluster="c",credential="UA"}', values: 2500000x30}
      - {series: 'muster_agent_credential_expiry_timestamp_seconds{role="site",site="pair",credential="UB"}', values: 864000x30}
      - {series: 'muster_agent_credential_expiry_timestamp_seconds{role="site",site="pair",credential="UC"}', values: 2700000x30}
      - {series: 'muster_site_credential_expiry_timestamp_seconds{site="pair"}', values: 864000x30}
    promql_expr_test:
      - expr: count by (alertname, credential) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="MusterClusterCredentialExpiring",credential="UA"}', value: 1}
          - {labels: '{alertname="MusterSiteCredentialExpiring",credential="UB"}', value: 1}
    alert_rule_test:
      - alertname: MusterSiteCredentialExpiring
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, site: pair, credential: UB}
            exp_annotations:
              summary: The credential UB of site pair is valid until 1970-01-11 00:00:00 +0000 UTC. Run `muster agents renew --site pair`.

  - name: a stalled rollout alerts, and a monitor that waits does not
    input_series:
      - {series: 'muster_agents_online{instance="a",role="cluster",cluster="c"}', values: 1x60}
      - {series: 'muster_job_idle_seconds{instance="a",cluster="c",kind="Join"}', values: 0+60x60}
      - {series: 'muster_job_idle_seconds{instance="b",cluster="c",kind="Join"}', values: 0+60x60}
      - {series: 'muster_job_idle_seconds{instance="a",cluster="c",kind="Monitor"}', values: 0+60x60}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="MusterRolloutStalled"}', value: 1}

  - name: stalled maintenance alerts, and a step of two hours does not
    input_series:
      - {series: 'muster_agents_online{instance="a",role="cluster",cluster="c"}', values: 1x190}
      - {series: 'muster_job_idle_seconds{instance="a",cluster="c",kind="Upgrade"}', values: 0+60x190}
      - {series: 'muster_job_idle_seconds{instance="a",cluster="c",kind="Reboot"}', values: 0+60x190}
      - {series: 'muster_job_idle_seconds{instance="a",cluster="c",kind="Patch"}', values: 0+60x120 0+60x69}
    promql_expr_test:
      - expr: count by (alertname, kind) (ALERTS{alertstate="firing"})
        eval_time: 179m
        exp_samples: []
      - expr: count by (alertname, kind) (ALERTS{alertstate="firing"})
        eval_time: 185m
        exp_samples:
          - {labels: '{alertname="MusterMaintenanceStalled",kind="Upgrade"}', value: 1}
          - {labels: '{alertname="MusterMaintenanceStalled",kind="Reboot"}', value: 1}

  - name: certificates that expire soon, and requests for new ones
    input_series:
      - {series: 'muster_agents_online{instance="a",role="cluster",cluster="c"}', values: 1x60}
      - {series: 'muster_node_certificate_expiry_timestamp_seconds{instance="a",cluster="c",site="s",node="soon"}', values: 1200000x60}
      - {series: 'muster_node_certificate_expiry_timestamp_seconds{instance="b",cluster="c",site="s",node="soon"}', values: 1200000x60}
      - {series: 'muster_node_certificate_expiry_timestamp_seconds{instance="a",cluster="c",site="s",node="later"}', values: 1300000x60}
      - {series: 'muster_cluster_certificate_expiry_timestamp_seconds{cluster="c",certificate="agent_client"}', values: 2500000x60}
      - {series: 'muster_cluster_certificate_expiry_timestamp_seconds{cluster="c",certificate="cluster_ca"}', values: 2700000x60}
      - {series: 'muster_cluster_pending_csrs{cluster="c"}', values: 2x60}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="MusterNodeCertificateExpiring",site="s",node="soon"}', value: 1}
          - {labels: '{alertname="MusterClusterCertificateExpiring"}', value: 1}
          - {labels: '{alertname="MusterCsrsPending"}', value: 1}

  - name: a full disk, a kubelet without stats and an API server that is down
    input_series:
      - {series: 'muster_agents_online{instance="a",role="cluster",cluster="c"}', values: 1x60}
      - {series: 'muster_cluster_up{cluster="c"}', values: 0x60}
      - {series: 'muster_node_disk_available_bytes{instance="a",cluster="c",site="s",node="full"}', values: 11x60}
      - {series: 'muster_node_disk_available_bytes{instance="b",cluster="c",site="s",node="full"}', values: 11x60}
      - {series: 'muster_node_disk_capacity_bytes{instance="a",cluster="c",site="s",node="full"}', values: 100x60}
      - {series: 'muster_node_disk_capacity_bytes{instance="b",cluster="c",site="s",node="full"}', values: 100x60}
      - {series: 'muster_node_ready{instance="a",cluster="c",site="s",node="mute"}', values: 1x60}
      - {series: 'muster_node_ready{instance="b",cluster="c",site="s",node="mute"}', values: 1x60}
      - {series: 'muster_node_scrape_up{instance="a",cluster="c",site="s",node="mute"}', values: 0x60}
      - {series: 'muster_node_scrape_up{instance="b",cluster="c",site="s",node="mute"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MusterNodeDiskFull",site="s",node="full"}', value: 1}
          - {labels: '{alertname="MusterKubeletsUnread"}', value: 1}
          - {labels: '{alertname="MusterClusterUnseen"}', value: 1}

  - name: no data at all
    promql_expr_test:
      - expr: count by (alertname, site, node) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MusterSilent"}', value: 1}
