//! How systemd starts a service, as `service.sh` reports it.

use std::collections::BTreeMap;
use std::fmt;

use crate::host::script::{Reply, Script};

/// A service's properties and some of its environment variables, by name.
#[derive(Clone, Default)]
pub(crate) struct Service(BTreeMap<String, String>);

impl Service {
    /// A service about which nothing is known.
    pub(super) const UNKNOWN: &Self = &Self(BTreeMap::new());

    pub(crate) fn read_all(reply: &Reply) -> BTreeMap<String, Self> {
        let mut services = BTreeMap::<_, Self>::new();
        for line in reply.all("service") {
            if let Some((name, setting)) = line.split_once(' ')
                && let Some((key, value)) = setting.split_once('=')
            {
                let value = value.trim().trim_matches(['"', '\'']).to_owned();
                let service = services.entry(name.to_owned()).or_default();
                service.0.insert(key.to_owned(), value);
            }
        }
        services
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.get("LoadState") == "not-found"
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.get("LoadState") == "masked"
    }

    /// Returns whether it must be enabled to start at boot.
    pub(crate) fn is_disabled(&self) -> bool {
        matches!(self.get("UnitFileState"), "disabled" | "enabled-runtime")
    }

    /// Gives a script the service's proxy variables, in place of those of the login.
    pub(crate) fn lend_proxies(&self, script: Script) -> Script {
        let value = |name| self.proxy_variable(name).unwrap_or_default();
        script
            .with("https_proxy", value("HTTPS_PROXY"))
            .with("http_proxy", value("HTTP_PROXY"))
            .with("no_proxy", value("NO_PROXY"))
    }

    /// Returns whether it runs the program of this name itself, with no wrapper.
    pub(crate) fn runs_directly(&self, program: &str) -> bool {
        self.get("ExecStart")
            .contains(&format!("/{program} ; argv[]="))
    }

    /// Returns the value that the unit or the administrator gives a flag of the kubelet.
    ///
    /// The flags that an earlier kubeadm wrote do not count, since a join replaces them.
    pub(crate) fn kubelet_flag(&self, name: &str) -> Option<&str> {
        let is_wanted = |key: &str| {
            key == "ExecStart" || (key.starts_with("KUBELET_") && key != "KUBELET_KUBEADM_ARGS")
        };
        let values = self.0.iter().filter(|(key, _)| is_wanted(key));
        let mut words = values.flat_map(|(_, value)| value.split([' ', '=']));

        words.find(|word| word.strip_prefix("--") == Some(name))?;
        Some(words.next().unwrap_or_default())
    }

    /// Returns the flags that the administrator gives the kubelet, as in `/etc/default/kubelet`.
    pub(crate) fn extra_kubelet_flags(&self) -> &str {
        self.get("KUBELET_EXTRA_ARGS")
    }

    /// Returns a proxy variable as a Go program reads it: in upper case, or else in lower case.
    pub(crate) fn proxy_variable(&self, name: &str) -> Option<&str> {
        let values = [self.get(name), self.get(&name.to_lowercase())];
        values.into_iter().find(|value| !value.is_empty())
    }

    fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }
}

/// Leaves out the values, since a proxy's URL may have a password.
impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_found_in_the_unit_or_its_variables_but_not_in_kubeadms_old_ones() {
        let reply = Reply(
            "service=kubelet ExecStart={ path=/usr/bin/kubelet ; argv[]=kubelet --config /c ; }\n\
             service=kubelet KUBELET_KUBEADM_ARGS=\"--resolv-conf=/old\"\n\
             service=kubelet KUBELET_EXTRA_ARGS=--node-ip=192.0.2.1\n\
             service=kubelet KUBELET_EXTRA_ARGS=\"--node-ip=192.0.2.2\""
                .into(),
        );
        let kubelet = &Service::read_all(&reply)["kubelet"];

        assert!(kubelet.runs_directly("kubelet"));
        assert_eq!(kubelet.kubelet_flag("config"), Some("/c"));
        assert_eq!(kubelet.kubelet_flag("node-ip"), Some("192.0.2.2"));
        assert_eq!(kubelet.kubelet_flag("resolv-conf"), None);
    }
}
