//! The host's way to the cluster, and its pods' network.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::Method;
use muster_messages::ticket::Entrance;
use muster_messages::value::HostPort;
use serde_json::Value;

use super::{Candidate, missing};

/// What a node dials.
pub(in crate::kinds::join) fn places(entrance: &Entrance) -> Vec<HostPort> {
    match entrance {
        Entrance::Kubeadm(entrance) => vec![entrance.api_server.clone()],
        Entrance::Keadm(entrance) => {
            let ports = [entrance.cloudcore.port, entrance.cert_port]
                .into_iter()
                .chain(entrance.tunnel_port);
            ports
                .map(|port| HostPort {
                    port,
                    ..entrance.cloudcore.clone()
                })
                .collect()
        }
    }
}

impl Candidate<'_> {
    pub(in crate::kinds::join) fn connection(&self) -> Vec<Check> {
        const CODE: Code = Code::HOST_CLOUD_UNREACHABLE;
        let Some(places) = self.survey.entrance.as_ref().map(places) else {
            return Vec::new();
        };
        let dialled = &self.facts.system.dialled;
        if dialled.is_empty() {
            return vec![Check::warning(
                CODE,
                "the host's way to the cluster is unchecked",
                "install bash or nc on it",
            )];
        }
        let fix = match self.method {
            Method::Keadm => {
                "open the way, or give an address that the host reaches with --cloudcore"
            }
            Method::Kubeadm => {
                "open the way, or give an address that the host reaches with --api-server"
            }
        };
        let problem = |place: &HostPort| {
            let cause = dialled
                .iter()
                .find(|(port, _)| *port == place.port.get())?
                .1
                .as_ref()?;
            let message = format!("the host can't reach {place}: {cause}");
            Some(match self.edge() {
                Some(edge) if edge.tunnel_port == Some(place.port) => Check::warning(
                    CODE,
                    format!("{message}; logs and stats need that port"),
                    "open it",
                ),
                _ => Check::failed(CODE, message, fix),
            })
        };
        let problems: Vec<_> = places.iter().filter_map(problem).collect();
        let list: Vec<_> = places.iter().map(ToString::to_string).collect();
        if problems.is_empty() {
            vec![Check::passed(
                CODE,
                format!("the host reaches {}", list.join(", ")),
            )]
        } else {
            problems
        }
    }

    pub(super) fn ip_forward(&self) -> Option<Check> {
        self.only_for(Method::Kubeadm)?;
        Some(if self.facts.system.forwards_ip {
            Check::passed(Code::HOST_IP_FORWARD, "IP forwarding is on")
        } else {
            let fix =
                "put net.ipv4.ip_forward=1 in a file in /etc/sysctl.d, and run `sysctl --system`";
            Check::failed(Code::HOST_IP_FORWARD, "IP forwarding is off", fix)
        })
    }

    pub(super) fn cni(&self) -> Option<Check> {
        // An edgecore that drives Docker itself uses Docker's network.
        if self
            .runtime()
            .is_some_and(|runtime| runtime.name == "docker")
        {
            return None;
        }
        let cni = &self.facts.system.cni;
        let Some(file) = &cni.file else {
            return Some(self.without_cni());
        };
        let Some(plugins) = plugins_named_in(&cni.text) else {
            return Some(Check::failed(
                Code::HOST_CNI,
                format!("{file} is not a CNI configuration"),
                "mend it or remove it",
            ));
        };
        Some(
            match missing(
                &plugins.iter().map(String::as_str).collect::<Vec<_>>(),
                &cni.plugins,
            ) {
                Some(absent)
                    if self
                        .survey
                        .cni_installers
                        .as_ref()
                        .is_some_and(|sets| !sets.is_empty()) =>
                {
                    Check::warning(
                        Code::HOST_CNI,
                        format!(
                            "{file} needs CNI plugins that the host lacks, unless a DaemonSet installs them: {absent}"
                        ),
                        "remove that file if an earlier cluster left it",
                    )
                }
                Some(absent) => Check::failed(
                    Code::HOST_CNI,
                    format!(
                        "{file} needs CNI plugins that are not in {}: {absent}",
                        cni.folders.join(" or ")
                    ),
                    "install them, or remove that file if an earlier cluster left it",
                ),
                None => Check::passed(Code::HOST_CNI, format!("{file} has its plugins")),
            },
        )
    }

    fn without_cni(&self) -> Check {
        const NONE: &str = "the host has no CNI configuration";
        let fix = "put a configuration in /etc/cni/net.d and its plugins in /opt/cni/bin, or deploy a network add-on";
        match (self.survey.cni_installers.as_deref(), self.method) {
            (Some([]), _) => Check::failed(
                Code::HOST_CNI,
                format!("{NONE}, and no DaemonSet installs one, so it would never be Ready"),
                fix,
            ),
            (Some([installer, ..]), Method::Kubeadm) => Check::passed(
                Code::HOST_CNI,
                format!("the DaemonSet {installer} installs CNI"),
            ),
            (Some([installer, ..]), Method::Keadm) => Check::warning(
                Code::HOST_CNI,
                format!("{NONE}; it will be Ready only if {installer} works on edge nodes"),
                fix,
            ),
            (None, _) => Check::warning(
                Code::HOST_CNI,
                format!("{NONE}; it will be Ready only if a DaemonSet installs one"),
                fix,
            ),
        }
    }
}

/// `None` if the text names no plugin. A nested `type` other than IPAM's is a plugin's own setting.
fn plugins_named_in(text: &str) -> Option<Vec<String>> {
    let config: Value = serde_json::from_str(text).ok()?;
    let networks = config["plugins"]
        .as_array()
        .map_or(std::slice::from_ref(&config), Vec::as_slice);
    let types = networks
        .iter()
        .flat_map(|network| [&network["type"], &network["ipam"]["type"]]);
    Some(
        types
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect::<Vec<_>>(),
    )
    .filter(|plugins| !plugins.is_empty())
}

#[cfg(test)]
mod tests {
    use super::plugins_named_in;

    #[test]
    fn a_configuration_names_its_plugins_and_their_ipam() {
        let list = r#"{"plugins": [{"type": "calico", "ipam": {"type": "own"}, "policy": {"type": "k8s"}}, {"type": "portmap"}]}"#;
        assert_eq!(
            plugins_named_in(list).unwrap(),
            ["calico", "own", "portmap"]
        );
        assert_eq!(
            plugins_named_in(r#"{"type": "bridge"}"#).unwrap(),
            ["bridge"]
        );
        assert_eq!([plugins_named_in("{}"), plugins_named_in("")], [None, None]);
    }
}
