# For docker-compose.yml.
global: {scrape_interval: 15s}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: muster
    static_configs: [{targets: ["coordinator:9464", "agent:9464"]}]
