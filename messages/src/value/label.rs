//! Labels and taints, by Kubernetes' rules.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::rule::{Checked, accept_if, is_dns_subdomain, is_word};
use super::{Invalid, as_text, checked_text, choice};

/// The domains that Kubernetes reserves for its own labels, with their subdomains.
const RESERVED_DOMAINS: [&str; 2] = ["kubernetes.io", "k8s.io"];
/// The reserved domains in which a kubelet may set any label.
const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
/// The other labels in reserved domains that a kubelet may set.
const KUBELET_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// A Node's labels.
pub type Labels = BTreeMap<LabelKey, LabelValue>;

checked_text!(
    /// A label's key: a name, with an optional `domain/` before it.
    LabelKey, "a label key", label_key
);

fn label_key(text: &str) -> Checked {
    let is_valid = match text.split_once('/') {
        Some((domain, name)) => is_dns_subdomain(domain) && is_label_name(name),
        None => is_label_name(text),
    };
    let fix = "use up to 63 letters, digits, '-', '_' and '.', after an optional domain and '/'";
    accept_if(is_valid, text, fix)
}

impl LabelKey {
    /// Returns whether this label marks a Node as part of the control plane.
    pub(crate) fn is_control_plane_role(&self) -> bool {
        let role = self.strip_prefix("node-role.kubernetes.io/");
        matches!(role, Some("control-plane" | "master"))
    }

    /// Returns whether a kubelet exits when it is told to set this label on its own Node.
    pub(crate) fn is_refused_by_kubelet(&self) -> bool {
        let Some((domain, _name)) = self.split_once('/') else {
            return false;
        };

        let is_within = |parent: &&str| match domain.strip_suffix(parent) {
            Some(subdomain) => subdomain.is_empty() || subdomain.ends_with('.'),
            None => false,
        };
        let is_reserved = RESERVED_DOMAINS.iter().any(is_within);
        let is_allowed =
            KUBELET_DOMAINS.iter().any(is_within) || KUBELET_LABELS.contains(&&*self.0);
        is_reserved && !is_allowed
    }
}

checked_text!(
    /// A label's value, which may be empty.
    LabelValue, "a label value", label_value, ["string", "number", "boolean"]
);

fn label_value(text: &str) -> Checked {
    let fix = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    accept_if(text.is_empty() || is_label_name(text), text, fix)
}

fn is_label_name(text: &str) -> bool {
    is_word(text, "-_.", 63)
}

choice!(
    /// What a taint does to pods that don't tolerate it.
    Effect, "a taint effect" {
        /// They are not scheduled.
        NoSchedule = "NoSchedule",
        /// They are scheduled elsewhere if possible.
        PreferNoSchedule = "PreferNoSchedule",
        /// They are evicted too.
        NoExecute = "NoExecute",
    }
);

/// A taint, written as for kubectl: `KEY[=VALUE]:EFFECT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    /// The key that a toleration must match.
    pub key: LabelKey,
    /// The value, which may be empty.
    pub value: LabelValue,
    /// What happens to pods that do not tolerate the taint.
    pub effect: Effect,
}

impl Taint {
    /// Returns whether both have the same key and effect. A Node can have only one such taint.
    pub fn replaces(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Returns whether Kubernetes sets and removes this taint itself, to show a Node's condition.
    pub fn is_managed_by_kubernetes(&self) -> bool {
        let domain = self.key.split_once('/').map(|(domain, _name)| domain);
        matches!(
            domain,
            Some("node.kubernetes.io" | "node.cloudprovider.kubernetes.io")
        )
    }
}

impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((label, effect)) = text.rsplit_once(':') else {
            let fix = "use the form KEY=VALUE:EFFECT, such as dedicated=gpu:NoSchedule";
            return Err(Invalid::new(text, "a taint", fix));
        };

        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        Ok(Self {
            key: key.parse()?,
            value: value.parse()?,
            effect: effect.parse()?,
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

as_text!(Taint, "string");
