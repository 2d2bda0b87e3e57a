//! The client for the coordinator's API.
//!
//! [`Client`] has one method for each request. It fetches all pages of a list, and repeats a
//! request while a coordinator restarts. It prints nothing, and its futures and streams are `Send`.
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use muster_bus::{Bus, Endpoint};
//! use muster_client::Client;
//! use muster_messages::event::Body;
//! use muster_messages::job::Job;
//! use muster_messages::task::QueueScope;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let endpoint = Endpoint {
//!     servers: vec!["nats://127.0.0.1:4222".parse()?],
//!     ..Endpoint::default()
//! };
//! let client = Client::new(Bus::connect(&endpoint, "example").await?, "alice");
//!
//! let file = "{apiVersion: muster/v1, kind: Join, hosts: [{address: 10.0.0.5}]}";
//! let mut job = Job::parse(file.as_bytes()).expect("the job is valid");
//! let agents = client.agents_of(&QueueScope::shared()).await?.value;
//! job.common_mut().cluster = agents.choose_cluster(None)?;
//! let id = client.submit(&job, &QueueScope::shared()).await?.job;
//!
//! let mut events = client.follow_events(&job.cluster(), &id).await?;
//! while let Some(batch) = events.try_next().await? {
//!     let batch = batch.complete()?;
//!     if batch.iter().any(|event| matches!(event.body, Body::JobEnded(_))) {
//!         break;
//!     }
//! }
//! println!("{}", client.job_info(&id).await?.state);
//! # Ok(())
//! # }
//! ```
//!
//! # Newer coordinators
//!
//! A list comes as a [`Decoded`], which leaves out and counts the items that this build can't
//! read. A job of an unknown kind is not one of those: its kind is `JobKind::Unknown`.
//!
//! # Preparing a job
//!
//! A job never carries a secret in clear text. Before [`Client::submit`], a job may need:
//!
//! | Step | Method |
//! |---|---|
//! | Its cluster chosen | [`Agents::choose_cluster`] |
//! | Its manifests encrypted and uploaded | [`Client::upload_manifests`] |
//! | Its command encrypted | [`Client::seal_command`] |
//! | SSH credentials encrypted to its sites | [`Client::ssh_targets`], [`Agents::seal_credential`] |

mod agents;
mod audit;
mod client;
mod decoded;
mod error;
mod events;
mod exec;
mod jobs;
mod lists;
mod replacements;
mod request;
mod sessions;
mod sites;
mod ssh;
mod transfers;

pub use agents::Agents;
pub use client::Client;
pub use decoded::Decoded;
pub use error::Error;
pub use sessions::SessionDestination;
pub use ssh::SshTarget;

/// Fails to compile if a future or a stream can't move between threads, as a web server needs.
#[cfg(test)]
#[expect(dead_code, reason = "compiling it is the check")]
mod send_check {
    use muster_messages::job::Job;

    use muster_messages::task::QueueScope;

    use super::{Client, Error};

    fn require_send(_: impl Send) {}

    fn use_client(client: Client, mut job: Job) {
        require_send(async move {
            let scope = QueueScope::shared();
            require_send(client.agents_of(&scope));
            let key = |_: &_| Ok(String::new());
            client.upload_manifests(&mut job, key).await?;
            require_send(client.ssh_targets(&job));

            let id = client.submit(&job, &scope).await?.job;
            require_send(client.job_detail(&id, None));
            require_send(client.events(&id));
            require_send(client.follow_events(&job.cluster(), &id).await?);
            Ok::<_, Error>(())
        });
    }
}
