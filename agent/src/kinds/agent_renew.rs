//! `AgentRenew`: the agent replaces its own credentials, and may get a new SSH key.

use std::time::Duration;

use muster_bus::{Bus, CredentialInfo};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::job::{AgentOrder, RenewalOrder};
use muster_messages::self_update::Renewal;
use muster_messages::transfer::PartId;
use muster_supervisor::{Directory, Setup};

use crate::runtime::transfer::fetch_part;
use crate::runtime::{Abort, AgentContext, Claim, CredentialsFile, Outcome};
use crate::self_update::SelfUpdate;

const RENEW_AGAIN: &str = "run `muster agents renew` again, where this service's deployment \
    directory is";

const CONNECT_TRIES: usize = 3;
const CONNECT_DELAY: Duration = Duration::from_secs(1);

/// How many delivered SSH keys are kept. By default, sshd lets a client offer six keys.
const MAX_SSH_KEYS: usize = 3;

pub(crate) async fn run(
    agent: &AgentContext,
    claim: &Claim,
    order: &AgentOrder<RenewalOrder>,
) -> Result<Outcome, Abort> {
    let update = SelfUpdate::begin(agent, claim, order).await?;
    let supervision = update.supervision;
    let current = &supervision.credentials;
    let in_use = describe_credential(&current.info);
    if update.is_on_trial() {
        update.confirm().await?;
        return Ok(Outcome::done(format!("switched to {in_use}")));
    }
    if claim.is_dry_run() {
        let plan = format!("restart with a new credential, in place of {in_use}");
        return Ok(Outcome::Planned(vec![plan]));
    }

    let renewal = fetch(agent, &update, &order.change).await?;
    let setup = supervision.setup.clone();
    let stored = update.on_disk(move |directory| store(directory, &renewal, setup));
    let (setup, renewed) = stored.await?;

    let renewed = renewed.filter(|renewed| renewed.can_replace(current));
    let renewed = renewed.ok_or_else(|| {
        let message = format!("the job's credential is older than {in_use}, or for another agent");
        Failure::new(Code::AGENT_CREDENTIAL, message, RENEW_AGAIN)
    })?;
    if renewed.info.id == current.info.id {
        return Ok(Outcome::done(format!("already uses {in_use}")));
    }

    try_to_connect(&update, &renewed).await?;
    let what = format!("credential {}", renewed.info.id);
    update.restart_with(setup, &what).await
}

/// Fetches and decrypts the renewal, and checks that the root key has signed it.
///
/// Credentials name the key that the agent trusts, so whoever could forge them would own the agent.
async fn fetch(
    agent: &AgentContext,
    update: &SelfUpdate<'_>,
    order: &RenewalOrder,
) -> Result<Renewal, Abort> {
    let lost = |cause: &str| {
        let message = format!("the new credential can't be read: {cause}");
        Failure::new(Code::TRANSFER_LOST, message, RENEW_AGAIN)
    };
    let transfer = order.transfer.clone();
    let transfer = transfer.ok_or_else(|| lost("the job has none"))?;
    let sealed = fetch_part(update.claim, PartId { transfer, part: 0 }).await?;
    let sealed = sealed.ok_or_else(|| lost("its upload has expired"))?;
    let signed = agent.sealing_key.open_bytes(&sealed);
    let signed = signed.map_err(|error| lost(&describe(&error)))?;

    let root = &update.supervision.credentials.root;
    root.verify_unendorsed(&signed).map_err(|_| {
        let message = "the new credential is not signed by the root key of the agent's deployment";
        Failure::new(Code::AGENT_SIGNATURE, message, RENEW_AGAIN).into()
    })
}

/// Stores the renewal's secrets. Returns `setup` with them, and the stored credentials.
///
/// Earlier SSH keys stay, since the hosts may not trust the new one yet.
fn store(
    directory: &Directory,
    renewal: &Renewal,
    mut setup: Setup,
) -> std::io::Result<(Setup, Option<CredentialsFile>)> {
    if let Some(key) = &renewal.ssh_key {
        let name = directory.store_secret(key.expose())?;
        setup.ssh_keys.retain(|earlier| *earlier != name);
        setup.ssh_keys.insert(0, name);
        setup.ssh_keys.truncate(MAX_SSH_KEYS);
    }

    let name = directory.store_secret(renewal.credentials.expose())?;
    let file = CredentialsFile::read(&directory.secret(&name));
    setup.credentials = Some(name);
    Ok((setup, file))
}

/// Opens a second connection with the new credentials, so that bad ones cost no restart.
async fn try_to_connect(update: &SelfUpdate<'_>, renewed: &CredentialsFile) -> Result<(), Abort> {
    let refused = |cause: String| {
        Failure::new(
            Code::AGENT_CREDENTIAL,
            format!("the new credential does not work, so the agent keeps its old one: {cause}"),
            format!("check that the agent can reach that address, then {RENEW_AGAIN}"),
        )
    };
    let endpoint = (update.supervision.endpoint_for)(&renewed.path).map_err(refused)?;

    let mut cause = String::new();
    for _ in 0..CONNECT_TRIES {
        // This waits while the site's link is down, which is no fault of the credential.
        let message = "connecting with the new credential";
        update.claim.step(Step::Connect, message).await?;

        match Bus::connect(&endpoint, "muster agents renew").await {
            Ok(bus) => {
                bus.close().await;
                return Ok(());
            }
            Err(error) => cause = describe(&error),
        }
        tokio::time::sleep(CONNECT_DELAY).await;
    }
    Err(refused(cause).into())
}

fn describe_credential(credential: &CredentialInfo) -> String {
    let expires = credential.expires.strftime("%F");
    format!("credential {}, which expires on {expires}", credential.id)
}
