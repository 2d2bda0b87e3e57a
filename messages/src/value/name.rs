//! Names of things.

use super::{checked_text, is_dns_label, is_dns_subdomain, is_made_of, is_word, keep_if};

fn dns_label(text: &str) -> Result<String, &'static str> {
    keep_if(
        is_dns_label(text),
        text,
        "use up to 63 lower-case letters, digits and '-', with no '-' at either end",
    )
}

checked_text!(
    /// What jobs and agents call a cluster.
    ClusterName, "a cluster name", dns_label
);

checked_text!(
    /// A network from which one group of agents reaches its hosts.
    SiteName, "a site name", dns_label
);

checked_text!(
    /// A Kubernetes namespace.
    Namespace, "a namespace", dns_label
);

checked_text!(
    /// The name of a Kubernetes Node.
    NodeName, "a Node name",
    |text| {
        // The kubelet copies the name into the kubernetes.io/hostname label, which holds 63 characters.
        let accepted = is_dns_subdomain(text) && text.len() <= 63;
        keep_if(accepted, text, "use up to 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
    }
);

checked_text!(
    /// The name of an SSH credential in an agent's configuration.
    CredentialName, "a credential name",
    |text| keep_if(is_word(text, "-_.", 63), text, "use up to 63 letters, digits, '-', '_' and '.'")
);

checked_text!(
    /// A login name on a host.
    UserName, "a user name",
    |text| {
        let accepted = is_made_of(text, "-_.@\\", 128) && !text.starts_with('-');
        keep_if(accepted, text, "use letters, digits, '-', '_', '.', '@' and '\\'")
    }
);

checked_text!(
    /// A user, as the API server knows it.
    KubeUser, "a Kubernetes user",
    |text| {
        let accepted = is_made_of(text, "-_.:@/#+=", 512) && !super::ends_with_token(text);
        keep_if(accepted, text, "write system:bootstrap:ID with the token's first six characters, or another user's whole name")
    }
);

checked_text!(
    /// Makes a repeated submission give the same job.
    IdempotencyKey, "an idempotency key",
    |text| keep_if(is_made_of(text, "-_.:/@+=", 200), text, "use up to 200 letters, digits and any of - _ . : / @ + ="),
    ["string", "integer"]
);

checked_text!(
    /// Identifies a job.
    JobId, "a job id",
    |text| keep_if(is_made_of(text, "", 32), text, "use the id that `muster jobs` shows")
);

impl JobId {
    /// The one id for this key, so that storing the job also takes the key.
    pub fn for_key(key: &IdempotencyKey) -> Self {
        // The leading letter keeps YAML from reading an id as a number.
        Self(format!(
            "j{}",
            &crate::wire::sha256_hex(key.as_bytes())[..15]
        ))
    }
}

impl Default for ClusterName {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl From<&ClusterName> for SiteName {
    fn from(cluster: &ClusterName) -> Self {
        Self(cluster.0.clone())
    }
}
