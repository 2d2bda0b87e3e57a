//! A node's own kubelet settings, which `kubeadm upgrade node` would replace with the cluster's.

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use serde_json::{Map, Value};

/// The file that kubeadm writes the kubelet's settings to.
pub(super) const CONFIG_FILE: &str = "/var/lib/kubelet/config.yaml";

/// kubeadm itself sets this for each node, so a difference is not reported.
const SET_BY_KUBEADM: &str = "containerRuntimeEndpoint";

type Settings = Map<String, Value>;

/// A node's kubelet settings beside the cluster's.
pub(super) struct KubeletSettings {
    /// The node's values, where they are not the cluster's.
    own: Settings,
    /// `None` if the cluster agent can't read them. All of the node's settings are then its own.
    cluster: Option<Settings>,
}

impl KubeletSettings {
    /// Compares two KubeletConfigurations in YAML.
    pub(super) fn compare(node: &str, cluster: Option<&str>) -> Result<Self, Failure> {
        let Some(node) = parse(node) else {
            return Err(Failure::new(
                Code::UPGRADE_UNSUPPORTED_HOST,
                format!("{CONFIG_FILE} is missing or is not valid YAML, and kubeadm needs it"),
                "correct the file; if kubeadm did not set up the node, use `muster leave` and \
                 `muster join --install`",
            ));
        };

        let cluster = cluster.and_then(parse);
        let own = difference(&node, cluster.as_ref().unwrap_or(&Settings::new()));
        Ok(Self { own, cluster })
    }

    /// Returns the JSON merge patch with which kubeadm keeps the node's own settings.
    pub(super) fn patch(&self) -> String {
        Value::Object(self.own.clone()).to_string()
    }

    /// Returns the value that a setting will have after the upgrade.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.own
            .get(name)
            .or_else(|| self.cluster.as_ref()?.get(name))
    }

    /// Names the settings that are kept. It leaves out their values, which may be secret.
    pub(super) fn check(&self) -> Check {
        const CODE: Code = Code::UPGRADE_KUBELET_SETTINGS;

        if self.cluster.is_none() {
            return Check::warning(
                CODE,
                "the cluster's kubelet settings can't be read, so all of the node's are kept",
                "let the cluster agent get the ConfigMap kube-system/kubelet-config",
            );
        }

        let mut names = paths(&self.own);
        names.retain(|name| name != SET_BY_KUBEADM);
        names.sort();
        if names.is_empty() {
            return Check::passed(CODE, "the kubelet's settings are the cluster's");
        }
        Check::warning(
            CODE,
            format!(
                "these kubelet settings differ from the cluster's, and are kept: {}",
                names.join(", ")
            ),
            format!("to take the cluster's value instead, delete the setting from {CONFIG_FILE}"),
        )
    }
}

fn parse(yaml: &str) -> Option<Settings> {
    let mut settings: Settings = serde_saphyr::from_str(yaml).ok()?;
    settings.remove("kind")?;
    settings.remove("apiVersion");
    Some(settings)
}

/// Returns the node's settings that the cluster lacks, or has with another value.
fn difference(node: &Settings, cluster: &Settings) -> Settings {
    let mut own = Settings::new();
    for (name, value) in node {
        let theirs = cluster.get(name);
        if let Value::Object(section) = value {
            let theirs = theirs.and_then(Value::as_object);
            let section = difference(section, theirs.unwrap_or(&Settings::new()));
            if !section.is_empty() {
                own.insert(name.clone(), section.into());
            }
        } else if theirs != Some(value) && !is_placeholder(name, value) {
            own.insert(name.clone(), value.clone());
        }
    }
    own
}

/// Returns whether this is what kubeadm writes for a setting that nobody has set.
fn is_placeholder(name: &str, value: &Value) -> bool {
    match name {
        "flushFrequency" | "verbosity" => *value == 0,
        "infoBufferSize" => value == "0",
        SET_BY_KUBEADM => value == "",
        _ => value.is_null() || value == "0s",
    }
}

/// Returns the name of each setting, such as `featureGates.NodeSwap`.
fn paths(settings: &Settings) -> Vec<String> {
    let mut names = Vec::new();
    for (name, value) in settings {
        match value {
            Value::Object(section) => {
                names.extend(paths(section).iter().map(|path| format!("{name}.{path}")));
            }
            _ => names.push(name.clone()),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome;
    use serde_json::json;

    use super::*;

    fn compare(node: &str, cluster: Option<&str>) -> KubeletSettings {
        let file = |settings| format!("kind: KubeletConfiguration\n{settings}");
        KubeletSettings::compare(&file(node), cluster.map(file).as_deref()).unwrap()
    }

    fn patch(settings: &KubeletSettings) -> Value {
        settings.patch().parse().unwrap()
    }

    #[test]
    fn only_what_the_node_has_set_differently_is_kept_and_named() {
        let settings = compare(
            "maxPods: 42\nresolvConf: ''\nclusterDNS: [10.0.0.9]\nsyncFrequency: 0s\n\
             featureGates: {A: true, B: false}\ncontainerRuntimeEndpoint: unix:///run/a.sock",
            Some("clusterDNS: [10.0.0.10]\nsyncFrequency: 9s\nfeatureGates: {A: true}\nport: 1"),
        );

        let expected = json!({
            "maxPods": 42,
            "resolvConf": "",
            "clusterDNS": ["10.0.0.9"],
            "featureGates": {"B": false},
            "containerRuntimeEndpoint": "unix:///run/a.sock",
        });
        assert_eq!(patch(&settings), expected);
        let names = "are kept: clusterDNS, featureGates.B, maxPods, resolvConf";
        assert!(settings.check().message.ends_with(names));
        assert_eq!(settings.get("port"), Some(&json!(1)));
    }

    #[test]
    fn comments_order_and_windows_line_ends_are_no_difference() {
        let settings = compare("# mine\r\nb: 2\r\na: \"x\"\r\n", Some("a: x\nb: 2"));
        assert_eq!(settings.check().outcome, Outcome::Passed);
    }

    #[test]
    fn without_the_clusters_settings_all_are_kept() {
        let settings = compare("maxPods: 42\nlogging: {verbosity: 0}", None);

        assert_eq!(patch(&settings), json!({"maxPods": 42}));
        assert_eq!(settings.check().outcome, Outcome::Warning);
    }

    #[test]
    fn a_file_that_kubeadm_could_not_read_is_refused() {
        for text in ["", "kind: [", "- a"] {
            assert!(KubeletSettings::compare(text, None).is_err(), "{text}");
        }
    }
}
