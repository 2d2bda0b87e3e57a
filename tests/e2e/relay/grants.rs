//! Grants that an agent must refuse, and what NATS gets to see of a session.

use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use muster_bus::relay::{DialError, dial};
use muster_bus::{Bus, Enrolment, SealingKey, Signer};
use muster_messages::api::session::GrantedSession;
use muster_messages::relay::{Item, SessionGrant};
use serde_json::json;

use super::{Shop, TILL, audit_entry, script};
use crate::support::{Deployment, assert_has, block_on, holder_of};

fn connect(deployment: &Deployment, creds: &str, inbox: &str) -> Bus {
    deployment.connect(creds, Some(inbox))
}

fn coordinator_key(deployment: &Deployment) -> Signer {
    let creds = deployment
        .admin
        .read("deployment/coordinator/coordinator.creds");
    let enrollment = Enrolment::within(&creds).unwrap().unwrap();
    enrollment.signing_key.unwrap().parse().unwrap()
}

/// An admin who speaks the protocol directly.
struct Admin {
    name: &'static str,
    creds: String,
    bus: Bus,
    key: SealingKey,
}

impl Admin {
    fn enroll(deployment: &Deployment, name: &'static str) -> Self {
        let creds = deployment.enroll(&format!("--operator {name} --role admin"));
        Self {
            name,
            bus: connect(deployment, &creds, &format!("_MUSTER.users.{name}.admin")),
            creds,
            key: SealingKey::ephemeral(),
        }
    }

    /// Asks for a grant to the SSH port of a site's till.
    fn ask(&self, site: &str) -> GrantedSession {
        let host = json!({"address": TILL, "site": site});
        let request = json!({"mode": "proxy", "key": self.key.public(), "host": host});
        let subject = format!("muster.v1.users.{}.admin.session", self.name);
        let reply = block_on(
            self.bus
                .client()
                .request(subject, request.to_string().into()),
        );
        serde_json::from_slice(&reply.unwrap().payload).unwrap()
    }

    /// Presents a grant, and returns the host's greeting.
    fn greeting(&self, granted: &GrantedSession) -> Result<String, DialError> {
        block_on(async {
            let link = dial(&self.bus, granted, &self.key).await?;
            link.send(Item::Start(Box::default())).await;
            assert_eq!(link.receive().await, Ok(Item::Started));
            let Ok(Item::Data(greeting)) = link.receive().await else {
                panic!("the host has sent nothing");
            };
            link.close(None).await;
            Ok(String::from_utf8(greeting).unwrap())
        })
    }

    #[track_caller]
    fn assert_refused(&self, granted: &GrantedSession, cause: &str) {
        match self.greeting(granted) {
            Err(DialError::Refused(failure)) => assert_has(&failure.message, cause),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_grant_works_once_for_its_own_user_and_site_and_nats_sees_only_ciphertext() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("grant", "east", &deployment, &["--light"]);
    let west = Shop::new("grant", "west", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let _agents = [east.agent(""), west.agent("")];
    deployment.wait_for_agents(2);
    let ana = Admin::enroll(&deployment, "ana");
    let bo = Admin::enroll(&deployment, "bo");

    let used = ana.ask("east");
    assert_has(&ana.greeting(&used).unwrap(), "SSH-2.0-OpenSSH");
    ana.assert_refused(&used, "has already been used");

    let mut expired = ana.ask("east");
    let signer = coordinator_key(&deployment);
    let mut grant: SessionGrant = signer.verifier().verify(&expired.grant).unwrap();
    grant.expires = Timestamp::now();
    expired.grant = signer.sign(&grant);
    ana.assert_refused(&expired, "expired at");

    let mut altered = ana.ask("east");
    let mut places = altered.grant.windows(TILL.len());
    let address = places.position(|text| text == TILL.as_bytes()).unwrap();
    altered.grant[address + TILL.len() - 1] = b'2';
    ana.assert_refused(&altered, "the signature is not the coordinator's");

    let mut wrong_site = ana.ask("west");
    wrong_site.grant = ana.ask("east").grant;
    ana.assert_refused(&wrong_site, "is for another site");

    // Neither ana's subjects nor bo's own let bo use her grant, and trying does not use it up.
    let hers = ana.ask("east");
    assert!(matches!(bo.greeting(&hers), Err(DialError::NotPermitted)));
    let mut borrowed = hers.clone();
    borrowed.session.user = "bo.admin".to_owned();
    bo.assert_refused(&borrowed, "is for another user");
    assert!(ana.greeting(&hers).is_ok());

    let reader = deployment.operator();
    audit_entry(
        &reader,
        &json!({"id": used.session.id, "outcome": "succeeded"}),
    );
    audit_entry(
        &reader,
        &json!({"user": "ana", "verified": true, "code": "session.grant"}),
    );
    audit_entry(
        &reader,
        &json!({"user": "bo", "allowed": false, "code": "session.grant"}),
    );

    // Between them, the user's and the site's credentials can read every frame.
    let site = connect(&deployment, &east.creds, "_MUSTER.site.east");
    let other_site = connect(&deployment, &west.creds, "_MUSTER.site.west");
    let [to_site, to_user, of_other_site, of_other_user] = [
        (&site, "to-site.east.>"),
        (&ana.bus, "to-user.*.ana.admin.>"),
        (&other_site, "to-site.east.>"),
        (&bo.bus, "to-user.*.ana.admin.>"),
    ]
    .map(|(bus, subject)| {
        let subscription = block_on(bus.client().subscribe(format!("muster.v1.relay.{subject}")));
        block_on(bus.flush());
        subscription.unwrap()
    });
    east.pin_till(&reader);
    let command = format!(
        "echo plain-in | muster ssh {} -- cat - /plain-name || true",
        east.till()
    );
    assert_eq!(script(&holder_of(&ana.creds), &command), "plain-in");

    for mut subscription in [to_site, to_user] {
        let first = block_on(subscription.next());
        let rest = std::iter::from_fn(|| subscription.next().now_or_never().flatten());
        let frames: Vec<_> = first.into_iter().chain(rest).collect();
        assert!(frames.len() > 3);
        for frame in frames {
            assert!(!String::from_utf8_lossy(&frame.payload).contains("plain-"));
        }
    }
    for mut subscription in [of_other_site, of_other_user] {
        assert!(subscription.next().now_or_never().is_none());
    }
}
