//! Publishing and receiving samples, on core NATS.

use std::future::ready;

use async_nats::{HeaderMap, Message};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{Stream, StreamExt};
use muster_messages::sample::{HEADER, Sample};
use muster_messages::{subject, wire};

use crate::connection::Bus;
use crate::error::{During, Error};

const MAX_HEADER_BYTES: usize = 16 * 1024;

impl Bus {
    /// Publishes a sample, with its Prometheus text as the body.
    ///
    /// While the connection is down the sample is dropped, since it would later pass for a new one.
    pub async fn publish_sample(&self, sample: &Sample, text: String) {
        if !self.is_connected() {
            return;
        }

        let mut headers = HeaderMap::new();
        headers.insert(HEADER, BASE64_STANDARD.encode(wire::encode(sample)));

        let subject = subject::sample(sample);
        let published = self
            .client()
            .publish_with_headers(subject, headers, text.into())
            .await;
        if let Err(error) = published {
            tracing::debug!(%error, "could not publish a sample");
        }
    }

    /// Subscribes to the samples on these subjects. A message that is not a valid one is skipped.
    pub async fn samples(
        &self,
        subjects: String,
    ) -> Result<impl Stream<Item = Sample> + Unpin + use<>, Error> {
        let messages = self
            .client()
            .subscribe(subjects)
            .await
            .during("listen for samples")?;
        Ok(messages.filter_map(|message| ready(parse_sample(&message))))
    }
}

fn parse_sample(message: &Message) -> Option<Sample> {
    let header = message.headers.as_ref()?.get(HEADER)?.as_str();
    if header.len() > MAX_HEADER_BYTES {
        return None;
    }

    let bytes = BASE64_STANDARD.decode(header).ok()?;
    let sample = wire::decode(&bytes).ok()?;

    // NATS permissions go by subject, so an agent speaks only for the cluster in the subject.
    if subject::sample(&sample) != *message.subject {
        return None;
    }
    Some(sample)
}
