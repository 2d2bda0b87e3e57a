//! The site's end of `muster ssh` and `muster proxy`.
//!
//! | Module | Does |
//! |---|---|
//! | `admission` | Decides whether a grant opens a session |
//! | `shell` | Relays a program that runs as root |
//! | `proxy` | Relays a connection to one port |
//! | `ending` | Decides what the user's end of a session says about its outcome |
//! | `report` | Tells the coordinator how each session has ended, for the audit log |

mod admission;
mod ending;
mod proxy;
mod report;
mod shell;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::Error;
use muster_bus::relay::{Link, Listener, Offer};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::relay::{Item, SessionGrant, SessionMode, SessionReport};
use muster_messages::task::Role;
use muster_messages::value::SiteName;
use tokio::time::Instant;

use self::admission::Admission;
use self::ending::outcome_of;
use self::report::Reporter;
use crate::roles::site::{RemoteAccess, Site};

/// How long a stopping agent waits for a session that may be about to end by itself.
const STOP_GRACE: Duration = Duration::from_millis(500);

/// Starts to take the sessions of one site.
pub(crate) async fn start(site: &Arc<Site>, name: SiteName) -> Result<(), Error> {
    let agent = &site.agent;
    let listener = Listener::start(&agent.bus, &name).await?;
    let role = Role::Site(name);
    agent.listeners.send_modify(|listeners| {
        listeners.insert(role.clone(), listener.id().clone());
    });

    let server = Arc::new(Server {
        site: site.clone(),
        admission: Admission::new(agent.coordinator.clone(), listener.id().clone()),
        reporter: Reporter::new(agent, &role),
        role,
    });
    agent.spawn_until_stopping(server.listen(listener));
    Ok(())
}

/// Serves the sessions of one site.
struct Server {
    site: Arc<Site>,
    role: Role,
    admission: Admission,
    reporter: Reporter,
}

impl Server {
    async fn listen(self: Arc<Self>, mut listener: Listener) {
        let agent = &self.site.agent;
        while let Some(offer) = listener.next().await {
            let mut report = SessionReport::new(offer.address().clone(), Timestamp::now());
            match self.admit(&offer, &mut report) {
                Ok((grant, slot)) => {
                    let server = self.clone();
                    agent.background.spawn(async move {
                        server.serve(offer, grant, report).await;
                        drop(slot);
                    });
                }
                Err(failure) => self.refuse(&offer, failure, report).await,
            }
        }

        // The next heartbeat tells the coordinator, which gives users the fix.
        tracing::debug!("NATS does not permit sessions for {}", self.role);
        agent.listeners.send_modify(|listeners| {
            listeners.remove(&self.role);
        });
    }

    /// Returns the grant of an offer that may become a session. If the grant is authentic, it is
    /// added to `report`.
    fn admit(
        &self,
        offer: &Offer,
        report: &mut SessionReport,
    ) -> Result<(SessionGrant, admission::Slot), Failure> {
        let grant = self.admission.verify(offer.grant(), offer.address())?;
        report.grant = Some(offer.grant().to_vec());

        self.site.check_allowed(RemoteAccess::Ssh)?;
        let slot = self.admission.redeem(&grant, Timestamp::now())?;
        Ok((grant, slot))
    }

    async fn refuse(&self, offer: &Offer, failure: Failure, mut report: SessionReport) {
        offer.refuse(failure.clone()).await;
        report.failure = Some(failure);
        self.reporter.report_refusal(report);
    }

    /// Runs a session to its end, and reports that.
    async fn serve(&self, offer: Offer, grant: SessionGrant, mut report: SessionReport) {
        let agent = &self.site.agent;
        let link = match offer.accept(&agent.sealing_key, &grant.key).await {
            Ok(link) => link,
            Err(error) => {
                let failure = Failure::new(Code::SESSION_GRANT, describe(&error), "connect again");
                return self.refuse(&offer, failure, report).await;
            }
        };

        let started = Instant::now();
        let has_stopped = async {
            agent.stopping.cancelled().await;
            tokio::time::sleep(STOP_GRACE).await;
        };
        let relaying = async {
            report.exit_status = Box::pin(self.relay(&link, &grant)).await?;
            // Only the user knows whether the last of the output could be written.
            outcome_of(link.ended().await)
        };
        let outcome = tokio::select! {
            outcome = relaying => outcome,
            () = has_stopped => Err(agent_is_stopping()),
        };
        let duration = started.elapsed();
        report.failure = outcome.err();
        report.traffic = link.close(report.failure.clone()).await;

        // Only the agent knows its address ranges, so that is a refusal too.
        let code = report.failure.as_ref().map(|failure| &failure.code);
        if code != Some(&Code::SITE_ADDRESS_REFUSED) {
            report.duration = Some(duration);
        }
        self.reporter.report(report);
    }

    /// Relays until either side is done. Returns the program's exit status, if there is one.
    async fn relay(&self, link: &Link, grant: &SessionGrant) -> Result<Option<u32>, Failure> {
        // This first item proves that the sender holds the key in the grant.
        let start = match link.receive().await {
            Ok(Item::Start(start)) => *start,
            Ok(_) => return Err(unsupported()),
            Err(ending) => return outcome_of(ending).map(|()| None),
        };

        let login = self.site.session_login(grant, &start).await?;
        match grant.mode {
            SessionMode::Ssh => shell::relay(link, login, &start).await,
            SessionMode::Proxy => proxy::relay(link, &login).await.map(|()| None),
            _ => Err(unsupported()),
        }
    }
}

fn agent_is_stopping() -> Failure {
    Failure::new(
        Code::SESSION_LOST,
        "the site's agent is stopping",
        "connect again once `muster sites` shows the site online",
    )
}

fn unsupported() -> Failure {
    Failure::new(
        Code::AGENT_VERSION,
        "the site's agent does not support this session",
        "upgrade the agent",
    )
}
