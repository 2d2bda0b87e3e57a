//! `muster agents renew`: issues and delivers new credentials, and then revokes the old ones.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use muster_broker::{Deployment, Issued, RenewalRequest, Revoked};
use muster_messages::api::AgentInfo;
use muster_messages::job::{AgentRenewSettings, Job};
use muster_messages::permission::Party;
use muster_messages::sealed::Secret;
use muster_messages::task::Role;
use muster_messages::transfer::Part;
use muster_messages::value::{SiteName, TransferId};
use secrecy::ExposeSecret;
use serde_json::json;

use super::job::{AgentJobFlags, list_agents};
use super::select::{NAMED, Obstacle, Selected};
use crate::commands::admin::flags::DeploymentFlag;
use crate::commands::admin::identity::Identities;
use crate::commands::admin::register::register;
use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

const UNKNOWN_CREDENTIAL: Obstacle = (
    "its credential is revoked, has expired, or is from another deployment",
    "check --deployment, or write a new installer with `muster enroll --inventory`",
);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Renew only the credentials that expire within this number of days
    #[arg(long, value_name = "DAYS")]
    expiring_within: Option<u16>,
    /// Longest lifetime of the new credentials, in days. Each gets 80% to 100% of it [default: 730]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=7300))]
    days: Option<u16>,
    /// Also give the sites this SSH private key. It must have no passphrase
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Also give each site a new SSH key of its own
    #[arg(long, conflicts_with = "identity")]
    generate_identity: bool,
    /// Renew nothing, and only revoke the old credentials of agents that have switched since an earlier renewal
    #[arg(long, conflicts_with_all = ["expiring_within", "days", "identity", "generate_identity", "dry_run", "detach"])]
    finish: bool,
    #[command(flatten)]
    directory: DeploymentFlag,
    #[command(flatten)]
    job: AgentJobFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    args.job.selection.require_some()?;
    let directory = &args.directory.deployment;
    let valid_ids = valid_ids(&Deployment::open(directory)?);
    let identities = Identities::new(args.identity.as_deref(), args.generate_identity)?;

    let all = list_agents(global).await?;
    let mut matching = args.job.selection.matching(&all)?;
    if args.finish {
        return finish(directory, &roles_of(&matching), global).await;
    }
    if let Some(days) = args.expiring_within {
        matching.retain(|agent| expires_within(agent, days));
        if matching.is_empty() {
            display::note(&format!("no credential expires within {days} days"));
            return Ok(Status::Success);
        }
    }

    let mut selected = Selected::new(matching, &all);
    let is_ours = |agent: &AgentInfo| valid_ids.contains(credential_id(agent));
    selected.require(is_ours, UNKNOWN_CREDENTIAL);
    if !args.job.confirm("Renew the credentials of", &selected)? {
        return Ok(Status::Failure);
    }

    let mut settings = AgentRenewSettings::default();
    let is_dry_run = args.job.run.dry_run;
    let is_detached = args.job.run.detach;
    if !is_dry_run {
        settings.renewals = Some(TransferId::of(uuid::Uuid::now_v7()));
        let mut deployment = Deployment::open(directory)?;
        let parts = issue(
            &mut deployment,
            &selected,
            &settings,
            &identities,
            args.days,
        )?;
        service::with_client(global, async |client| Ok(client.upload(parts).await?)).await?;
        register(&deployment, global).await;
        note_public_keys(&identities, &deployment);
    }

    let job = args
        .job
        .run(settings, Job::AgentRenew, &selected, &all, global);
    let status = job.await?;
    if is_dry_run {
        return Ok(status);
    }
    if is_detached {
        advise_to_finish("the old credentials stay valid");
        return Ok(status);
    }

    let roles = roles_of(selected.agents.iter().map(|(_, agent)| agent));
    let revoked = revoke_replaced(directory, &roles, global).await?;
    display::note(&describe(&revoked));
    let revocation = report_leftovers(&revoked);
    Ok(if status == Status::Success {
        revocation
    } else {
        status
    })
}

fn valid_ids(deployment: &Deployment) -> HashSet<String> {
    let valid = deployment.issued().iter().filter(|it| it.is_valid());
    valid.map(Issued::id).collect()
}

fn credential_id(agent: &AgentInfo) -> &str {
    agent
        .installation
        .credential_id
        .as_deref()
        .unwrap_or_default()
}

fn roles_of<'a>(agents: impl IntoIterator<Item = &'a AgentInfo>) -> BTreeSet<Role> {
    let roles = agents.into_iter().map(|agent| agent.status.role.clone());
    roles.collect()
}

