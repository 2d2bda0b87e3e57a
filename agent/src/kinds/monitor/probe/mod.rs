//! The site's probe of one machine: its name in DNS, its kubelet, and its assisted service.

mod assisted;
mod dns;
mod kubelet;

use std::net::IpAddr;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use muster_bus::SealingKey;
use muster_messages::call::{AttemptStatus, CallBody, Report};
use muster_messages::check::Check;
use muster_messages::cluster_op::ClusterOp;
use muster_messages::failure::{Code, Failure};
use muster_messages::sealed::Secret;
use muster_messages::stage::Milestone;
use muster_messages::task::Task;
use muster_messages::watch::{ProbeFindings, Probed};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::assisted::assisted_token;
use self::assisted::{Digest, ReadError, Snapshot};
use crate::roles::site::Site;
use crate::runtime::pull::Ack;
use crate::runtime::{ClusterClient, CoordinatorClient, Redactor};

/// The pause between two rounds of probing.
const ROUND_INTERVAL: Duration = Duration::from_secs(2);

/// How long a round waits for the reverse DNS lookup, which goes on in the background.
const DNS_WAIT: Duration = Duration::from_millis(50);

/// The shortest time between two requests for the assisted service's token.
const TOKEN_INTERVAL: Duration = Duration::from_secs(30);

/// How many names of a machine are kept.
const MAX_NAMES: usize = 8;

/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;

/// Probes a machine until its task ends. If the agent shuts down first, another one takes over.
pub(crate) async fn probe(site: &Site, task: &Task, address: IpAddr) -> Ack {
    let probing = Box::pin(run(site, task, address));
    match site.agent.draining.run_until_cancelled(probing).await {
        Some(()) => Ack::Done,
        None => Ack::Redeliver(Duration::ZERO),
    }
}

async fn run(site: &Site, task: &Task, address: IpAddr) {
    let bus = &site.agent.bus;
    let key = SealingKey::ephemeral();
    let coordinator = CoordinatorClient::for_holder(bus, task, &key);

    let answer = coordinator
        .call(CallBody::Await(AttemptStatus::Working, None))
        .await;
    if answer.standing != AttemptStatus::Working || task.expires <= Timestamp::now() {
        return;
    }

    let mut probe = Probe {
        coordinator: &coordinator,
        cluster: ClusterClient::new(bus, task, &key),
        address,
        reported: answer.clues,
        token_request: None,
        redactor: Redactor::default(),
    };
    if !site.may_connect_to(address) {
        return probe.report_address_refused().await;
    }
    tokio::select! {
        failure = probe.until_failure() => probe.report(Report::Failed(failure)).await,
        _ = coordinator.wait_for_change(AttemptStatus::Working) => {}
    }
}

struct Probe<'a> {
    coordinator: &'a CoordinatorClient,
    cluster: ClusterClient<'a>,
    address: IpAddr,
    /// The findings that the coordinator has stored.
    reported: ProbeFindings,
    token_request: Option<TokenRequest>,
    redactor: Redactor,
}

/// The last request to the cluster agent for the assisted service's token.
struct TokenRequest {
    at: Instant,
    answer: Result<Option<Secret>, Failure>,
}

