//! Fetches a ticket at the last moment, and runs the join command.

use muster_messages::call::Intent;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{HostSettings, JoinSettings, Method};
use muster_messages::ticket::{Entrance, Ticket, Want};

use super::plan::Plan;
use super::{Join, keadm, kubeadm};
use crate::host::{Detached, Launch, Marker, Script};
use crate::runtime::Abort;

/// The exit statuses of `timeout`.
const TIMED_OUT: [u32; 2] = [124, 137];

impl Join<'_> {
    pub(super) async fn execute(&mut self, plan: &Plan) -> Result<(), Abort> {
        let Ticket { entrance, token } = self.claim.request(Want::Ticket).await?;
        let token =
            token.ok_or_else(|| try_again("found that a Node had taken the name meanwhile"))?;
        self.claim.redactor.hide(token.expose());
        let join = joining(
            plan,
            &entrance,
            &self.order.host.settings,
            &self.order.settings,
            token.expose(),
        );
        let leftovers = plan
            .facts
            .unfinished_attempt()
            .filter(|_| plan.intent == Intent::Retry);
        let clearing =
            leftovers.map(|earlier| clearing(plan, &self.order.settings, earlier.method).text());

        let preface = if clearing.is_some() {
            "clearing an earlier attempt, then "
        } else {
            ""
        };
        self.claim
            .step(Step::Join, format!("{preface}running {} join", plan.method))
            .await?;
        let launch = Launch {
            marker: Marker {
                cluster_uid: self.claim.task.cluster_uid.clone(),
                attempt: self.claim.marker_id(),
                method: plan.method,
            }
            .to_string(),
            replaces: &plan.facts.marker,
            commands: format!(
                "(\n:\n{}\n) || exit\n{}",
                clearing.unwrap_or_default(),
                join.text()
            ),
        };
        match self.host.run_detached(&launch).await {
            Ok(Detached::Exited { status: 0, .. }) => Ok(()),
            Ok(Detached::Exited { status, output }) => Err(self
                .with_journal(failed(plan.method, status, output))
                .await
                .into()),
            Ok(Detached::Preempted) => Err(try_again("found another task at work on the host")),
            Ok(Detached::NoResult) => Err(try_again("found the join cut short, as by a reboot")),
            Err(failure) if failure.code.area() == "ssh" => {
                Err(self.verify_out_of_touch(failure).await)
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

pub(super) fn joining(
    plan: &Plan,
    entrance: &Entrance,
    host: &HostSettings,
    settings: &JoinSettings,
    token: &str,
) -> Script {
    match entrance {
        Entrance::Kubeadm(entrance) => kubeadm::join(plan, entrance, host, settings, token),
        Entrance::Keadm(entrance) => keadm::join(plan, entrance, host, settings, token),
    }
}

pub(super) fn clearing(plan: &Plan, settings: &JoinSettings, method: Method) -> Script {
    match method {
        Method::Kubeadm => kubeadm::reset(&plan.facts, settings),
        Method::Keadm => keadm::clear(&[]),
    }
}

/// The plan no longer fits the facts. A new attempt reads them afresh.
pub(super) fn try_again(what_happened: &str) -> Abort {
    Abort::Retry(what_happened.to_owned())
}

fn failed(method: Method, status: u32, output: Vec<String>) -> Failure {
    let is_error =
        |line: &&String| line.to_lowercase().starts_with("error") || line.contains("[ERROR");
    let message = match output
        .iter()
        .rfind(|line| line.contains("[ERROR"))
        .or_else(|| output.iter().rfind(is_error))
    {
        _ if TIMED_OUT.contains(&status) => {
            format!("{method} join was killed, or still ran after 15 minutes")
        }
        Some(cause) => format!("{method} join failed: {}", cause.trim()),
        None => format!("{method} join failed with exit status {status}"),
    };
    let lacks_image = ["pull image", "sandbox image"]
        .iter()
        .any(|words| message.to_lowercase().contains(words));
    let mend = if lacks_image {
        "give the host its images with --images-from or --image-repository,"
    } else {
        "mend the cause"
    };
    let failure = Failure::new(
        Code::JOIN_FAILED,
        message,
        format!("{mend} and run the job again; it clears this attempt first"),
    );
    failure.with_evidence(output.into_iter().map(|line| format!("{method}: {line}")))
}
