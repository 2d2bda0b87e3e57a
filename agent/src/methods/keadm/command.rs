//! What the scripts that run keadm have in common.

use muster_ssh::quote;

use crate::host::Script;

/// Returns a script whose `body` runs keadm with the quoted words in the input `arguments`.
pub(super) fn script(purpose: &'static str, body: &'static str, arguments: &[String]) -> Script {
    let words: Vec<_> = arguments.iter().map(|argument| quote(argument)).collect();
    Script::new(purpose, include_str!("config.sh"))
        .followed_by(include_str!("sudo_shim.sh"))
        .followed_by(body)
        .with("arguments", &words.join(" "))
}
