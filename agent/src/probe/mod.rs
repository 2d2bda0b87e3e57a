//! Probes a machine from its site until it has joined: its name in DNS, its kubelet and its assisted service.

mod assisted;
mod kubelet;

use std::net::IpAddr;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::FutureExt;
use ipnet::IpNet;
use jiff::Timestamp;
use muster_bus::{Bus, SealingKey};
use muster_messages::call::{Report, Say, Standing};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::stage::Milestone;
use muster_messages::task::Task;
use muster_messages::ticket::{Secret, Want};
use muster_messages::watch::{Clues, Probed};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::assisted::{Digest, Silence};
use crate::ask::Asker;
use crate::host::Redactor;
use crate::line::Line;

const ROUND: Duration = Duration::from_secs(2);
/// The longest pause between tries of what failed and costs somebody else work: DNS, and reading the token.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MOST_NAMES: usize = 8;

/// Each look-up blocks a thread, for long if the name server is down.
static LOOKUPS: Semaphore = Semaphore::const_new(16);

pub(crate) async fn run(bus: &Bus, task: &Task, address: IpAddr, allowed: Option<&[IpNet]>) {
    let key = SealingKey::ephemeral();
    let line = Line {
        bus: bus.clone(),
        role: task.queue.role.clone(),
        attempt: task.attempt.clone(),
        holder: Some(key.public()),
    };
    let answer = line.say(Say::Await(Standing::Working, None)).await;
    if answer.standing != Standing::Working || task.expires <= Timestamp::now() {
        return;
    }
    let asker = Asker {
        bus,
        task,
        key: &key,
    };
    let mut probe = Probe {
        line: &line,
        asker,
        address,
        told: answer.clues,
        token: None,
        token_read: None,
        redactor: Redactor::default(),
    };
    if allowed.is_some_and(|ranges| !ranges.iter().any(|range| range.contains(&address))) {
        let message =
            format!("{address} is not probed, since it is outside the ranges of the site's agent");
        let doubts = vec![Check::warning(
            Code::SITE_ADDRESS_REFUSED,
            message,
            "widen the agent's --allow",
        )];
        return probe
            .tell(
                Clues {
                    doubts,
                    ..probe.told.clone()
                },
                Vec::new(),
            )
            .await;
    }
    tokio::select! {
        () = probe.rounds() => {}
        _ = line.change_from(Standing::Working) => {}
    }
}

struct Probe<'a> {
    line: &'a Line,
    asker: Asker<'a>,
    address: IpAddr,
    /// What the coordinator has stored.
    told: Clues,
    token: Option<Secret>,
    /// When the token was last asked for, and what came of that.
    token_read: Option<(Instant, String)>,
    redactor: Redactor,
}

impl Probe<'_> {
    /// DNS may be slow, so it is asked beside the rounds and holds none up.
    async fn rounds(&mut self) {
        let lookup = AbortOnDropHandle::new(tokio::spawn(reverse_name(self.address)))
            .map(Result::ok)
            .shared();
        loop {
            let name = tokio::time::timeout(Duration::from_millis(50), lookup.clone())
                .await
                .ok()
                .flatten();
            if self.round(name).await.is_break() {
                return;
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn round(&mut self, name: Option<String>) -> ControlFlow<()> {
        let (address, had_kubelet) = (self.address, self.told.has_kubelet);
        let (has_kubelet, reading) = tokio::join!(
            async { had_kubelet || kubelet::answers(address).await },
            self.read_assisted()
        );
        let mut clues = Clues {
            has_kubelet,
            doubts: Vec::new(),
            ..self.told.clone()
        };
        let mut digest = Digest::default();
        match reading {
            Ok(reading) => {
                digest = reading.digest(address, &clues.memory, Timestamp::now());
                (clues.is_installing, clues.memory) = (true, std::mem::take(&mut digest.memory));
            }
            Err(Silence::Unauthorized) => {
                let token = self
                    .token_read
                    .as_ref()
                    .map(|(_, outcome)| outcome.as_str())
                    .unwrap_or_default();
                let fix = "check the Secret openshift-config/agent-auth-token; a token lasts 48 hours, and must be the one in the machine's image";
                clues.doubts.push(Check::warning(
                    Code::ASSISTED_UNAUTHORIZED,
                    format!("the assisted service is up, but answers 401 to {token}"),
                    fix,
                ));
            }
            Err(Silence::Down) => {}
        }
        for name in name.into_iter().chain(digest.names) {
            if clues.names.len() < MOST_NAMES && name.len() <= 253 && !clues.names.contains(&name) {
                clues.names.push(name);
            }
        }
        self.tell(clues, digest.notes).await;
        let Some(failure) = digest.failure else {
            return ControlFlow::Continue(());
        };
        self.report(Report::Failed(failure)).await;
        ControlFlow::Break(())
    }

    /// The token goes only to something that has asked for it as the service does.
    async fn read_assisted(&mut self) -> Result<assisted::Reading, Silence> {
        let reading = assisted::read(self.address, self.token.as_ref()).await;
        let may_ask = self
            .token_read
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() > LONGEST_PAUSE);
        if !matches!(reading, Err(Silence::Unauthorized)) || !may_ask {
            return reading;
        }
        self.report(Report::Listen).await;
        let answer = self.asker.ask::<Option<Secret>>(Want::AssistedToken).await;
        let outcome = match &answer {
            Ok(Some(_)) => "the cluster's token".to_owned(),
            Ok(None) => "no token, and the cluster has none".to_owned(),
            Err(failure) => format!("no token: {}", failure.message),
        };
        (self.token, self.token_read) = (answer.ok().flatten(), Some((Instant::now(), outcome)));
        self.token
            .iter()
            .for_each(|token| self.redactor.hide(token.expose()));
        assisted::read(self.address, self.token.as_ref()).await
    }

    async fn tell(&mut self, clues: Clues, notes: Vec<Milestone>) {
        if clues != self.told {
            self.report(Report::Probed(Box::new(Probed {
                clues: clues.clone(),
                notes,
            })))
            .await;
            self.told = clues;
        }
    }

    async fn report(&self, report: Report) {
        self.line
            .say(Say::Report(self.redactor.report(report)))
            .await;
    }
}

/// Tries until there is one, since a machine may get its record only when it boots.
async fn reverse_name(address: IpAddr) -> String {
    let mut pause = ROUND;
    loop {
        let turn = LOOKUPS.acquire().await;
        let lookup =
            tokio::task::spawn_blocking(move || (dns_lookup::lookup_addr(&address), drop(turn)).0);
        if let Ok(Ok(name)) = lookup.await {
            return name.trim_end_matches('.').to_lowercase();
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
