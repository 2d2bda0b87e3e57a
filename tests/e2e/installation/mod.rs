//! `--install` on hosts as untidy as real ones.

mod consent;
mod dry_run;
mod recovery;
pub(crate) mod repositories;
mod systems;

use crate::support::{Host, Muster, Run, mirror};

/// Runs `muster join --install` with the lab's registry, and these further flags.
fn install(muster: &Muster, host: &Host, flags: &str) -> Run {
    muster.join(&install_arguments(host, flags))
}

fn install_arguments(host: &Host, flags: &str) -> String {
    format!(
        "{} --install --registry-mirror registry.k8s.io={} {flags}",
        host.arg(),
        mirror()
    )
}

/// Returns the flag that finds the lab's own packages of Kubernetes.
fn packages() -> String {
    format!("--package-mirror {}", mirror())
}

/// Returns the message of the failure that ended the run, which must have this code.
#[track_caller]
fn headline(run: Run, code: &str) -> String {
    let failure: serde_json::Value = serde_json::from_str(&run.fails_with(code)).unwrap();
    failure["message"].as_str().unwrap().to_owned()
}
