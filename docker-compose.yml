# NATS, a coordinator, an agent, Prometheus and Grafana. See docs/guides/deploy.md.
x-confined: &confined
  user: ${MUSTER_USER:-1000:1000}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-muster: &muster
  <<: *confined
  image: ${MUSTER_IMAGE:-muster:0.2.0}
  tmpfs: [/tmp]
  depends_on:
    init: {condition: service_completed_successfully}
    nats: {condition: service_started}

services:
  # Creates keys and credentials in ./deployment. Existing keys are kept.
  init:
    image: ${MUSTER_IMAGE:-muster:0.2.0}
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BUILDER: ${MUSTER_BUILDER_IMAGE:-rust:1.95-trixie}
        BASE: ${MUSTER_BASE_IMAGE:-gcr.io/distroless/cc-debian13:nonroot}
    user: "0:0"
    network_mode: none
    command: >-
      init --deployment /deployment --host 127.0.0.1 --host nats --port ${MUSTER_NATS_PORT:-4222}
      --cluster ${MUSTER_CLUSTER:-default} --owner ${MUSTER_USER:-1000:1000}
    volumes: ["./deployment:/deployment"]

  nats:
    <<: *confined
    image: ${MUSTER_NATS_IMAGE:-nats:2.14.5}
    command: --config /deployment/nats/nats.conf
    depends_on:
      init: {condition: service_completed_successfully}
    ports: ["127.0.0.1:${MUSTER_NATS_PORT:-4222}:${MUSTER_NATS_PORT:-4222}"]
    volumes: ["./deployment/nats:/deployment/nats"]

  coordinator:
    <<: *muster
    command: coordinator --nats tls://nats:${MUSTER_NATS_PORT:-4222} --creds /credentials/coordinator.creds
    volumes: ["./deployment/coordinator:/credentials:ro"]

  agent:
    <<: *muster
    command: agent --nats tls://nats:${MUSTER_NATS_PORT:-4222} --kubeconfig /kubeconfig ${MUSTER_AGENT_FLAGS:-}
    environment:
      NATS_CREDS: /agents/cluster-${MUSTER_CLUSTER:-default}+site-${MUSTER_CLUSTER:-default}.creds
      HOME: /agents
    volumes:
      - ./deployment/agents:/agents
      - ${MUSTER_KUBECONFIG:-~/.kube/config}:/kubeconfig:ro

  # The web console, read-only. It starts only with `--profile console`, and logs its login link.
  console:
    <<: *muster
    profiles: [console]
    command: >-
      console --nats tls://nats:${MUSTER_NATS_PORT:-4222} --creds /console.creds
      --listen 0.0.0.0:8642 --insecure-http --url http://127.0.0.1:${MUSTER_CONSOLE_PORT:-8642}
    depends_on:
      console-credential: {condition: service_completed_successfully}
    ports: ["127.0.0.1:${MUSTER_CONSOLE_PORT:-8642}:8642"]
    volumes: ["./deployment/users/operator-console.creds:/console.creds:ro"]

  console-credential:
    <<: *muster
    profiles: [console]
    restart: "no"
    network_mode: none
    command: enroll --deployment /deployment --operator console --role viewer
    volumes: ["./deployment:/deployment"]

  prometheus:
    <<: *confined
    user: "65534:65534"
    image: ${MUSTER_PROMETHEUS_IMAGE:-prom/prometheus:v2.53.3}
    command: --config.file /etc/muster/prometheus.yml --storage.tsdb.path /prometheus
    ports: ["127.0.0.1:${MUSTER_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/muster/prometheus.yml:ro
      - ./deploy/helm/muster/rules.yaml:/etc/muster/rules.yaml:ro
      - prometheus:/prometheus

  # Anonymous read-only access from this machine. Login is disabled.
  grafana:
    <<: *confined
    user: "472:0"
    image: ${MUSTER_GRAFANA_IMAGE:-grafana/grafana:12.0.2}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/muster/dashboard.json
    ports: ["127.0.0.1:${MUSTER_GRAFANA_PORT:-3000}:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboard.json:/etc/muster/dashboard.json:ro
      - grafana:/var/lib/grafana

volumes:
  grafana:
  prometheus:
