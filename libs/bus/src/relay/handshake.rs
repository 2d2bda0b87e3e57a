//! Opens a session in one round trip.
//!
//! The user sends the grant, and a secret that is encrypted to the site's key. The agent answers
//! with a secret that is encrypted to the user's key in the grant. The session's keys come from
//! both. So only those two can use the session, and once the user's key is gone, nobody can
//! decrypt a recording of it.

use std::time::Duration;

use async_nats::{StatusCode, Subscriber};
use futures::StreamExt;
use muster_messages::api::session::GrantedSession;
use muster_messages::failure::Failure;
use muster_messages::relay::{ListenerId, Open, OpenAnswer, SessionAddress};
use muster_messages::value::SiteName;
use muster_messages::{subject, wire};

use super::cipher::{Cipher, Secret, Side, new_secret};
use super::link::{Link, Wire};
use crate::{Bus, During, Error, KeyError, SealingKey, seal};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a session was not opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DialError {
    /// NATS has denied this connection one of the session's subjects.
    #[error("these credentials lack the NATS permissions for sessions")]
    NotPermitted,
    /// NATS has no route to the agent.
    #[error("NATS has no route to the agent")]
    NoListener,
    /// The agent did not answer in time.
    #[error("the agent did not answer")]
    NoAnswer,
    /// The agent has refused the grant.
    #[error(transparent)]
    Refused(Failure),
    /// A secret can't be encrypted or decrypted.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// An operation on NATS failed.
    #[error(transparent)]
    Bus(#[from] Error),
}

/// Opens a session that the coordinator has granted to the holder of `key`.
pub async fn dial(
    bus: &Bus,
    granted: &GrantedSession,
    key: &SealingKey,
) -> Result<Link, DialError> {
    let address = &granted.session;
    let to_listener = subject::session_open(address, &granted.listener);
    let to_user = subject::session_to_user(address);
    let own_secret = new_secret();
    let open = Open::new(granted.grant.clone(), seal(&granted.site_key, &own_secret)?);

    let client = bus.client();
    let mut from_peer = subscribe(bus, to_user.clone()).await?;
    // With a reply subject, NATS says at once if nobody listens.
    client
        .publish_with_reply(
            to_listener.clone(),
            to_user.clone(),
            wire::encode(&open).into(),
        )
        .await
        .during("ask for a session")?;

    let notices = bus.notices();
    let sealed_secret = tokio::select! {
        answer = read_answer(&mut from_peer) => answer?,
        () = notices.denied(&to_user) => return Err(DialError::NotPermitted),
        () = notices.denied(&to_listener) => return Err(DialError::NotPermitted),
        () = tokio::time::sleep(ANSWER_TIMEOUT) => return Err(DialError::NoAnswer),
    };

    let site_secret = key.open(&sealed_secret)?;
    let cipher = Cipher::new(Side::User, &granted.grant, &own_secret, &site_secret);
    let wire = Wire {
        bus: bus.clone(),
        from_peer,
        to_peer: subject::session_to_site(address).into(),
        peer: format!("the agent of site {}", address.site),
    };
    Ok(Link::start(wire, cipher))
}

/// Returns the agent's encrypted secret.
async fn read_answer(from_peer: &mut Subscriber) -> Result<String, DialError> {
    while let Some(message) = from_peer.next().await {
        if message.status == Some(StatusCode::NO_RESPONDERS) {
            return Err(DialError::NoListener);
        }
        match wire::decode(&message.payload) {
            Ok(OpenAnswer::Accepted { sealed_secret }) => return Ok(sealed_secret),
            Ok(OpenAnswer::Refused { failure }) => return Err(DialError::Refused(failure)),
            _ => {}
        }
    }
    Err(DialError::NoAnswer)
}

async fn subscribe(bus: &Bus, subject: String) -> Result<Subscriber, Error> {
    let subscribed = bus.client().subscribe(subject).await;
    subscribed.during("subscribe to a session")
}

/// Receives the requests for sessions that are addressed to one agent of a site.
pub struct Listener {
    bus: Bus,
    id: ListenerId,
    subject: String,
    messages: Subscriber,
}

impl Listener {
    /// Starts to listen under a new ID, so that no grant from before this call is valid here.
    pub async fn start(bus: &Bus, site: &SiteName) -> Result<Self, Error> {
        let id = ListenerId::from_random(&new_secret());
        let subject = subject::session_opens(site, &id);
        Ok(Self {
            bus: bus.clone(),
            messages: subscribe(bus, subject.clone()).await?,
            id,
            subject,
        })
    }

    /// Returns the ID that a grant must name.
    pub fn id(&self) -> &ListenerId {
        &self.id
    }

    /// Waits for a request. Returns `None` if NATS does not permit this agent to listen.
    pub async fn next(&mut self) -> Option<Offer> {
        loop {
            let message = tokio::select! {
                message = self.messages.next() => message?,
                () = self.bus.notices().denied(&self.subject) => return None,
            };
            if let Some(address) = subject::session_of(&message.subject)
                && let Ok(open) = wire::decode(&message.payload)
            {
                let bus = self.bus.clone();
                return Some(Offer { bus, address, open });
            }
        }
    }
}

/// A request for a session, which nothing has verified yet.
pub struct Offer {
    bus: Bus,
    address: SessionAddress,
    open: Open,
}

impl Offer {
    /// Returns the address in the request's subject. NATS permissions tie it to the sender.
    pub fn address(&self) -> &SessionAddress {
        &self.address
    }

    /// Returns the signed grant.
    pub fn grant(&self) -> &[u8] {
        &self.open.grant
    }

    /// Tells the user why there will be no session.
    pub async fn refuse(&self, failure: Failure) {
        let _ = self.answer(&OpenAnswer::Refused { failure }).await;
    }

    /// Opens the session. `user_key` must come from the verified grant.
    pub async fn accept(&self, site_key: &SealingKey, user_key: &str) -> Result<Link, Error> {
        const OPERATION: &str = "agree on the session's keys";

        let user_secret: Secret = site_key.open(&self.open.sealed_secret).during(OPERATION)?;
        let own_secret = new_secret();
        let sealed_secret = seal(user_key, &own_secret).during(OPERATION)?;

        let wire = Wire {
            bus: self.bus.clone(),
            from_peer: subscribe(&self.bus, subject::session_to_site(&self.address)).await?,
            to_peer: subject::session_to_user(&self.address).into(),
            peer: "the user".to_owned(),
        };
        self.answer(&OpenAnswer::Accepted { sealed_secret }).await?;

        let cipher = Cipher::new(Side::Site, self.grant(), &user_secret, &own_secret);
        Ok(Link::start(wire, cipher))
    }

    async fn answer(&self, answer: &OpenAnswer) -> Result<(), Error> {
        let subject = subject::session_to_user(&self.address);
        let sent = self
            .bus
            .client()
            .publish(subject, wire::encode(answer).into());
        sent.await.during("answer a request for a session")
    }
}
