//! Names and identifiers.

use std::fmt;

use super::checked_text;
use super::rule::{
    Checked, accept_if, ends_with_bootstrap_token, is_dns_label, is_dns_subdomain, is_made_of,
    is_word,
};
use crate::wire::sha256_hex;

checked_text!(
    /// The name by which jobs and agents refer to a cluster.
    ClusterName, "a cluster name", dns_label
);

impl Default for ClusterName {
    fn default() -> Self {
        Self("default".into())
    }
}

checked_text!(
    /// The name of a site: a network in which one group of agents reaches its hosts.
    SiteName, "a site name", dns_label
);

/// A cluster's default site has the cluster's name.
impl From<&ClusterName> for SiteName {
    fn from(cluster: &ClusterName) -> Self {
        Self(cluster.0.clone())
    }
}

checked_text!(
    /// The name of a Kubernetes namespace.
    Namespace, "a namespace", dns_label
);

fn dns_label(text: &str) -> Checked {
    let fix = "use up to 63 lowercase letters, digits and '-', with no '-' at either end";
    accept_if(is_dns_label(text), text, fix)
}

checked_text!(
    /// The name of a Kubernetes Node.
    NodeName, "a Node name", node_name
);

fn node_name(text: &str) -> Checked {
    // The kubelet copies the name into the label kubernetes.io/hostname, which holds 63 characters.
    let is_valid = is_dns_subdomain(text) && text.len() <= 63;
    let fix =
        "use up to 63 lowercase letters, digits, '-' and '.', with a letter or digit at each end";
    accept_if(is_valid, text, fix)
}

checked_text!(
    /// The name of an SSH credential in an agent's configuration.
    CredentialName, "a credential name", credential_name
);

fn credential_name(text: &str) -> Checked {
    let fix = "use up to 63 letters, digits, '-', '_' and '.'";
    accept_if(is_word(text, "-_.", 63), text, fix)
}

checked_text!(
    /// A login name on a host.
    UserName, "a user name", user_name
);

fn user_name(text: &str) -> Checked {
    let is_valid = is_made_of(text, "-_.@\\", 128) && !text.starts_with('-');
    let fix = "use letters, digits, '-', '_', '.', '@' and '\\'";
    accept_if(is_valid, text, fix)
}

checked_text!(
    /// The name under which the API server knows a user.
    KubeUser, "a Kubernetes user", kube_user
);

fn kube_user(text: &str) -> Checked {
    // A whole token, pasted in place of its id, must not end up in a stored job.
    let is_valid = is_made_of(text, "-_.:@/#+=", 512) && !ends_with_bootstrap_token(text);
    let fix = "use system:bootstrap:ID, where ID is the token's first six characters, or the full \
               name of another user";
    accept_if(is_valid, text, fix)
}

checked_text!(
    /// A key that makes a repeated submission return the same job.
    IdempotencyKey, "an idempotency key", idempotency_key, ["string", "integer"]
);

fn idempotency_key(text: &str) -> Checked {
    let fix = "use up to 200 letters, digits and any of - _ . : / @ + =";
    accept_if(is_made_of(text, "-_.:/@+=", 200), text, fix)
}

checked_text!(
    /// The identifier of a job.
    JobId, "a job id", job_id
);

fn job_id(text: &str) -> Checked {
    let fix = "use the id that `muster jobs` shows";
    accept_if(is_made_of(text, "", 32), text, fix)
}

impl JobId {
    /// Derives the id from an idempotency key, so that storing the job also reserves the key.
    pub fn for_key(key: &IdempotencyKey) -> Self {
        let hash = sha256_hex(key.as_bytes());
        // The leading letter keeps YAML from reading an id as a number.
        Self(format!("j{}", &hash[..15]).into())
    }
}

checked_text!(
    /// The identifier of a transfer.
    TransferId, "a transfer id", transfer_id
);

fn transfer_id(text: &str) -> Checked {
    let fix = "use up to 80 letters, digits and '-'";
    accept_if(is_made_of(text, "-", 80), text, fix)
}

impl TransferId {
    /// Derives the id from a name. The same name always gives the same id.
    pub fn of(name: impl fmt::Display) -> Self {
        let hash = sha256_hex(name.to_string().as_bytes());
        Self(format!("t{}", &hash[..31]).into())
    }
}
