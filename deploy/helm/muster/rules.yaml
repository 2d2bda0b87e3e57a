# Every coordinator exports the same gauges, so each rule takes their maximum.
groups:
  - name: muster
    rules:
      # The coordinators that have run long enough to have a sample of every node.
      - record: coordinators:settled:count
        expr: count(time() - process_start_time_seconds > 60 and on (job, instance) muster_agents_online)
      # While a coordinator restarts, these keep their last values, so that no alert clears.
      - record: site_state:muster_site_state:max
        expr: max by (site, state) (muster_site_state or (last_over_time(muster_site_state[5m]) unless on () muster_site_state))
      - record: site:muster_agents_online:max
        expr: max by (site) (muster_agents_online{role="site"} or (last_over_time(muster_agents_online{role="site"}[5m]) unless on () muster_agents_online))
      - record: site:muster_node_connected:max
        expr: max by (site) (muster_node_connected or (last_over_time(muster_node_connected[5m]) unless on (cluster, node) muster_node_connected unless on () coordinators:settled:count))
      - record: node:muster_node_ready:max
        expr: max by (cluster, site, node) (muster_node_ready or (last_over_time(muster_node_ready[5m]) unless on (cluster, node) muster_node_ready unless on () coordinators:settled:count))

      - record: site:muster_site_retired:max
        expr: max by (site) (site_state:muster_site_state:max{state="retired"}) == 1
      # A site that has never had an agent is offline when none of its nodes is connected.
      - record: site:muster_site_offline:max
        expr: ((site:muster_agents_online:max or site:muster_node_connected:max) == bool 0) == 1 unless site:muster_site_retired:max
      # The sites whose nodes raise no alerts of their own.
      - record: site:muster_site_muted:max
        expr: site:muster_site_offline:max or site:muster_site_retired:max

      - alert: MusterSilent
        expr: absent(muster_agents_online)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Muster reports no agents. Check that Prometheus scrapes a coordinator, that it is connected to NATS, and that agents are running.
      - alert: MusterClusterUnseen
        expr: max by (cluster) (muster_agents_online{role="cluster"}) == 0 or max by (cluster) (muster_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} has no agent online, or its agent can't read Nodes from the API server.
      - alert: MusterSiteOffline
        expr: site:muster_site_offline:max
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Site {{ $labels.site }} is offline. If it has closed, run `muster sites retire {{ $labels.site }}`.
      - alert: MusterSiteNeverSeen
        expr: max by (site) (site_state:muster_site_state:max{state="never-seen"}) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: No agent of site {{ $labels.site }} has ever connected. Install its agent, or run `muster sites retire {{ $labels.site }}`.
      # An agent of release 0.1.0 does not report which credential it uses, so the rule falls back to its site's expiry time.
      - alert: MusterSiteCredentialExpiring
        expr: min by (site, credential) (muster_agent_credential_expiry_timestamp_seconds{role="site"} or on (site) muster_site_credential_expiry_timestamp_seconds) < time() + 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The credential {{ with $labels.credential }}{{ . }} {{ end }}of site {{ $labels.site }} is valid until {{ $value | humanizeTimestamp }}. Run `muster agents renew --site {{ $labels.site }}`.
      - alert: MusterClusterCredentialExpiring
        expr: min by (cluster, credential) (muster_agent_credential_expiry_timestamp_seconds{role="cluster"}) < time() + 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The credential {{ $labels.credential }} of an agent of cluster {{ $labels.cluster }} is valid until {{ $value | humanizeTimestamp }}. Renew it with `muster agents renew` or `muster enroll`.
      - alert: MusterNodeNotReady
        expr: node:muster_node_ready:max == 0 unless on (site) site:muster_site_muted:max
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is not Ready.
      - alert: MusterNodeDiskFull
        expr: max by (cluster, site, node) (muster_node_disk_available_bytes / muster_node_disk_capacity_bytes) < 0.12 unless on (site) site:muster_site_retired:max
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has less than 12% free disk space. By default, the kubelet evicts pods below 10%.
      - alert: MusterKubeletsUnread
        expr: count by (cluster) (node:muster_node_ready:max == 1 unless on (cluster, node) muster_node_memory_used_bytes unless on (site) site:muster_site_muted:max)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Ready nodes in cluster {{ $labels.cluster }} report no usage stats. Run `muster nodes` to see why."
      - alert: MusterRolloutStalled
        expr: max by (cluster, kind) (muster_job_idle_seconds{kind=~"Join|Leave"}) > 20 * 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} job in cluster {{ $labels.cluster }} has made no progress for 20 minutes. Run `muster jobs` to find it.
      # The longest step is a patch's download, which may take 2 hours.
      - alert: MusterMaintenanceStalled
        expr: max by (cluster, kind) (muster_job_idle_seconds{kind=~"Upgrade|Patch|Reboot"}) > 3 * 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A job of kind {{ $labels.kind }} in cluster {{ $labels.cluster }} has made no progress for 3 hours. Run `muster jobs` to find it.
      - alert: MusterCsrsPending
        expr: max by (cluster) (muster_cluster_pending_csrs) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} has had pending kubelet CSRs for 30 minutes. Run `muster csrs` to see why.
      - alert: MusterNodeCertificateExpiring
        expr: max by (cluster, site, node) (muster_node_certificate_expiry_timestamp_seconds) - time() < 14 * 86400 unless on (site) site:muster_site_retired:max
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate of node {{ $labels.node }} expires within 14 days.
      - alert: MusterClusterCertificateExpiring
        expr: min by (cluster, certificate) (muster_cluster_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate {{ $labels.certificate }} of cluster {{ $labels.cluster }} expires within 30 days.
