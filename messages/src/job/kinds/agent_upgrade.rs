//! The `AgentUpgrade` job: replaces the binaries of agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem, Read};
use crate::job::agent_job::{AgentChange, AgentJob, AgentTarget};
use crate::job::common::Common;
use crate::transfer::PART_BYTES;
use crate::value::TransferId;

pub(super) const EXAMPLE: &str =
    "binaries: [{transfer: muster-x86-64, parts: 1, signature: AQ==}]\nagents: [{site: default}]";

/// More than there are architectures that Muster runs on.
const MOST_BINARIES: usize = 8;

/// Replaces the binaries of agents. An agent returns to its old binary unless the new one works.
pub type AgentUpgrade = AgentJob<AgentUpgradeSettings>;

/// The binaries that agents are upgraded to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentUpgradeSettings {
    /// One binary for each architecture.
    #[schemars(length(min = 1))]
    pub binaries: Vec<AgentBinary>,
}

/// A binary that has been uploaded, with the root key's signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentBinary {
    /// The ID of the upload. Each of its parts is 384 KiB of the binary, compressed with gzip.
    pub transfer: TransferId,
    /// How many parts the upload has.
    pub parts: u64,
    /// The content of the file that `muster agents sign` writes.
    pub signature: String,
}

impl AgentBinary {
    /// The size limit for a binary.
    pub const MAX_BYTES: u64 = 512 << 20;

    /// Describes an upload of this many parts.
    pub fn new(transfer: TransferId, parts: u64, signature: String) -> Self {
        Self {
            transfer,
            parts,
            signature,
        }
    }
}

impl Read for AgentBinary {
    fn read(field: Field<'_>) -> Option<Self> {
        let binary = field.record(|fields| {
            let transfer = fields.required("transfer");
            let parts = fields.required("parts");
            let signature = fields.required("signature");
            Some(Self::new(transfer?, parts?, signature?))
        })?;

        if binary.parts > Self::MAX_BYTES.div_ceil(PART_BYTES as u64) {
            return field.refuse("it has too many parts; a binary may have at most 512 MiB");
        }
        Some(binary)
    }
}

impl AgentChange for AgentUpgradeSettings {
    type Order = Self;

    fn order(&self, _agent: &AgentTarget) -> Self {
        self.clone()
    }

    fn uploads(&self, _agent: &AgentTarget) -> Vec<(TransferId, u64)> {
        let upload = |binary: &AgentBinary| (binary.transfer.clone(), binary.parts);
        self.binaries.iter().map(upload).collect()
    }

    fn problems(&self, _common: &Common) -> Vec<Problem> {
        if (1..=MOST_BINARIES).contains(&self.binaries.len()) {
            return Vec::new();
        }
        let fix = format!("list one binary for each architecture, and at most {MOST_BINARIES}");
        vec![Problem::new("binaries", fix)]
    }
}

pub(super) fn read(
    file: &Field<'_>,
    fields: &mut Fields<'_>,
    common: Common,
) -> Option<AgentUpgrade> {
    let binaries = fields.required("binaries");
    let settings = binaries.map(|binaries| AgentUpgradeSettings { binaries });
    AgentUpgrade::read_with(file, fields, common, settings)
}
