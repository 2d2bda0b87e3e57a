//! Shows the new machine's host key and what will be done, and gets the user's consent.

use muster_messages::replacement::Replacement;
use muster_messages::value::{HostKey, Labels, NodeName, Taint};

use crate::display::{self, or_dash, printable};
use crate::error::{Error, Result};
use crate::prompt;

const VERIFY: &str = "compare it with the output of `ssh-keygen -lf \
                      /etc/ssh/ssh_host_ed25519_key` on the new machine";

/// What the user has agreed to with flags.
#[derive(Clone, Copy)]
pub(super) struct Consent {
    pub(super) trusts_any_key: bool,
    pub(super) takes_over: bool,
}

/// Prints the new machine, and what it inherits.
pub(super) fn show(name: &NodeName, replacement: &Replacement, key: &HostKey) {
    let host = &replacement.host;
    let site = or_dash(host.settings.reach.site.as_ref());

    for line in [
        format!(
            "New machine for {name}: {} in site {site}",
            host.destination()
        ),
        format!("  host key: {}", key.fingerprint()),
        format!(
            "  restores: {}",
            labels_and_taints(&host.settings.labels, &host.settings.taints)
        ),
    ] {
        display::note(&printable(&line));
    }
}

/// Lists labels and taints as kubectl writes them.
pub(super) fn labels_and_taints(labels: &Labels, taints: &[Taint]) -> String {
    let labels = labels.iter().map(|(key, value)| format!("{key}={value}"));
    let all: Vec<_> = labels
        .chain(taints.iter().map(ToString::to_string))
        .collect();

    if all.is_empty() {
        return "no labels or taints".to_owned();
    }
    all.join(", ")
}

/// Returns whether the user trusts `key`. Nothing may log in to the host before that, not even a
/// dry run, since a login can send a password.
pub(super) async fn ask(question: String, key: &HostKey, consent: Consent) -> Result<bool> {
    if consent.trusts_any_key {
        display::note(&format!(
            "warning: this host key is trusted without being verified; {VERIFY}"
        ));
        return Ok(true);
    }
    if !prompt::is_possible() {
        return Err(Error::bad_input(format!(
            "there is no terminal to confirm the new host key on; {VERIFY}, then add --host-key \
             {}; or add --yes to trust it without verification",
            key.fingerprint()
        )));
    }

    display::note(&format!("To verify the key, {VERIFY}."));
    // On its own thread, so that Ctrl-C is noticed meanwhile.
    let answer = tokio::task::spawn_blocking(move || prompt::confirm(&question)).await;
    Ok(answer.unwrap_or(false))
}
