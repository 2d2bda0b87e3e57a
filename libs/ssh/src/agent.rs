//! A client of the user's ssh-agent.

use std::path::Path;
use std::time::Duration;

use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg};
use russh::{AgentAuthError, Signer};
use tokio::net::UnixStream;

const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to an ssh-agent, and the identities that it held when it was opened.
pub(crate) struct Agent {
    client: AgentClient<UnixStream>,
    identities: Vec<AgentIdentity>,
}

/// A key that an ssh-agent holds.
pub(crate) struct AgentKey {
    pub(crate) comment: String,
    pub(crate) public: KeyData,
    pub(crate) certificate: Option<Certificate>,
}

impl Agent {
    /// Connects and lists the identities. As for `ssh`, an agent that does not answer is ignored.
    pub(crate) async fn open(socket: &Path) -> Option<Self> {
        let listing = async {
            let mut client = AgentClient::connect_uds(socket).await.ok()?;
            let identities = client.request_identities().await.ok()?;
            Some(Self { client, identities })
        };
        tokio::time::timeout(LISTING_TIMEOUT, listing).await.ok()?
    }

    pub(crate) fn keys(&self) -> Vec<AgentKey> {
        self.identities.iter().map(AgentKey::from).collect()
    }
}

impl Signer for Agent {
    type Error = AgentAuthError;

    /// Signs with the key of `offered`. An agent signs only for an identity that it holds, which
    /// may be the plain key when a certificate is offered.
    async fn auth_sign(
        &mut self,
        offered: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        let public = AgentKey::from(offered).public;
        let identity = self
            .identities
            .iter()
            .find(|held| AgentKey::from(*held).public == public)
            .unwrap_or(offered);
        Ok(self.client.sign_request(identity, hash, data).await?)
    }
}

impl From<&AgentIdentity> for AgentKey {
    fn from(identity: &AgentIdentity) -> Self {
        match identity {
            AgentIdentity::PublicKey { key, comment } => Self {
                comment: comment.clone(),
                public: key.key_data().clone(),
                certificate: None,
            },
            AgentIdentity::Certificate {
                certificate,
                comment,
            } => Self {
                comment: comment.clone(),
                public: certificate.public_key().clone(),
                certificate: Some(certificate.clone()),
            },
        }
    }
}