/// An agent that does not say when its credential expires counts too, so that it is not overlooked.
fn expires_within(agent: &AgentInfo, days: u16) -> bool {
    let limit = SignedDuration::from_hours(i64::from(days) * 24);
    let expires = agent.credential_expires;
    expires.is_none_or(|time| time.duration_since(Timestamp::now()) < limit)
}

/// Issues the selected agents' credentials, and returns the parts to upload.
fn issue(
    deployment: &mut Deployment,
    selected: &Selected,
    settings: &AgentRenewSettings,
    identities: &Identities,
    days: Option<u16>,
) -> Result<Vec<Part>> {
    let sites_by_credential: HashMap<_, Vec<_>> = (deployment.issued().iter())
        .map(|issued| {
            (
                issued.id(),
                issued.parties.iter().filter_map(site_of).collect(),
            )
        })
        .collect();

    // An agent that serves several sites has one key for all of them, which their other agents share.
    let mut agents: Vec<_> = selected.agents.iter().map(|(_, agent)| agent).collect();
    let sites_of = |agent: &AgentInfo| &sites_by_credential[credential_id(agent)];
    agents.sort_by_key(|agent| Reverse(sites_of(agent).len()));
    let mut site_keys = HashMap::new();
    for sites in agents.into_iter().map(sites_of) {
        if !sites.is_empty() && !sites.iter().any(|site| site_keys.contains_key(site)) {
            let key = identities.next(deployment, sites)?;
            let key = key.map(|key| Secret::new(key.expose_secret()));
            site_keys.extend(sites.iter().map(|site| (site, key.clone())));
        }
    }

    let request = |(_, agent): &(_, AgentInfo)| {
        let key = sites_of(agent).iter().find_map(|site| site_keys.get(site));
        RenewalRequest::new(credential_id(agent).to_owned(), key.cloned().flatten())
    };
    let requests = selected.agents.iter().map(request).collect();

    let ids = selected
        .agents
        .iter()
        .filter_map(|(target, _)| settings.part_for(target));
    Ok(ids.zip(deployment.renew(requests, days)?).collect())
}

fn site_of(party: &Party) -> Option<&SiteName> {
    match party {
        Party::Site(site) => Some(site),
        _ => None,
    }
}

fn note_public_keys(identities: &Identities, deployment: &Deployment) {
    if let Some(files) = identities.public_keys(deployment) {
        display::note(&format!(
            "note: add {files}, to authorized_keys on that site's hosts; until then, its agent \
             logs in with its earlier keys"
        ));
    }
}

/// `--finish`: revokes what earlier renewals have replaced.
async fn finish(directory: &Path, roles: &BTreeSet<Role>, global: &GlobalFlags) -> Result<Status> {
    let revoked = revoke_replaced(directory, roles, global).await?;
    match global.output {
        Format::Table => display::result(&describe(&revoked)),
        format => {
            let result = json!({"revoked": revoked.count, "inUse": revoked.in_use});
            display::document(format, &result);
        }
    }
    Ok(report_leftovers(&revoked))
}

async fn revoke_replaced(
    directory: &Path,
    roles: &BTreeSet<Role>,
    global: &GlobalFlags,
) -> Result<Revoked> {
    let revoke = async {
        let mut deployment = Deployment::open(directory)?;
        let agents = list_agents(global).await?;
        let revoked = deployment
            .revoke_replaced(roles, &agents, global.endpoint()?)
            .await?;
        register(&deployment, global).await;
        Ok(revoked)
    };
    let result: Result<_> = revoke.await;
    result.inspect_err(|_| advise_to_finish("the old credentials may still be valid"))
}

fn describe(revoked: &Revoked) -> String {
    format!(
        "revoked {}",
        display::count(revoked.count, "old credential")
    )
}

/// Says which old credentials are still valid. Returns success if there are none.
fn report_leftovers(revoked: &Revoked) -> Status {
    if !revoked.in_use.is_empty() {
        let holders = display::first_few(&revoked.in_use, NAMED);
        advise_to_finish(&format!(
            "the old credentials of {holders} stay valid, because an agent may still need them"
        ));
    }
    if revoked.over_limit > 0 {
        display::note(&format!(
            "warning: the list of revocations is full, so {} will stay valid until they expire",
            display::count(revoked.over_limit, "old credential")
        ));
    }
    Status::success_if(revoked.in_use.is_empty() && revoked.over_limit == 0)
}

fn advise_to_finish(situation: &str) {
    display::advice(&format!(
        "{situation}; once the agents have switched, run `muster agents renew --finish --all`"
    ));
}
