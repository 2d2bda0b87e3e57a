//! `muster agents upgrade`: signs and uploads binaries, and rolls them out to agents.

use std::collections::HashMap;
use std::path::PathBuf;

use muster_broker::Deployment;
use muster_messages::job::{AgentBinary, AgentUpgradeSettings, Job};

use super::binary::Binary;
use super::job::{AgentJobFlags, list_agents};
use super::select::Selected;
use crate::commands::admin::flags::DeploymentFlag;
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::{display, service};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// New muster binary for Linux. Repeat it for each CPU architecture
    #[arg(long = "binary", value_name = "FILE", required = true)]
    binaries: Vec<PathBuf>,
    #[command(flatten)]
    directory: DeploymentFlag,
    #[command(flatten)]
    job: AgentJobFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    args.job.selection.require_some()?;
    let binaries = read_binaries(&args.binaries)?;
    let signatures = signatures_of(&binaries, &args.directory)?;

    let all = list_agents(global).await?;
    let selected = Selected::new(args.job.selection.matching(&all)?, &all);
    if !args.job.confirm("Upgrade", &selected)? {
        return Ok(Status::Failure);
    }

    let settings = upload(&binaries, signatures, global).await?;
    // The job may be followed for days.
    drop(binaries);
    let job = args
        .job
        .run(settings, Job::AgentUpgrade, &selected, &all, global);
    job.await
}

fn read_binaries(paths: &[PathBuf]) -> Result<Vec<Binary>> {
    let mut by_arch = HashMap::new();
    let mut binaries = Vec::new();
    for path in paths {
        let binary = Binary::read(path)?;
        if let Some(other) = by_arch.insert(binary.arch, path) {
            return Err(Error::bad_input(format!(
                "{} and {} are both for {}; pass one --binary for each architecture",
                other.display(),
                path.display(),
                binary.arch
            )));
        }
        binaries.push(binary);
    }
    Ok(binaries)
}

/// Returns each binary's signature: the one in FILE.sig, or else a new one if the root key is here.
fn signatures_of(binaries: &[Binary], directory: &DeploymentFlag) -> Result<Vec<String>> {
    let signature_of = |binary: &Binary| {
        if let Some(signature) = binary.stored_signature()? {
            return Ok(signature);
        }
        match Deployment::open(&directory.deployment) {
            Err(muster_broker::Error::NoDeployment(_)) => Err(Error::bad_input(format!(
                "{} is not signed, and the root key is not here; pass --deployment, or {} and copy \
                 the .sig file beside the binary",
                binary.path.display(),
                binary.how_to_sign()
            ))),
            deployment => binary.sign(&deployment?),
        }
    };
    binaries.iter().map(signature_of).collect()
}

async fn upload(
    binaries: &[Binary],
    signatures: Vec<String>,
    global: &GlobalFlags,
) -> Result<AgentUpgradeSettings> {
    service::with_client(global, async |client| {
        let mut settings = AgentUpgradeSettings::default();
        for (binary, signature) in binaries.iter().zip(signatures) {
            let path = binary.path.display();
            display::note(&format!("uploading {path} for {}", binary.arch));

            let (transfer, parts) = client.upload_file(&binary.content).await?;
            let uploaded = AgentBinary::new(transfer, parts, signature);
            settings.binaries.push(uploaded);
        }
        Ok(settings)
    })
    .await
}
