//! The `AgentRenew` job: gives agents new credentials and SSH keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem};
use crate::job::agent_job::{AgentChange, AgentJob, AgentTarget};
use crate::job::common::Common;
use crate::transfer::PartId;
use crate::value::TransferId;

pub(super) const EXAMPLE: &str = "renewals: t01\nagents: [{site: default}]";

/// Gives agents new credentials. An agent keeps its old ones unless the new ones work.
pub type AgentRenew = AgentJob<AgentRenewSettings>;

/// Where the new credentials are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentRenewSettings {
    /// The ID under which `muster agents renew` has uploaded the encrypted credentials. A dry run
    /// needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewals: Option<TransferId>,
}

impl AgentRenewSettings {
    /// Returns the part that holds the encrypted [`Renewal`](crate::self_update::Renewal) of `agent`.
    pub fn part_for(&self, agent: &AgentTarget) -> Option<PartId> {
        let renewals = self.renewals.as_ref()?;
        Some(PartId {
            transfer: TransferId::of(format_args!("{renewals}/{agent}")),
            part: 0,
        })
    }
}

/// Where one agent's new credentials are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RenewalOrder {
    /// The upload whose only part has them. A dry run may have none.
    pub transfer: Option<TransferId>,
}

impl AgentChange for AgentRenewSettings {
    type Order = RenewalOrder;

    fn order(&self, agent: &AgentTarget) -> RenewalOrder {
        RenewalOrder {
            transfer: self.part_for(agent).map(|id| id.transfer),
        }
    }

    fn uploads(&self, agent: &AgentTarget) -> Vec<(TransferId, u64)> {
        Vec::from_iter(self.part_for(agent).map(|id| (id.transfer, 1)))
    }

    fn problems(&self, common: &Common) -> Vec<Problem> {
        if self.renewals.is_some() || common.dry_run {
            return Vec::new();
        }
        let fix = "only the root key can issue credentials; run `muster agents renew`";
        vec![Problem::new("renewals", fix)]
    }
}

pub(super) fn read(
    file: &Field<'_>,
    fields: &mut Fields<'_>,
    common: Common,
) -> Option<AgentRenew> {
    let settings = AgentRenewSettings {
        renewals: fields.optional("renewals"),
    };
    AgentRenew::read_with(file, fields, common, Some(settings))
}
