//! `AgentUpgrade`: the agent replaces its own binary.

mod choice;
mod download;

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{AgentOrder, AgentUpgradeSettings};
use tokio::process::Command;

use crate::runtime::{Abort, AgentContext, Claim, Outcome};
use crate::self_update::SelfUpdate;

/// How long a binary has to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);
/// How many characters of that output are shown.
const OUTPUT_CHARS: usize = 300;

pub(crate) async fn run(
    agent: &AgentContext,
    claim: &Claim,
    order: &AgentOrder<AgentUpgradeSettings>,
) -> Result<Outcome, Abort> {
    let update = SelfUpdate::begin(agent, claim, order).await?;
    let supervision = update.supervision;
    let running = format!(
        "muster {} ({:.8})",
        env!("CARGO_PKG_VERSION"),
        supervision.binary_sha256
    );
    if update.is_on_trial() {
        update.confirm().await?;
        return Ok(Outcome::done(format!("upgraded to {running}")));
    }

    let root = &supervision.credentials.root;
    let chosen = choice::choose(&order.change.binaries, root, std::env::consts::ARCH)?;
    let manifest = &chosen.manifest;
    if manifest.sha256 == supervision.binary_sha256 {
        return Ok(if claim.is_dry_run() {
            Outcome::Planned(vec![format!("keep {running}, which it already runs")])
        } else {
            Outcome::done(format!("already runs {running}"))
        });
    }
    choice::refuse_replay(manifest, supervision.setup.signed)?;

    claim
        .with_deadline(download::ensure(&update, &chosen))
        .await?;
    claim
        .step(Step::Check, "checking that the binary runs")
        .await?;
    let version = read_version(&supervision.directory.binary(&manifest.sha256)).await?;
    let new = format!("{version} ({:.8})", manifest.sha256);
    if claim.is_dry_run() {
        let plan = format!("restart with {new}, in place of {running}");
        return Ok(Outcome::Planned(vec![plan]));
    }

    let mut setup = supervision.setup.clone();
    setup.binary = Some(manifest.sha256.clone());
    setup.signed = Some(manifest.signed);
    update.restart_with(setup, &new).await
}

/// Runs `PROGRAM --version`, which finds a missing library before the agent has stopped.
async fn read_version(program: &Path) -> Result<String, Failure> {
    let mut command = Command::new(program);
    command
        .arg("--version")
        .stdin(Stdio::null())
        .kill_on_drop(true);

    let output = match tokio::time::timeout(VERSION_TIMEOUT, command.output()).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => return Err(unusable(&error.to_string())),
        Err(_) => return Err(unusable("--version hangs")),
    };
    if !output.status.success() {
        let failure = unusable(&format!("--version ended with {}", output.status));
        return Err(failure.with_evidence(first_line(&output.stderr)));
    }
    match first_line(&output.stdout) {
        Some(version) if version.starts_with("muster ") => Ok(version),
        other => Err(unusable("--version shows that it is not muster").with_evidence(other)),
    }
}

fn first_line(output: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(output);
    Some(text.lines().next()?.chars().take(OUTPUT_CHARS).collect())
}

fn unusable(cause: &str) -> Failure {
    Failure::new(
        Code::AGENT_BINARY,
        format!("the new binary does not run on the agent's machine: {cause}"),
        format!(
            "run `muster agents upgrade` again with a release binary for Linux on {}; also check \
             that the agent's state directory is not mounted with noexec",
            std::env::consts::ARCH
        ),
    )
}
