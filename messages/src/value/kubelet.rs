//! Values that end up in the kubelet's flags, or in kubeadm's list of checks to ignore.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::rule::{Checked, accept_if, is_made_of, is_word};
use super::{Invalid, as_text, checked_text};

/// The value of the kubelet's `--node-ip`: one address, or one of each IP version.
///
/// `0.0.0.0` or `::` alone stands for the host's default address of that version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeIp(Vec<IpAddr>);

impl NodeIp {
    /// Returns the addresses that the host must have. There are none for `0.0.0.0` and `::`.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.0.iter().copied().filter(|ip| !ip.is_unspecified())
    }
}

impl FromStr for NodeIp {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |fix| Invalid::new(text, "a Node IP address", fix);

        let mut addresses = Vec::new();
        for item in text.split(',') {
            let Ok(ip) = item.trim().parse::<IpAddr>() else {
                return Err(invalid(
                    "expected an address such as 192.168.1.21, or 192.168.1.21,fd00::21 for dual \
                     stack",
                ));
            };
            addresses.push(ip.to_canonical());
        }

        if addresses.iter().any(is_refused_by_kubelet) {
            return Err(invalid(
                "a kubelet refuses loopback, link-local and multicast addresses",
            ));
        }
        let is_valid = match addresses[..] {
            [_] => true,
            [a, b] => a.is_ipv4() != b.is_ipv4() && !a.is_unspecified() && !b.is_unspecified(),
            _ => false,
        };
        if !is_valid {
            return Err(invalid("use one address, or one IPv4 and one IPv6 address"));
        }
        Ok(Self(addresses))
    }
}

fn is_refused_by_kubelet(ip: &IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_link_local || ip.is_loopback() || ip.is_multicast()
}

impl fmt::Display for NodeIp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        f.pad(&addresses.join(","))
    }
}

as_text!(NodeIp, "string");

/// Further flags for a kubelet.
pub type KubeletArgs = BTreeMap<KubeletFlag, KubeletValue>;

checked_text!(
    /// The name of a kubelet flag without its dashes. It is never one that the join itself sets.
    KubeletFlag, "a kubelet flag that a job may set", kubelet_flag
);

fn kubelet_flag(text: &str) -> Checked {
    // The kubelet reads '_' as '-'.
    let name = text.trim_start_matches('-').replace('_', "-");

    match name.as_str() {
        "node-ip" => Err("use --node-ip, or nodeIp in a file"),
        "node-labels" => Err("use --label, or labels in a file"),
        "register-with-taints" => Err("use --taint, or taints in a file"),
        "hostname-override" => Err("pass the Node's name with the host, as NAME=HOST"),
        "container-runtime-endpoint" => Err("use --runtime-endpoint, or runtimeEndpoint in a file"),
        "bootstrap-kubeconfig"
        | "cert-dir"
        | "config"
        | "healthz-port"
        | "kubeconfig"
        | "register-node" => Err("the join needs this flag's default value; remove it"),
        "help" | "runonce" | "version" => Err("this flag makes the kubelet exit; remove it"),
        _ => {
            let is_valid = is_word(&name, "-", 63) && name == name.to_lowercase();
            let fix = "use a name from `kubelet --help`, such as max-pods";
            accept_if(is_valid, &name, fix)
        }
    }
}

checked_text!(
    /// The value of a kubelet flag, which may be empty.
    KubeletValue, "a value for a kubelet flag", kubelet_value, ["string", "number", "boolean"]
);

fn kubelet_value(text: &str) -> Checked {
    // kubeadm writes all flags into one quoted variable, which systemd splits at spaces.
    let is_valid = text.is_empty() || is_made_of(text, "-_.,:/@+%=<>*[]", 1024);
    let fix = "use up to 1024 letters, digits and any of - _ . , : / @ + % = < > * [ ]";
    accept_if(is_valid, text, fix)
}

checked_text!(
    /// The name of one of kubeadm's preflight checks, or `all`.
    KubeadmCheck, "the name of a kubeadm preflight check", kubeadm_check
);

fn kubeadm_check(text: &str) -> Checked {
    let fix =
        "use the name that kubeadm prints after ERROR, such as SystemVerification, or use all";
    accept_if(is_word(text, "-_.", 128), text, fix)
}

impl KubeadmCheck {
    /// Returns whether this is `all`, which stands for every check.
    pub fn is_all(&self) -> bool {
        self.eq_ignore_ascii_case("all")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_ip_is_what_a_kubelet_accepts() {
        let read = |text: &str| text.parse::<NodeIp>().map(|ip| ip.to_string()).ok();

        assert_eq!(read("fd00::0:1, 10.0.0.1").unwrap(), "fd00::1,10.0.0.1");
        assert_eq!("::".parse::<NodeIp>().unwrap().addresses().count(), 0);
        for refused in [
            "",
            "till-1",
            "10.0.0.1/24",
            "127.0.1.1",
            "fe80::1",
            "10.0.0.1,10.0.0.2",
            "10.0.0.1,::",
            "10.0.0.1,fd00::1,fd00::2",
        ] {
            assert_eq!(read(refused), None, "{refused}");
        }
    }

    #[test]
    fn a_kubelet_argument_cannot_replace_or_add_another_flag() {
        assert_eq!(&*"--max_pods".parse::<KubeletFlag>().unwrap(), "max-pods");
        for own in ["--node_ip", "kubeconfig", "hostname-override", "maxPods"] {
            assert!(own.parse::<KubeletFlag>().is_err(), "{own}");
        }

        let thresholds = "memory.available<5%,nodefs.available<1Gi";
        assert!(thresholds.parse::<KubeletValue>().is_ok());
        for value in ["1 --node-ip=10.0.0.1", "a\"", "$HOME", "a\nb", "a\\"] {
            assert!(value.parse::<KubeletValue>().is_err(), "{value}");
        }
    }
}
