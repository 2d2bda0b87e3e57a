//! Describes a download that apt or dnf has given up on, and says how to fix it.

use muster_render::Preparation;

/// A download that failed.
pub(super) struct Download<'a> {
    pub(super) url: &'a str,
    pub(super) reason: &'a str,
}

impl Download<'_> {
    pub(super) fn describe(&self) -> String {
        let Self { url, reason } = self;
        if reason.contains("EXPKEYSIG") || reason.contains("Expired on") {
            return format!("the signing key of {url} has expired");
        }
        format!("the host can't use {url}: {reason}")
    }

    pub(super) fn fix(&self, preparation: &Preparation) -> String {
        let mentions = |part| self.reason.contains(part);
        let elsewhere = match mirror_flag(self.url) {
            Some(flag) => format!("set {flag} to a working mirror"),
            None => "correct that repository in the host's package sources".to_owned(),
        };

        if mentions("404") || mentions("signature") || mentions("sqv") {
            elsewhere
        } else if mentions("ertificate") {
            format!("install ca-certificates and the server's CA on the host, or {elsewhere}")
        } else if let Some(proxy) = &preparation.proxy {
            format!("check the proxy {proxy}, bypass it with --no-proxy, or {elsewhere}")
        } else {
            format!("allow the host to connect to it, set a proxy with --proxy, or {elsewhere}")
        }
    }
}

/// Returns the flag that replaces the server of this URL, if Muster chose the repository.
pub(super) fn mirror_flag(url: &str) -> Option<&'static str> {
    const DOCKER_DIRECTORIES: [&str; 4] = ["debian", "raspbian", "rhel", "ubuntu"];

    if url.contains("/core:/stable:/") {
        return Some("--package-mirror");
    }
    let is_dockers = |name: &&str| url.contains(&format!("/linux/{name}"));
    (DOCKER_DIRECTORIES.iter().any(is_dockers)).then_some("--containerd-mirror")
}
