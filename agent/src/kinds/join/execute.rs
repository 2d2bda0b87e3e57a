//! Fetches a token at the last moment, and runs the join command.

use muster_messages::call::Intent;
use muster_messages::cluster_op::{ClusterOp, Ticket};
use muster_messages::event::Step;

use super::Join;
use super::cause::{self, CRASH_LOOP_STATUS};
use super::plan::Plan;
use crate::host::{CRASH_LOOP_SCRIPT, Detached, JoinMarker, Launch, Limits, Script};
use crate::methods;
use crate::runtime::{Abort, Outcome};

impl Join<'_> {
    /// Runs the join command, and waits for the Node to be Ready.
    pub(super) async fn execute_and_verify(&mut self, plan: &Plan) -> Result<Outcome, Abort> {
        let join = self.join_script(plan).await?;
        let mut commands = self.supervised(plan, &join).text();
        let mut message = format!("running {} join", plan.method);
        if let Some(clear) = self.clear_script(plan) {
            commands = format!("{} || exit\n{commands}", clear.subshell());
            message = format!("cleaning up an earlier attempt, then {message}");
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
            Ok(Detached::Exited { status: 0, .. }) => {
                self.warn_if_unreachable(plan).await?;
                self.verify(plan.method).await
            }
            Ok(Detached::Exited { status, output }) => {
                let journal = self.host.journal(plan.method.service()).await;
                Err(cause::join_failed(plan.method, status, &output, journal).into())
            }
            Ok(Detached::Preempted) => Err(retry("found another task running on the host")),
            Ok(Detached::NoResult) => Err(retry(
                "found that the join was interrupted, for example by a reboot",
            )),
            Err(lost) if lost.code.area() == "ssh" => self.verify_without_host(lost).await,
            Err(failure) => Err(failure.into()),
        }
    }

    /// Wraps a method's join in what every join needs around it.
    fn supervised(&self, plan: &Plan, join: &Script) -> Script {
        let method = methods::of(plan.method);
        let network = &plan.facts.network;

        let addresses = methods::through(&plan.endpoint).addresses();
        let direct_hosts: Vec<_> = addresses
            .iter()
            .filter(|used| network.has_reached(&used.address))
            .map(|used| used.address.host.to_string())
            .collect();

        let runtime = plan.runtime(&self.order.settings);
        let unit = runtime.map(|runtime| runtime.kind.unit());
        let disabled_unit = unit.filter(|unit| plan.facts.service(unit).is_disabled());
        let kept_files: Vec<_> = plan.facts.files_to_keep(plan.method).collect();

        Script::new("join", CRASH_LOOP_SCRIPT)
            .followed_by(include_str!("supervise.sh"))
            .with("join", &join.text())
            .with("service", plan.method.service())
            .with("config", method.service_config_path())
            .with("crash_status", &CRASH_LOOP_STATUS.to_string())
            .with("direct_hosts", &direct_hosts.join(","))
            .with("runtime_units", disabled_unit.unwrap_or_default())
            .with("kept_files", &kept_files.join(" "))
    }

    /// Gets a ticket from the cluster agent, and returns the script that joins with it.
    async fn join_script(&self, plan: &Plan) -> Result<Script, Abort> {
        let ticket: Ticket = self.claim.request(ClusterOp::Ticket).await?;
        let Some(token) = ticket.token else {
            return Err(retry(
                "found that another Node took the name during the join",
            ));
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
