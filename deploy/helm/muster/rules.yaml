# Every coordinator shows the same gauges, so each rule takes their maximum.
groups:
  - name: muster
    rules:
      - record: site:muster_node_connected:max
        expr: max by (site) (muster_node_connected)
      - record: node:muster_node_ready:max
        expr: max by (cluster, site, node) (muster_node_ready)

      - alert: MusterSilent
        expr: absent(muster_agents_online)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is being scraped, is connected to NATS, or has heard from an agent.
      - alert: MusterClusterUnseen
        expr: max by (cluster) (muster_agents_online{role="cluster"}) == 0 or max by (cluster) (muster_cluster_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} has no agent, or its agent can't read its Nodes.
      - alert: MusterSiteOffline
        expr: site:muster_node_connected:max == 0 or max by (site) (muster_agents_online{role="site"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Site {{ $labels.site }} has lost all its nodes, or its agent.
      - alert: MusterNodeNotReady
        expr: node:muster_node_ready:max == 0 unless on (site) site:muster_node_connected:max == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is not Ready.
      - alert: MusterNodeDiskFull
        expr: max by (cluster, site, node) (muster_node_disk_available_bytes / muster_node_disk_capacity_bytes) < 0.12
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is near the 10% of free disk at which a kubelet evicts pods.
      - alert: MusterKubeletsUnread
        expr: count by (cluster) (node:muster_node_ready:max == 1 unless on (cluster, node) muster_node_memory_used_bytes)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Ready nodes of {{ $labels.cluster }} give no stats; `muster nodes` says why."
      - alert: MusterRolloutStalled
        expr: max by (cluster, kind) (muster_job_idle_seconds{kind=~"Join|Leave"}) > 20 * 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} in {{ $labels.cluster }} has not moved for 20 minutes; see `muster jobs`.
      - alert: MusterCsrsPending
        expr: max by (cluster) (muster_cluster_pending_csrs) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Kubelets of {{ $labels.cluster }} wait for certificates; `muster csrs` says why.
      - alert: MusterNodeCertificateExpiring
        expr: max by (cluster, site, node) (muster_node_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate of {{ $labels.node }} expires within 14 days.
      - alert: MusterClusterCertificateExpiring
        expr: min by (cluster, certificate) (muster_cluster_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate {{ $labels.certificate }} of {{ $labels.cluster }} expires within 30 days.