impl Probe<'_> {
    /// Probes the machine in rounds, and returns only if its installation fails for good.
    async fn until_failure(&mut self) -> Failure {
        let lookup = AbortOnDropHandle::new(tokio::spawn(dns::reverse_name(self.address)))
            .map(|joined| joined.ok()?.ok())
            .shared();

        loop {
            let dns_name = tokio::time::timeout(DNS_WAIT, lookup.clone()).await;
            if let Err(failure) = self.round(dns_name.unwrap_or_default()).await {
                return failure;
            }
            tokio::time::sleep(ROUND_INTERVAL).await;
        }
    }

    /// Probes the machine once, and reports what is new.
    async fn round(&mut self, dns_name: Option<String>) -> Result<(), Failure> {
        let address = self.address;
        let had_kubelet = self.reported.has_kubelet;
        let check_kubelet = async { had_kubelet || kubelet::is_listening(address).await };
        let (has_kubelet, snapshot) = tokio::join!(check_kubelet, self.read_assisted());

        let mut findings = ProbeFindings {
            has_kubelet,
            doubts: Vec::new(),
            ..self.reported.clone()
        };
        let mut digest = Digest::default();
        match snapshot {
            Ok(snapshot) => {
                digest = Digest::of(&snapshot, address, &findings.memory, Timestamp::now());
                findings.is_installing = true;
                findings.memory = digest.memory;
            }
            Err(ReadError::Unauthorized(status)) => {
                findings.doubts.push(self.unauthorized(status.as_u16()));
            }
            Err(ReadError::Down) => {}
        }

        for name in dns_name.into_iter().chain(digest.names) {
            let has_room = findings.names.len() < MAX_NAMES;
            if has_room && name.len() <= MAX_NAME_BYTES && !findings.names.contains(&name) {
                findings.names.push(name);
            }
        }
        self.report_findings(findings, digest.notes).await;

        match digest.failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Reads the assisted service, and fetches its token if it asks for one.
    ///
    /// The token is fetched only after a 401, so that it goes only to something that behaves like
    /// the service.
    async fn read_assisted(&mut self) -> Result<Snapshot, ReadError> {
        let snapshot = assisted::read(self.address, self.token()).await;

        let last_request = self.token_request.as_ref();
        let may_request = last_request.is_none_or(|last| last.at.elapsed() > TOKEN_INTERVAL);
        if matches!(snapshot, Err(ReadError::Unauthorized(_))) && may_request {
            self.request_token().await;
            return assisted::read(self.address, self.token()).await;
        }
        snapshot
    }

    async fn request_token(&mut self) {
        // A probe has no claim, so this tells the coordinator which key to encrypt the answer to.
        self.report(Report::Listen).await;

        let answer = self.cluster.request(ClusterOp::AssistedToken).await;
        let at = Instant::now();
        self.token_request = Some(TokenRequest { at, answer });

        if let Some(token) = self.token() {
            self.redactor.hide(token.expose());
        }
    }

    fn token(&self) -> Option<&Secret> {
        self.token_request.as_ref()?.answer.as_ref().ok()?.as_ref()
    }

    /// Returns the warning for a 401 or a 403, which says what the probe had sent.
    fn unauthorized(&self, status: u16) -> Check {
        let sent = match self.token_request.as_ref().map(|request| &request.answer) {
            Some(Ok(Some(_))) => "the cluster's token".to_owned(),
            Some(Ok(None)) => "a request without a token (the cluster has none)".to_owned(),
            Some(Err(failure)) => format!("a request without a token ({})", failure.message),
            None => "a request without a token".to_owned(),
        };
        Check::warning(
            Code::ASSISTED_UNAUTHORIZED,
            format!("the assisted service is running, but returned HTTP {status} for {sent}"),
            "check the Secret openshift-config/agent-auth-token; the token expires after 48 \
             hours, and must match the one in the machine's image",
        )
    }

    async fn report_address_refused(&mut self) {
        let address = self.address;
        let warning = Check::warning(
            Code::SITE_ADDRESS_REFUSED,
            format!(
                "{address} is not probed because it is outside the site agent's allowed address \
                 ranges"
            ),
            "restart the site agent with an --allow range that includes this address",
        );

        let findings = ProbeFindings {
            doubts: vec![warning],
            ..self.reported.clone()
        };
        self.report_findings(findings, Vec::new()).await;
    }

    /// Reports the findings, unless they are unchanged.
    async fn report_findings(&mut self, findings: ProbeFindings, notes: Vec<Milestone>) {
        if findings == self.reported {
            return;
        }

        let probed = Probed {
            clues: findings.clone(),
            notes,
        };
        self.report(Report::Probed(Box::new(probed))).await;
        self.reported = findings;
    }

    async fn report(&self, report: Report) {
        let body = CallBody::Report(self.redactor.report(report));
        self.coordinator.call(body).await;
    }
}
