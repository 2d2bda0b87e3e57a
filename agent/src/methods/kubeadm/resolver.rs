//! Makes sure that the kubelet has a resolver file that pods can use.
//!
//! `kubeadm init` on Ubuntu gives the whole cluster systemd-resolved's file, which other systems
//! lack. A kubelet without its file is Ready, and starts no pod.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::HostSettings;

use crate::host::Resolver;
use crate::methods::interface::{Candidate, kubelet_argument};

const FLAG: &str = "resolv-conf";
const DEFAULT_FILE: &str = "/etc/resolv.conf";
/// It has the real name servers, where the default file has only systemd-resolved's own address.
const RESOLVED_FILE: &str = "/run/systemd/resolve/resolv.conf";

/// Points the kubelet at another resolver file, if the cluster's does not suit the host.
pub(super) fn fill_in(settings: &mut HostSettings, candidate: &Candidate<'_>) {
    if let Some(file) = replacement(candidate)
        && let (Ok(flag), Ok(path)) = (FLAG.parse(), file.path.parse())
    {
        settings.kubelet_args.insert(flag, path);
    }
}

/// Checks the resolver file that the kubelet will use.
pub(super) fn check(candidate: &Candidate<'_>) -> Option<Check> {
    const CODE: Code = Code::HOST_RESOLV_CONF;
    let fix = format!(
        "create a resolv.conf file with name servers that pods can reach, and add --kubelet-arg \
         {FLAG}=FILE"
    );

    let wanted = wanted_path(candidate)?;
    let replacement = replacement(candidate);
    let Some(file) = replacement.or(candidate.facts.network.resolver(wanted)) else {
        let message =
            format!("the host does not have {wanted}, so the kubelet could not start any pod");
        return Some(Check::failed(CODE, message, fix));
    };

    let path = &file.path;
    if file.is_loopback_only {
        let message = format!("{path} has only name servers on loopback, which pods can't reach");
        return Some(Check::warning(CODE, message, fix));
    }
    replacement?;
    Some(Check::passed(
        CODE,
        format!("the kubelet will use {path} in place of {wanted}"),
    ))
}

/// Returns the file that the job or the cluster tells the kubelet to use.
///
/// Returns `None` if that is no file, if it is not known, or if the host has its own setting.
fn wanted_path<'a>(candidate: &Candidate<'a>) -> Option<&'a str> {
    if candidate
        .facts
        .service("kubelet")
        .kubelet_flag(FLAG)
        .is_some()
    {
        return None;
    }
    let path = match kubelet_argument(&candidate.host.settings, FLAG) {
        Some(given) => given,
        None => candidate
            .kubelet_config?
            .resolv_conf
            .as_deref()
            .unwrap_or(DEFAULT_FILE),
    };
    Some(path).filter(|path| !path.is_empty() && *path != "/dev/null")
}

/// Returns a better file than the cluster's, if that is missing or of no use to pods.
fn replacement<'a>(candidate: &Candidate<'a>) -> Option<&'a Resolver> {
    if candidate.kubelet_flag(FLAG).is_some() {
        return None;
    }

    let network = &candidate.facts.network;
    match network.resolver(wanted_path(candidate)?) {
        Some(file) if file.is_loopback_only => network.resolver(RESOLVED_FILE),
        Some(_) => None,
        None => network
            .resolver(RESOLVED_FILE)
            .or(network.resolver(DEFAULT_FILE)),
    }
}
