//! Muster's use of NATS: the connection, the streams, and the keys that sign and encrypt what
//! crosses them.
//!
//! A [`Bus`] is one connection. Its methods cover each kind of traffic:
//!
//! | Traffic | Carried by | Start with |
//! |---|---|---|
//! | Requests and replies | Core NATS | [`Bus::request`] |
//! | Samples of nodes and clusters | Core NATS | [`Bus::publish_sample`] |
//! | Sessions of `muster ssh` and `muster proxy` | Core NATS | [`relay`] |
//! | Tasks | A work-queue stream | [`Bus::offer`], [`Puller`] |
//! | Events | A stream | [`Bus::publish_event`], [`Bus::follow_events`] |
//! | Transfers, in parts | A stream | [`Bus::keep_part`] |

mod backoff;
mod connection;
mod credential;
mod endpoint;
mod enrolment;
mod error;
mod events;
mod http_proxy;
mod key_file;
mod notices;
mod queue;
pub mod relay;
mod samples;
mod sealing;
mod signing;
mod storage;
mod transfers;

pub use backoff::Reconnect;
pub use connection::Bus;
pub use credential::{CredentialInfo, jwt_claims};
pub use endpoint::Endpoint;
pub use enrolment::Enrolment;
pub use error::{During, Error, KeyError};
pub use key_file::{read_or_create, read_text, write_private};
pub use queue::{Delivery, Puller};
pub use sealing::{SealingKey, seal, seal_answer, seal_bytes};
pub use signing::{Signable, Signer, Verifier, read_unverified};
pub use storage::Storage;
pub use transfers::seal_parts;
