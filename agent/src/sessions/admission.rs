//! Decides whether a grant opens a session.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_bus::Verifier;
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::{ListenerId, SessionAddress, SessionGrant, SessionId};
use parking_lot::Mutex;

/// The most sessions that one agent relays for a site.
const MAX_SESSIONS: usize = 1024;
/// The most of those that one user may have. Ansible keeps one open for each host.
const MAX_SESSIONS_PER_USER: usize = 512;

const ASK_AGAIN: &str = "connect again, which asks for a new grant";

/// Checks the grants that are presented to one listener.
pub(super) struct Admission {
    coordinator: Verifier,
    listener: ListenerId,
    /// The grants that have been used, until they expire.
    used: Mutex<HashMap<SessionId, Timestamp>>,
    /// The user of each open session.
    open: Arc<Mutex<HashMap<SessionId, String>>>,
}

/// An open session's place within the limits. Dropping it makes room for another.
pub(super) struct Slot {
    open: Arc<Mutex<HashMap<SessionId, String>>>,
    id: SessionId,
}

impl Admission {
    pub(super) fn new(coordinator: Verifier, listener: ListenerId) -> Self {
        Self {
            coordinator,
            listener,
            used: Mutex::default(),
            open: Arc::default(),
        }
    }

    /// Returns a grant if the coordinator has signed it for this agent, and for the site, user and
    /// session of the subject that it came on.
    pub(super) fn verify(
        &self,
        signed: &[u8],
        sent_to: &SessionAddress,
    ) -> Result<SessionGrant, Failure> {
        let grant: SessionGrant = self.coordinator.verify(signed).map_err(|error| {
            refused(
                &format!("can't be verified: {error}"),
                "check that the agent's credentials are from this coordinator's deployment",
            )
        })?;

        if grant.session.site != sent_to.site {
            return Err(refused("is for another site", ASK_AGAIN));
        }
        if grant.session != *sent_to {
            return Err(refused("is for another user or session", ASK_AGAIN));
        }
        if grant.listener != self.listener {
            return Err(refused("is for another agent", ASK_AGAIN));
        }
        Ok(grant)
    }

    /// Uses up a verified grant, and counts its session against the limits.
    pub(super) fn redeem(&self, grant: &SessionGrant, now: Timestamp) -> Result<Slot, Failure> {
        let SessionAddress { id, user, .. } = &grant.session;
        if grant.expires <= now {
            return Err(refused(
                &format!(
                    "expired at {:.0}, and the agent's clock shows {now:.0}",
                    grant.expires
                ),
                "check that the clocks of the agent and the coordinator are in sync",
            ));
        }

        let mut used = self.used.lock();
        used.retain(|_, expires| *expires > now);
        if used.insert(id.clone(), grant.expires).is_some() {
            return Err(refused("has already been used", ASK_AGAIN));
        }

        let mut open = self.open.lock();
        if open.values().filter(|other| *other == user).count() >= MAX_SESSIONS_PER_USER {
            return Err(too_many(MAX_SESSIONS_PER_USER, "of yours"));
        }
        if open.len() >= MAX_SESSIONS {
            return Err(too_many(MAX_SESSIONS, "in all"));
        }
        open.insert(id.clone(), user.clone());
        Ok(Slot {
            open: self.open.clone(),
            id: id.clone(),
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.open.lock().remove(&self.id);
    }
}

fn refused(problem: &str, fix: &str) -> Failure {
    Failure::new(
        Code::SESSION_GRANT,
        format!("the session's grant {problem}"),
        fix,
    )
}

fn too_many(limit: usize, whose: &str) -> Failure {
    Failure::new(
        Code::SESSION_LIMIT,
        format!("the site's agent already has {limit} sessions {whose}"),
        "close some; Ansible keeps one open for each host, for as long as its ControlPersist",
    )
}

#[cfg(test)]
mod tests {
    use muster_bus::{SealingKey, Signer};
    use muster_messages::api::audit::AuditEntry;
    use muster_messages::job::Host;
    use muster_messages::relay::SessionMode;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn listener() -> ListenerId {
        ListenerId::from_random(&[1; 32])
    }

    fn admission() -> (Signer, Admission) {
        let signer: Signer = Signer::generate().parse().unwrap();
        let admission = Admission::new(signer.verifier(), listener());
        (signer, admission)
    }

    /// Returns a grant that was issued at the second 0.
    fn grant(user: &str, number: usize) -> SessionGrant {
        let id = SessionId::numbered(number as u128);
        SessionGrant::new(
            SessionAddress::new("shop".parse().unwrap(), user.to_owned(), id),
            listener(),
            SessionMode::Proxy,
            SealingKey::ephemeral().public().parse().unwrap(),
            "10.0.0.5".parse::<Host>().unwrap().into(),
            AuditEntry::new(number.to_string(), at(0), "proxy".to_owned()),
            at(0),
        )
    }

    fn problem<T>(result: Result<T, Failure>) -> String {
        result.err().unwrap().message
    }

    #[test]
    fn a_grant_is_valid_only_where_it_says() {
        let (signer, admission) = admission();
        let own = grant("ana", 1);
        let verify = |grant: &SessionGrant| admission.verify(&signer.sign(grant), &own.session);
        assert!(verify(&own).is_ok());

        let mut other_site = own.clone();
        other_site.session.site = "depot".parse().unwrap();
        let mut other_agent = own.clone();
        other_agent.listener = ListenerId::from_random(&[2; 32]);

        assert!(problem(verify(&other_site)).ends_with("another site"));
        assert!(problem(verify(&other_agent)).ends_with("another agent"));
        assert!(problem(verify(&grant("bo", 1))).contains("another user"));
        assert!(problem(verify(&grant("ana", 2))).ends_with("or session"));
    }

    #[test]
    fn a_grant_opens_one_session_before_it_expires_and_is_then_forgotten() {
        let (_, admission) = admission();
        let first = grant("ana", 1);

        assert!(admission.redeem(&first, at(0)).is_ok());
        assert!(problem(admission.redeem(&first, at(59))).contains("already been used"));
        assert!(problem(admission.redeem(&first, at(60))).contains("expired"));

        let mut later = grant("ana", 2);
        later.expires = at(200);
        assert!(admission.redeem(&later, at(100)).is_ok());
        assert_eq!(admission.used.lock().len(), 1);
    }

    #[test]
    fn one_user_cannot_take_all_sessions() {
        let (_, admission) = admission();
        let mut numbers = 0..;
        let mut open = |user| admission.redeem(&grant(user, numbers.next().unwrap()), at(0));

        let mut slots: Vec<_> = std::iter::from_fn(|| open("ana").ok()).collect();
        assert_eq!(slots.len(), MAX_SESSIONS_PER_USER);
        slots.extend(std::iter::from_fn(|| open("bo").ok()));
        assert_eq!(slots.len(), MAX_SESSIONS);
        assert!(problem(open("cy")).ends_with("in all"));

        slots.pop();
        assert!(open("cy").is_ok());
    }
}
