//! The user's ssh-agent.

use std::time::Duration;

use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg};
use russh::{AgentAuthError, Signer};
use tokio::net::UnixStream;

use crate::Login;

const LISTING_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Agent {
    client: AgentClient<UnixStream>,
    pub(crate) identities: Vec<AgentIdentity>,
}

impl Agent {
    /// As for `ssh`, an agent that does not answer is no agent.
    pub(crate) async fn open(login: &Login) -> Option<Self> {
        let socket = login
            .settings
            .identity_agent
            .as_ref()
            .filter(|_| !login.credential.is_exact)?;
        let listing = async {
            let mut client = AgentClient::connect_uds(socket).await.ok()?;
            client
                .request_identities()
                .await
                .ok()
                .map(|identities| Self { client, identities })
        };
        tokio::time::timeout(LISTING_LIMIT, listing).await.ok()?
    }
}

impl Signer for Agent {
    type Error = AgentAuthError;

    /// An agent signs only under a name that it holds, which may be the bare key when a certificate is offered.
    async fn auth_sign(
        &mut self,
        offered: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        let key = parts(offered).1;
        let held = self
            .identities
            .iter()
            .find(|identity| parts(identity).1 == key);
        Ok(self
            .client
            .sign_request(held.unwrap_or(offered), hash, data)
            .await?)
    }
}

/// Its comment, its key and its certificate.
pub(crate) fn parts(identity: &AgentIdentity) -> (String, KeyData, Option<Certificate>) {
    match identity {
        AgentIdentity::PublicKey { key, comment } => {
            (comment.clone(), key.key_data().clone(), None)
        }
        AgentIdentity::Certificate {
            certificate,
            comment,
        } => (
            comment.clone(),
            certificate.public_key().clone(),
            Some(certificate.clone()),
        ),
    }
}

pub(crate) async fn keys(login: &Login) -> Vec<KeyData> {
    Agent::open(login)
        .await
        .iter()
        .flat_map(|agent| &agent.identities)
        .map(|identity| parts(identity).1)
        .collect()
}
