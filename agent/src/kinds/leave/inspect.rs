//! Reads the Node and its host, and checks that they belong together.

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::{Drain, NodeDetail, Survey, Want};

use super::judge::{self, Identity};
use super::reset::Reset;
use super::{Found, Leave, drain};
use crate::roles::site::Site;
use crate::runtime::Abort;

impl Leave<'_> {
    pub(super) async fn inspect(&mut self, site: Option<&Site>) -> Result<Option<Reset>, Abort> {
        if let Some(objection) = self.claim.objections.first() {
            return Err(objection.clone().into());
        }
        self.node = self.claim.request(Want::Leaver).await?;
        let (name, record) = (&self.order.member.name, self.claim.record.as_ref());
        let reset = match site {
            Some(site) => self.inspect_host(site).await?,
            None => None,
        };
        let may_have_left = self.claim.task.attempt.number > 1 || self.found == Found::Reset;
        if self.node.is_none() && record.is_none() && reset.is_none() && !may_have_left {
            let fix = format!(
                "check the name and the cluster; to reset a host whose Node is gone, write {name}=HOST"
            );
            return Err(Failure::new(
                Code::NODE_NOT_FOUND,
                format!("there is no Node or host record named {name}"),
                fix,
            )
            .into());
        }
        let checks = match &self.node {
            Some(node) => self.checks(node).await?,
            None => Vec::new(),
        };
        self.claim
            .report_checks(Some(name.clone()), checks)
            .await
            .map(|()| reset)
    }

    async fn inspect_host(&mut self, site: &Site) -> Result<Option<Reset>, Abort> {
        let (member, record) = (&self.order.member, self.claim.record.as_ref());
        let reported = self.node.as_ref().and_then(|node| node.address.as_ref());
        let Some(host) = member.host(record.map(|record| &record.route), reported) else {
            return if self.node.is_some() {
                Err(no_address(&member.name).into())
            } else {
                Ok(None)
            };
        };
        self.claim
            .step(Step::Connect, format!("connecting to {}", host.address))
            .await?;
        let connected = site
            .connect(self.claim, &host, self.order.settings.accept_new_host_keys)
            .await;
        let facts = self
            .host
            .insert(connected.map_err(or_call_it_dead)?)
            .settled_facts(self.claim, &[], "", None)
            .await?;
        let entrance = match &facts.membership {
            Some(membership) => {
                self.claim
                    .request::<Survey>(Want::Survey(Some(membership.method)))
                    .await?
                    .entrance
            }
            None => None,
        };
        let ids = [
            self.node.as_ref().map(|node| &node.state.machine_id),
            record.map(|record| &record.machine.machine_id),
        ];
        let machine_id = ids
            .into_iter()
            .flatten()
            .find(|id| !id.is_empty())
            .map(String::as_str);
        let methods = judge::to_reset(
            &facts,
            &Identity {
                name: &member.name,
                machine_id,
                entrance: entrance.as_ref(),
            },
        )?;
        self.found = match &facts.membership {
            Some(_) => Found::Member,
            None if facts.marker.starts_with(super::reset::MARKER) => Found::Reset,
            None => Found::Outsider,
        };
        self.plan_reset(methods, facts).await
    }

    async fn checks(&self, node: &NodeDetail) -> Result<Vec<Check>, Failure> {
        let mut checks = Vec::new();
        if self.order.settings.unreachable && node.state.not_ready.is_none() {
            let fix = "leave out --unreachable; if the host has only just died, wait a minute for the Node to show it";
            checks.push(Check::failed(
                Code::NODE_ALIVE,
                "the Node is Ready, so its host seems to be up",
                fix,
            ));
        }
        if self.found == Found::Outsider && node.state.not_ready.is_none() {
            let message = "the Node is Ready, but this host has no credentials for it: it may be a clone of the node's";
            checks.push(Check::failed(
                Code::NODE_ALIVE,
                message,
                "check the address; if the host has only just been reset, wait a minute",
            ));
        }
        if !node.at_risk.is_empty() {
            let message = format!(
                "these pods have no controller, or lose an emptyDir: {}",
                drain::some_of(&node.at_risk)
            );
            checks.push(Check::warning(
                Code::DRAIN_DATA_LOSS,
                message,
                "`muster leave --dry-run` shows this beforehand, in time to save what they hold",
            ));
        }
        if self.claim.task.dry_run {
            let Drain { refused, .. } = self
                .claim
                .request(Want::Drain(node.state.uid.clone()))
                .await?;
            checks.push(match refused.first() {
                Some(first) => Check::failed(
                    Code::DRAIN_BLOCKED,
                    format!("an eviction would be refused: {first}"),
                    drain::MAKE_ROOM,
                ),
                None => Check::passed(
                    Code::DRAIN_BLOCKED,
                    "no disruption budget refuses any one eviction",
                ),
            });
        }
        Ok(checks)
    }
}

fn no_address(name: &str) -> Failure {
    let message = "the Node reports no address, and has no host record";
    Failure::new(
        Code::SSH_UNREACHABLE,
        message,
        format!("write it as {name}=HOST; for a dead host, add --unreachable"),
    )
}

fn or_call_it_dead(mut stop: Abort) -> Abort {
    if let Abort::Failed(failure) = &mut stop
        && [Code::SSH_UNREACHABLE, Code::SSH_HOST_KEY_MISMATCH].contains(&failure.code)
    {
        failure.fix += "; if the node's machine is gone, add --unreachable";
    }
    stop
}
