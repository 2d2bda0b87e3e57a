//! Labels and taints, by Kubernetes' rules.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text, checked_text, choice, is_dns_subdomain, is_word, keep_if};

/// A Node's labels.
pub type Labels = BTreeMap<LabelKey, LabelValue>;

checked_text!(
    /// A label's key: a name, with an optional `domain/` before it.
    LabelKey, "a label key",
    |text| {
        let accepted = match text.split_once('/') {
            Some((domain, name)) => is_dns_subdomain(domain) && is_word(name, "-_.", 63),
            None => is_word(text, "-_.", 63),
        };
        keep_if(accepted, text, "use up to 63 letters, digits, '-', '_' and '.', after an optional domain and '/'")
    }
);

checked_text!(
    /// A label's value, which may be empty.
    LabelValue, "a label value",
    |text| {
        let accepted = text.is_empty() || is_word(text, "-_.", 63);
        keep_if(accepted, text, "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")
    },
    ["string", "number", "boolean"]
);

impl LabelKey {
    /// Whether a kubelet exits when told to set this label on its own Node.
    pub(crate) fn is_refused_by_kubelet(&self) -> bool {
        const ALLOWED: [&str; 10] = [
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
        let Some((domain, _)) = self.split_once('/') else {
            return false;
        };
        let under = |parent: &str| {
            domain
                .strip_suffix(parent)
                .is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        };
        (under("kubernetes.io") || under("k8s.io"))
            && !(under("kubelet.kubernetes.io")
                || under("node.kubernetes.io")
                || ALLOWED.contains(&&**self))
    }
}

choice!(
    /// What a taint does to pods that don't tolerate it.
    Effect, "a taint's effect" {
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
    /// The key.
    pub key: LabelKey,
    /// The value, which may be empty.
    pub value: LabelValue,
    /// The effect.
    pub effect: Effect,
}

impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (label, effect) = text.rsplit_once(':').ok_or_else(|| {
            Invalid::new(
                text,
                "a taint",
                "write KEY=VALUE:EFFECT, as in dedicated=till:NoSchedule",
            )
        })?;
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
