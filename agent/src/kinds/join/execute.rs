//! Fetches a token at the last moment, and runs the join command.

use muster_messages::call::Intent;
use muster_messages::cluster_op::{ClusterOp, Ticket};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;

use super::Join;
use super::plan::Plan;
use crate::host::{Detached, JoinMarker, Launch, Limits, Script};
use crate::methods;
use crate::runtime::{Abort, Outcome};

/// The exit statuses with which `timeout` reports that it ended a command.
const TIMED_OUT: [u32; 2] = [124, 137];

impl Join<'_> {
    /// Runs the join command, and waits for the Node to be Ready.
    pub(super) async fn execute_and_verify(&mut self, plan: &Plan) -> Result<Outcome, Abort> {
        let join = self.join_script(plan).await?;
        let mut commands = join.text();
        let mut message = format!("running {} join", plan.method);
        if let Some(clear) = self.clear_script(plan) {
            commands = format!("{} || exit\n{commands}", clear.subshell());
            message = format!("clearing an earlier attempt, then {message}");
        }
        self.claim.step(Step::Join, message).await?;

        let marker = JoinMarker {
            cluster_uid: self.claim.task.cluster_uid.clone(),
            attempt: self.claim.marker_id(),
            method: plan.method,
        };
        let launch = Launch {
            marker: marker.to_string(),
            replaces: &plan.facts.history.marker,
            commands,
            limits: Limits::default(),
        };
        match self.host.run_detached(&launch).await {
            Ok(Detached::Exited { status: 0, .. }) => self.verify().await,
            Ok(Detached::Exited { status, output }) => {
                let failure = join_failed(plan.method, status, &output);
                Err(self.with_journal(failure).await.into())
            }
            Ok(Detached::Preempted) => Err(retry("found another task at work on the host")),
            Ok(Detached::NoResult) => Err(retry("found the join cut short, as by a reboot")),
            Err(lost) if lost.code.area() == "ssh" => self.verify_without_host(lost).await,
            Err(failure) => Err(failure.into()),
        }
    }

    /// Gets a ticket from the cluster agent, and returns the script that joins with it.
    async fn join_script(&self, plan: &Plan) -> Result<Script, Abort> {
        let ticket: Ticket = self.claim.request(ClusterOp::Ticket).await?;
        let Some(token) = ticket.token else {
            return Err(retry("found that a Node had taken the name meanwhile"));
        };
        self.claim.redactor.hide(token.expose());

        let endpoint = methods::through(&ticket.entrance);
        Ok(endpoint.join(&self.new_node(plan), token.expose()))
    }

    /// Returns the script that clears Muster's earlier attempt, if the plan calls for that.
    fn clear_script(&self, plan: &Plan) -> Option<Script> {
        if plan.intent != Intent::Retry {
            return None;
        }
        let earlier = plan.facts.history.unfinished_join()?;
        Some(methods::of(earlier.method).clear(&plan.facts, &self.order.settings))
    }
}

/// Ends an attempt whose plan does not fit the host any more. The next one reads the host again.
fn retry(reason: &str) -> Abort {
    Abort::Retry(reason.to_owned())
}

/// Explains a join command that exited with an error, from the last lines of its output.
fn join_failed(method: Method, status: u32, output: &[String]) -> Failure {
    let message = if TIMED_OUT.contains(&status) {
        format!("{method} join was killed, or still ran after 15 minutes")
    } else if let Some(cause) = last_error(output) {
        format!("{method} join failed: {}", cause.trim())
    } else {
        format!("{method} join failed with exit status {status}")
    };

    let lacks_image =
        !TIMED_OUT.contains(&status) && last_error(output).is_some_and(is_about_image);
    let fix = if lacks_image {
        "give the host its images with --images-from or --image-repository,"
    } else {
        "fix the cause"
    };

    let fix = format!("{fix} and run the job again; it clears this attempt first");
    let evidence = output.iter().map(|line| format!("{method}: {line}"));
    Failure::new(Code::JOIN_FAILED, message, fix).with_evidence(evidence)
}

/// Returns the line that best names the cause. A failed preflight check says more than the summary
/// that follows it.
fn last_error(output: &[String]) -> Option<&str> {
    let mut lines = output.iter().map(String::as_str);
    let failed_check = lines.clone().rfind(|line| line.contains("[ERROR"));
    failed_check.or_else(|| lines.rfind(|line| line.to_lowercase().starts_with("error")))
}

fn is_about_image(error: &str) -> bool {
    let error = error.to_lowercase();
    error.contains("pull image") || error.contains("sandbox image")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(method: Method, status: u32, output: &str) -> Failure {
        let lines: Vec<_> = output.lines().map(str::to_owned).collect();
        join_failed(method, status, &lines)
    }

    #[test]
    fn a_failed_check_is_preferred_to_the_summary_after_it() {
        let output = "[preflight] Some fatal errors occurred:\n\
                      \t[ERROR Port-10250]: Port 10250 is in use\n\
                      error: error execution phase preflight: preflight checks failed";

        assert_eq!(
            failure(Method::Kubeadm, 1, output).message,
            "kubeadm join failed: [ERROR Port-10250]: Port 10250 is in use"
        );
    }

    #[test]
    fn an_image_that_cannot_be_pulled_gets_its_own_fix() {
        let output = "Error: edge node join failed: pull Images failed: rpc error: code = Unknown \
                      desc = failed to pull and unpack image";

        assert!(
            failure(Method::Keadm, 1, output)
                .fix
                .contains("--images-from")
        );
    }

    #[test]
    fn a_command_that_was_killed_or_silent_is_explained_by_its_status() {
        let message = |status| failure(Method::Keadm, status, "").message;

        assert!(message(124).contains("still ran after 15 minutes"));
        assert!(message(3).ends_with("exit status 3"));
    }
}
