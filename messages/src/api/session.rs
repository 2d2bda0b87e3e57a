//! The request for a session on a host, and its reply.
//!
//! The messages of the session itself are in [`relay`](crate::relay).

use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::job::{Host, NodeTarget};
use crate::value::session::{ListenerId, SessionAddress, SessionKey, SessionMode};
use crate::value::{ClusterName, Managed};

/// A request for a grant to open one session.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SessionRequest {
    /// What the session is for.
    pub mode: SessionMode,
    /// A public key that the caller has made for this session. Only its holder can use the grant.
    pub key: SessionKey,
    /// The node to reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeTarget>,
    /// The host to reach, if there is no `node` or that has no host record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// The node's cluster. It is needed only if several clusters have such a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    /// The node's cluster, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The agents that the caller has just failed to reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoid: Vec<ListenerId>,
}

impl SessionRequest {
    /// Returns a request that still needs its `node` or its `host`.
    pub fn new(mode: SessionMode, key: SessionKey) -> Self {
        Self {
            mode,
            key,
            node: None,
            host: None,
            cluster: None,
            managed: None,
            avoid: Vec::new(),
        }
    }
}

impl Read for SessionRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let mode = fields.required("mode");
            let key = fields.required("key");
            let node = fields.optional("node");
            let host = fields.optional("host");
            let cluster = fields.optional("cluster");
            let managed = Managed::read(fields);
            let avoid = fields.or_default("avoid");

            Some(Self {
                mode: mode?,
                key: key?,
                node,
                host,
                cluster,
                managed,
                avoid,
            })
        })
    }
}

/// The reply to a [`SessionRequest`]: a grant, and where to present it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GrantedSession {
    /// The signed [`SessionGrant`](crate::relay::SessionGrant), in base64.
    #[serde(with = "base64_bytes")]
    pub grant: Vec<u8>,
    /// The session's site, user and ID.
    pub session: SessionAddress,
    /// The host that the grant is for.
    pub host: Host,
    /// The agent that the grant is for.
    pub listener: ListenerId,
    /// That agent's public key.
    pub site_key: String,
    /// Whether the site has another agent that could take the session.
    pub has_other_agents: bool,
}

impl GrantedSession {
    /// Returns the reply for a site with one agent.
    pub fn new(
        grant: Vec<u8>,
        session: SessionAddress,
        host: Host,
        listener: ListenerId,
        site_key: String,
    ) -> Self {
        Self {
            grant,
            session,
            host,
            listener,
            site_key,
            has_other_agents: false,
        }
    }
}

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(input)?;
        BASE64_STANDARD.decode(text).map_err(Error::custom)
    }
}
