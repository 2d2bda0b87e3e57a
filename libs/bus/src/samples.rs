//! Samples, on core NATS.

use async_nats::connection::State;
use async_nats::{HeaderMap, Message};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{Stream, StreamExt};
use muster_messages::sample::{HEADER, Sample};
use muster_messages::{subject, wire};

use crate::{Bus, During, Error};

impl Bus {
    /// Whether the connection is up now.
    pub fn is_connected(&self) -> bool {
        self.client().connection_state() == State::Connected
    }

    /// Publishes a sample with its Prometheus text. While NATS is away it is dropped, or it would arrive as news.
    pub async fn publish_sample(&self, sample: &Sample, text: String) {
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, BASE64_STANDARD.encode(wire::encode(sample)));
        if self.is_connected()
            && let Err(error) = self
                .client()
                .publish_with_headers(subject::sample(sample), headers, text.into())
                .await
        {
            tracing::debug!(%error, "could not publish a sample");
        }
    }

    /// The samples on these subjects from now on.
    pub async fn samples(
        &self,
        subjects: String,
    ) -> Result<impl Stream<Item = Sample> + Unpin + use<>, Error> {
        let messages = self
            .client()
            .subscribe(subjects)
            .await
            .during("listen for samples")?;
        Ok(messages.filter_map(|message| std::future::ready(sample_in(&message))))
    }
}

/// NATS permissions go by subject, so an agent speaks only for the cluster in the subject.
fn sample_in(message: &Message) -> Option<Sample> {
    const LONGEST: usize = 16 * 1024;
    let header = Some(message.headers.as_ref()?.get(HEADER)?.as_str())
        .filter(|header| header.len() <= LONGEST)?;
    wire::decode(&BASE64_STANDARD.decode(header).ok()?)
        .ok()
        .filter(|sample| subject::sample(sample) == *message.subject)
}
