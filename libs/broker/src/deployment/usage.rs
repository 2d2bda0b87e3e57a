//! Finds out whether a renewed credential has taken the place of the earlier ones.

use jiff::Timestamp;
use muster_bus::{Bus, During, Endpoint};
use muster_messages::permission::Party;
use serde_json::{Value, json};

use super::{Deployment, Issued};
use crate::error::Result;

/// How far the newest credential of some parties has replaced their earlier ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Replacement {
    /// It is connected, or there is no earlier one to replace.
    Complete,
    /// Only an earlier one is connected, which was issued at this time.
    Pending(Timestamp),
    /// None of them is connected. These are the times at which the earlier ones expire.
    Unknown(Vec<Timestamp>),
}

impl Deployment {
    /// Asks NATS which of the credentials that cover `parties` are connected.
    ///
    /// Only the addresses of `server` are used. The default is the deployment's own URL.
    pub async fn replacement(
        &self,
        parties: &[Party],
        server: Option<Endpoint>,
    ) -> Result<Replacement> {
        let mut earlier: Vec<_> = self
            .issued()
            .iter()
            .filter(|it| it.covers(parties))
            .collect();
        let latest = earlier.pop();
        earlier.retain(|it| !it.revoked && it.expires > Timestamp::now());
        let Some(latest) = latest.filter(|_| !earlier.is_empty()) else {
            return Ok(Replacement::Complete);
        };

        let bus = self.connect_as_system(server).await?;
        if is_connected(&bus, latest).await? {
            return Ok(Replacement::Complete);
        }
        for credential in &earlier {
            if is_connected(&bus, credential).await? {
                return Ok(Replacement::Pending(credential.issued));
            }
        }
        Ok(Replacement::Unknown(
            earlier.iter().map(|it| it.expires).collect(),
        ))
    }
}

async fn is_connected(bus: &Bus, credential: &Issued) -> Result<bool> {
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
