//! Writes the end of each session, and each refusal by a site's agent, to the audit log.

use jiff::Timestamp;
use muster_bus::Verifier;
use muster_messages::api::audit::{AuditEntry, AuditOutcome, AuditTarget};
use muster_messages::failure::Code;
use muster_messages::relay::{SessionGrant, SessionReport};
use muster_messages::task::Role;
use muster_messages::{subject, wire};

use crate::audit::AuditLog;

/// The most characters of an agent's text that go into an entry.
const MAX_TEXT_CHARS: usize = 300;

/// Returns the audit entry for a report that came on `calls_subject`, unless another site sent it.
///
/// The entry of the request is completed only if the report has this coordinator's grant for it.
/// Otherwise a site could rewrite any entry, or speak for any user.
pub(super) fn entry_for(
    report: &SessionReport,
    calls_subject: &str,
    own_key: &Verifier,
) -> Option<AuditEntry> {
    let site = &report.session.site;
    if calls_subject != subject::calls(&Role::Site(site.clone())) {
        return None;
    }

    let grant = report.grant.as_ref();
    let grant = grant.and_then(|signed| own_key.verify::<SessionGrant>(signed).ok());
    let grant = grant.filter(|grant| grant.session == report.session);
    let code = report.failure.as_ref().map(|failure| &failure.code);

    let mut entry = match grant {
        Some(grant) if code != Some(&Code::SESSION_GRANT) => grant.entry,
        // A grant that is presented again must not change the entry of the session that it opened.
        Some(grant) => {
            let mut entry = grant.entry;
            entry.id = id_of(report);
            entry.at = Timestamp::now();
            entry
        }
        None => unverified_entry(report),
    };
    add_outcome(&mut entry, report);
    Some(entry)
}

/// Stores the entry of a report, if it has one. Returns `false` if the agent should try again.
///
/// As for requests, only a verified user's entry must be stored.
pub(super) async fn store(audit: &AuditLog, entry: Option<AuditEntry>) -> bool {
    match entry {
        Some(entry) if entry.verified => return audit.append(&entry).await.is_ok(),
        Some(entry) => audit.record(&entry).await,
        None => {}
    }
    true
}

/// Returns an ID that a repeated report shares, and that no other entry has.
fn id_of(report: &SessionReport) -> String {
    let hash = wire::sha256_hex(&wire::encode(&(&report.session, report.at)));
    format!("report-{}", &hash[..32])
}

/// Returns an entry that rests on the site's word alone.
fn unverified_entry(report: &SessionReport) -> AuditEntry {
    let session = &report.session;
    let name = shortened(session.user.split('.').next().unwrap_or_default());
    let entry = AuditEntry::new(id_of(report), Timestamp::now(), "session".to_owned());

    let mut entry = entry.by(None, Some(&name));
    let site = &session.site;
    entry
        .targets
        .insert(AuditTarget::new(site, Some(site.clone())));
    entry.detail = Some(format!("session {}", session.id));
    entry
}

fn add_outcome(entry: &mut AuditEntry, report: &SessionReport) {
    let mut details = Vec::from_iter(entry.detail.take());
    if let Some(duration) = report.duration {
        details.push(format!(
            "lasted {:.1}s, {} bytes to the host, {} bytes from it",
            duration.as_secs_f64(),
            report.traffic.received,
            report.traffic.sent,
        ));
    }
    details.extend(
        report
            .exit_status
            .map(|status| format!("exit status {status}")),
    );
    details.extend(report.failure.iter().map(|it| shortened(&it.message)));
    entry.detail = Some(details.join("; "));

    // A code from a site is as free a text as its message.
    let code = report.failure.as_ref().map(|failure| &failure.code);
    let is_known = |code: &&Code| Code::ALL.iter().any(|(known, _)| known == *code);
    entry.code = code.filter(is_known).cloned();
    entry.allowed = report.duration.is_some();
    entry.outcome = match (report.duration, &report.failure) {
        (None, _) => AuditOutcome::Refused,
        (Some(_), Some(_)) if code == Some(&Code::SESSION_CANCELED) => AuditOutcome::Canceled,
        (Some(_), Some(_)) => AuditOutcome::Failed,
        (Some(_), None) => AuditOutcome::Succeeded,
    };
}

fn shortened(text: &str) -> String {
    let printable = text.chars().filter(|c| !c.is_control());
    printable.take(MAX_TEXT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use muster_bus::{SealingKey, Signer};
    use muster_messages::access::User;
    use muster_messages::failure::Failure;
    use muster_messages::job::Host;
    use muster_messages::relay::{ListenerId, SessionAddress, SessionId, SessionMode};

    use super::*;

    const SHOP: &str = "muster.v1.calls.site.shop";

    fn new_signer() -> Signer {
        Signer::generate().parse().unwrap()
    }

    /// Returns the report of ana's session in the site shop, whose request has the entry `first`.
    fn report(signer: &Signer) -> SessionReport {
        let now = Timestamp::now();
        let ana = User::admin("ana".parse().unwrap());
        let user = subject::session_user(Some(&ana));
        let session = SessionAddress::new("shop".parse().unwrap(), user, SessionId::numbered(1));
        let grant = SessionGrant::new(
            session.clone(),
            ListenerId::from_random(&[1; 32]),
            SessionMode::Ssh,
            SealingKey::ephemeral().public().parse().unwrap(),
            "10.0.0.5".parse::<Host>().unwrap().into(),
            AuditEntry::new("first".into(), now, "ssh".into()).by(Some(&ana), None),
            now,
        );

        let mut report = SessionReport::new(session, now);
        report.grant = Some(signer.sign(&grant));
        report.duration = Some(Duration::from_secs(2));
        report
    }

    #[test]
    fn only_the_sessions_own_site_completes_its_entry_and_only_with_the_grant() {
        let signer = new_signer();
        let entry =
            |report: &SessionReport, subject| entry_for(report, subject, &signer.verifier());
        let own = report(&signer);

        let completed = entry(&own, SHOP).unwrap();
        assert_eq!((&*completed.id, completed.verified), ("first", true));
        assert_eq!(completed.outcome, AuditOutcome::Succeeded);
        assert_eq!(entry(&own, "muster.v1.calls.site.depot"), None);

        let mut borrowed = own.clone();
        borrowed.session.site = "depot".parse().unwrap();
        for (report, subject) in [
            (borrowed, "muster.v1.calls.site.depot"),
            (report(&new_signer()), SHOP),
        ] {
            let separate = entry(&report, subject).unwrap();
            assert!(separate.id != "first" && !separate.verified);
        }
    }

    #[test]
    fn a_replayed_grant_is_a_refusal_of_its_own() {
        let signer = new_signer();
        let mut replay = report(&signer);
        replay.duration = None;
        replay.failure = Some(Failure::new(Code::SESSION_GRANT, "used\x1b[2J", ""));

        let entry = entry_for(&replay, SHOP, &signer.verifier()).unwrap();
        assert!(entry.id != "first" && entry.verified && !entry.allowed);
        assert_eq!(entry.detail.unwrap(), "used[2J");
    }
}
