//! Finds out whether the credentials that a newer one is to replace are still connected.

use muster_bus::{Bus, During, Endpoint};
use muster_messages::permission::Party;
use serde_json::{Value, json};

use super::{Deployment, Issued};
use crate::error::Result;

/// The valid credentials of some parties, and which of them are connected.
#[non_exhaustive]
pub struct Usage<'a> {
    /// The newest credential.
    pub latest: &'a Issued,
    /// Whether it is connected.
    pub is_latest_connected: bool,
    /// The earlier ones. There is at least one.
    pub earlier: Vec<&'a Issued>,
    /// One of those that is connected.
    pub connected_earlier: Option<&'a Issued>,
}

impl Deployment {
    /// Asks NATS about the credentials that cover `parties`. Returns `None` if there is no earlier one.
    ///
    /// Only the addresses of `server` are used. The default is the deployment's own URL.
    pub async fn usage(
        &self,
        parties: &[Party],
        server: Option<Endpoint>,
    ) -> Result<Option<Usage<'_>>> {
        let mut earlier = Vec::from_iter(self.issued().iter().filter(|it| it.covers(parties)));
        let Some(latest) = earlier.pop() else {
            return Ok(None);
        };
        earlier.retain(|it| it.is_valid());
        if earlier.is_empty() {
            return Ok(None);
        }

        let bus = self.connect_as_system(server).await?;
        let mut connected_earlier = None;
        for &credential in &earlier {
            if is_connected(&bus, credential).await? {
                connected_earlier = Some(credential);
            }
        }
        Ok(Some(Usage {
            latest,
            is_latest_connected: is_connected(&bus, latest).await?,
            earlier,
            connected_earlier,
        }))
    }
}

/// Asks NATS, over a connection of its system account, whether anyone uses a credential.
pub(super) async fn is_connected(bus: &Bus, credential: &Issued) -> Result<bool> {
    const OPERATION: &str = "ask NATS for its connections";

    let filter = json!({"user": credential.user}).to_string();
    let request = bus
        .client()
        .request("$SYS.REQ.SERVER.PING.CONNZ", filter.into());
    let reply = request.await.during(OPERATION)?;
    let reply: Value = serde_json::from_slice(&reply.payload).during(OPERATION)?;

    let count = reply["data"]["num_connections"].as_u64();
    let count = count.ok_or_else(|| reply["error"]["description"].to_string());
    Ok(count.during(OPERATION)? > 0)
}
