//! Logs in to a node's host, and follows it if it has moved to the address that its Node reports.
//!
//! A Node can report any address. So only the recorded host key is accepted there, which SSH
//! verifies before any credential is sent.

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::Host;

use crate::host::Remote;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim};

/// Logs in to `host`. If its node's machine is not there, it tries the Node's address.
///
/// If the machine is not there either, the result is that of the first login.
pub(crate) async fn connect_or_follow(
    site: &Site,
    claim: &Claim,
    host: &Host,
    accept_new_key: bool,
) -> Result<Remote, Abort> {
    let mut first = site.connect(claim, host, accept_new_key).await;
    let is_elsewhere = match &mut first {
        Ok(remote) => is_clone(claim, host, remote).await,
        Err(Abort::Failed(failure)) => is_wrong_address(failure),
        Err(_) => false,
    };
    if !is_elsewhere {
        return first;
    }
    let moved = claim.locate(&host.address).await;
    let Some(moved) = moved.filter(|moved| accepts_key_of(host, moved)) else {
        return first;
    };

    match (follow(site, claim, host, &moved).await, first) {
        (Err(Abort::Failed(second)), Err(Abort::Failed(first))) => {
            Err(explain_both(first, second, &moved).into())
        }
        (Err(Abort::Failed(_)), first) => first,
        (followed, first) => {
            if let Ok(other_machine) = first {
                other_machine.close().await;
            }
            followed
        }
    }
}

/// Returns whether the host at the recorded address has another machine id than the record.
///
/// Machines from one image may share a host key, so the login alone does not show that.
async fn is_clone(claim: &Claim, host: &Host, remote: &mut Remote) -> bool {
    let Some(record) = &claim.record else {
        return false;
    };
    if record.joined.is_none() || record.route.address != host.address {
        return false;
    }
    let machine_id = remote.machine_id().await;
    machine_id.is_ok_and(|id| id != record.machine.machine_id)
}

/// Returns whether a failure may mean that the machine is not at the address.
fn is_wrong_address(failure: &Failure) -> bool {
    let codes = [
        Code::SSH_UNREACHABLE,
        Code::SSH_HOST_KEY_MISMATCH,
        Code::HOST_MISMATCH,
    ];
    codes.contains(&failure.code)
}

/// Returns `false` if the job asks for another machine than the recorded one.
fn accepts_key_of(host: &Host, record: &HostRecord) -> bool {
    let given = host.host_key.as_ref();
    given.is_none_or(|key| key.is_same_as(&record.machine.host_key))
}

/// Logs in at the address in `moved`, checks the machine id, and has the record updated.
async fn follow(
    site: &Site,
    claim: &Claim,
    tried: &Host,
    moved: &HostRecord,
) -> Result<Remote, Abort> {
    let name = &moved.machine.name;
    let from = &tried.address;
    let to = &moved.route.address;
    let message = format!("{name} is not at {from}; trying {to}, which its Node reports");
    claim.step(Step::Connect, message).await?;

    let mut host = tried.clone();
    host.address = to.clone();
    host.host_key = Some(moved.machine.host_key.clone());
    let mut remote = site.connect(claim, &host, false).await?;
    if remote.machine_id().await? != moved.machine.machine_id {
        remote.close().await;
        let message = format!("the host at {to} has a different machine id");
        let fix = format!("pass the correct address, as {name}=HOST");
        return Err(Failure::new(Code::HOST_MISMATCH, message, fix).into());
    }

    claim.report_move(from, moved).await?;
    let effect = if claim.is_dry_run() {
        "a real run would update its host record"
    } else {
        "its host record has the new address"
    };
    let warning = Check::warning(
        Code::HOST_MOVED,
        format!(
            "{name} has moved from {from} to {to}, with the same host key and machine id; {effect}"
        ),
        format!("if an inventory lists {name}, change its address to {to}"),
    );
    claim.warn(warning).await?;
    Ok(remote)
}

/// Returns the failure for a machine that could be logged in to at neither address.
fn explain_both(mut first: Failure, mut second: Failure, moved: &HostRecord) -> Failure {
    let reported = &moved.route.address;
    let message = format!(
        "{}; its Node reports {reported}, but that failed too: {}",
        first.message, second.message
    );

    // Any other failure, such as a refused address, is what keeps Muster from the right machine.
    if is_wrong_address(&second) {
        first.message = message;
        first
    } else {
        second.message = message;
        second
    }
}
