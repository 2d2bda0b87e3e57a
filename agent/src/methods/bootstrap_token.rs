//! The life of a join's bootstrap token: where it is minted, and where it is deleted.
//!
//! Each attempt gets a token of its own, just before its join command runs. The cluster agent's
//! watch of the task calls [`delete_up_to`] once the Node is Ready, and again when the task ends,
//! however it ends. If no agent is left to do that, the token expires by itself.

use jiff::Timestamp;
use muster_cluster::{Cluster, Error, bootstrap};
use muster_messages::task::Attempt;
use muster_messages::value::Period;
use secrecy::SecretString;

/// How long a token lasts if nobody deletes it. A join command may run for this long.
const LIFETIME: Period = Period::minutes(15);

/// Creates the bootstrap token of one attempt.
pub(crate) async fn mint(api: &Cluster, attempt: &Attempt) -> Result<SecretString, Error> {
    let expires = LIFETIME.after(Timestamp::now());
    api.mint_token(&attempt.to_string(), expires).await
}

/// Deletes the bootstrap token of one attempt, if it has one.
pub(crate) async fn delete(api: &Cluster, attempt: &Attempt) -> Result<(), Error> {
    api.delete_token(&attempt.to_string()).await
}

/// Deletes the bootstrap tokens of an attempt and of all earlier attempts at its task.
///
/// The earlier ones are included because their own watches may never run.
pub(crate) async fn delete_up_to(api: &Cluster, latest: &Attempt) -> Result<(), Error> {
    for attempt in attempts_up_to(latest) {
        delete(api, &attempt).await?;
    }
    Ok(())
}

/// Returns the Kubernetes users that the tokens of an attempt and all earlier ones log in as.
pub(crate) fn users_up_to(latest: &Attempt) -> Vec<String> {
    attempts_up_to(latest)
        .map(|attempt| bootstrap::token_user(&attempt.to_string()))
        .collect()
}

fn attempts_up_to(latest: &Attempt) -> impl Iterator<Item = Attempt> {
    (1..=latest.number).map(|number| Attempt {
        task: latest.task.clone(),
        number,
    })
}
