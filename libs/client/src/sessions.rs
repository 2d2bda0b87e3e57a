//! Opens a session on a host: asks the coordinator for a grant, and presents it to the site.

use muster_bus::SealingKey;
use muster_bus::relay::{DialError, Link, dial};
use muster_messages::api::RequestKind;
use muster_messages::api::session::{GrantedSession, SessionRequest};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Host, NodeTarget};
use muster_messages::relay::SessionMode;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, Managed, SiteName};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::request::Request;

/// How many of a site's agents are tried. One that has just died still counts as online.
const MAX_AGENTS_TRIED: usize = 3;

/// The host of a session. The fields are those of a [`SessionRequest`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionDestination {
    /// The node to reach.
    pub node: Option<NodeTarget>,
    /// The host to reach, if there is no `node` or that has no host record.
    pub host: Option<Host>,
    /// The node's cluster.
    pub cluster: Option<ClusterName>,
    /// The node's cluster, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
}

impl Client {
    /// Opens a session with an agent of the destination's site, and returns it with its grant.
    ///
    /// The agent connects to the host once the caller has sent `Item::Start`.
    pub async fn open_session(
        &self,
        mode: SessionMode,
        destination: SessionDestination,
        scope: &QueueScope,
    ) -> Result<(Link, GrantedSession)> {
        let key = SealingKey::ephemeral();
        let public_key = key.public().parse().expect("a new key is well formed");
        let mut request = SessionRequest::new(mode, public_key);
        request.node = destination.node;
        request.host = destination.host;
        request.cluster = destination.cluster;
        request.managed = destination.managed;

        loop {
            let asking = Request::new(RequestKind::Session, &request);
            let granted: GrantedSession = self.call(asking.scope(scope).slow()).await?;

            match dial(self.bus(), &granted, &key).await {
                Ok(link) => return Ok((link, granted)),
                Err(DialError::NoListener | DialError::NoAnswer)
                    if granted.has_other_agents && request.avoid.len() + 1 < MAX_AGENTS_TRIED =>
                {
                    request.avoid.push(granted.listener);
                }
                Err(error) => return Err(explain(error, &granted.session.site)),
            }
        }
    }
}

fn explain(error: DialError, site: &SiteName) -> Error {
    let failure = match error {
        DialError::Refused(failure) => return Error::SessionRefused(failure),
        DialError::Key(error) => return error.into(),
        DialError::Bus(error) => return error.into(),
        DialError::NotPermitted => Failure::new(
            Code::SESSION_UNAVAILABLE,
            "your credentials lack the NATS permissions for sessions, as those from the first \
             release do",
            "issue new ones with `muster enroll --operator NAME`; on your own NATS server, grant \
             what `muster init --existing-nats` prints",
        ),
        DialError::NoListener => Failure::new(
            Code::SESSION_UNAVAILABLE,
            format!("NATS has no route to the agent of site {site}"),
            "if the deployment is from the first release, run `muster init` in it again and \
             restart nats-server; otherwise the agent has just gone offline, so check `muster sites`",
        ),
        _ => Failure::new(
            Code::AGENT_OFFLINE,
            format!("the agent of site {site} did not answer"),
            "try again, since its link may only just have come back; if that fails too, check \
             the site with `muster sites`",
        ),
    };
    Error::Refused(failure.into())
}
