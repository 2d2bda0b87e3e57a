//! `muster revoke`: revokes credentials, and tells the running NATS server.

use muster_broker::{Deployment, credential_name};
use serde_json::json;

use super::flags::{DeploymentFlag, PartyFlags};
use super::keep_latest;
use super::register::register;
use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    parties: PartyFlags,
    /// Keep the newest credentials, and revoke only the older ones
    #[arg(long)]
    keep_latest: bool,
    /// With --keep-latest: revoke the older credentials even if an agent or a coordinator still needs them
    #[arg(long, requires = "keep_latest")]
    force: bool,
    #[command(flatten)]
    directory: DeploymentFlag,
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let mut deployment = Deployment::open(&args.directory.deployment)?;
    let parties = args.parties.to_parties(global.cluster.name())?;
    if args.keep_latest && !args.force {
        keep_latest::check_installed(&deployment, &parties, global).await?;
    }
    let revoked = deployment.revoke(&parties, args.keep_latest)?;

    // Only the address is needed. The user's own credentials may be the ones that have expired.
    let server = global.endpoint().ok().flatten();
    if let Err(error) = deployment.push_accounts(server).await {
        display::note(
            "the revocation is saved, but NATS could not be told, so the credentials still \
             work; run this command again, with --nats if the server has another address",
        );
        return Err(error.into());
    }

    // A credential for a cluster may have served sites too.
    if parties.iter().any(|party| party.role().is_some()) {
        let retired = register(&deployment, global).await;
        for site in args.parties.sites() {
            if !args.keep_latest && !retired.contains(site) {
                display::note(&format!(
                    "if site {site} has closed, run `muster sites retire {site}` to stop its alerts"
                ));
            }
        }
    }

    match global.output {
        Format::Table => display::result(&format!(
            "revoked {} of {}",
            display::count(revoked, "credential"),
            credential_name(&parties)
        )),
        format => display::document(format, &json!({"revoked": revoked})),
    }
    Ok(Status::Success)
}
