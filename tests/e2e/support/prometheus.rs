//! A real Prometheus server.

use serde_json::Value;

use super::{Muster, Process, sh};

/// A Prometheus that scrapes its targets and evaluates its rules each second.
pub(crate) struct Prometheus {
    address: String,
    _server: (Process, Muster),
}

impl Prometheus {
    /// Starts the server. `rules` is the text of a rule file, and may be empty.
    pub(crate) fn scraping(targets: &[&Process], rules: &str) -> Self {
        let home = Muster::new();
        let targets = targets
            .iter()
            .map(|target| target.metrics_address())
            .collect::<Vec<_>>();
        let config = format!(
            "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
             rule_files: [rules.yaml]\n\
             scrape_configs: [{{job_name: muster, static_configs: [{{targets: {targets:?}}}]}}]"
        );
        home.write("prometheus.yml", &config);
        home.write("rules.yaml", rules);

        let command = "exec prometheus --config.file prometheus.yml --storage.tsdb.path data \
             --web.listen-address 127.0.0.1:0";
        let server = Process::start(&mut home.shell(command)).wait_for_log("ready to receive");
        let log = server.stderr();
        let (_, rest) = log.split_once(r#""Listening on" address="#).unwrap();
        let address = rest.lines().next().unwrap().to_owned();
        Self {
            address,
            _server: (server, home),
        }
    }

    /// Returns the series that a query gives now, each with its `metric` and its `value`.
    pub(crate) fn query(&self, query: &str) -> Vec<Value> {
        let reply = sh(&format!(
            "curl -fsS http://{}/api/v1/query --data-urlencode 'query={query}'",
            self.address
        ));
        let reply: Value = serde_json::from_str(&reply).unwrap();
        reply["data"]["result"].as_array().cloned().unwrap()
    }

    /// Returns only the values of [`Self::query`].
    pub(crate) fn values(&self, query: &str) -> Vec<f64> {
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        self.query(query).iter().map(value).collect()
    }
}
