//! The fields that every kind of job has.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::rollout::Rollout;
use crate::check::Waiver;
use crate::document::Fields;
use crate::value::{ClusterName, IdempotencyKey, Managed, Period, SiteName, choice};

/// The timeout of most kinds. It is long enough to wait for a site that is offline overnight.
pub(super) const DEFAULT_TIMEOUT: Period = Period::minutes(24 * 60);

/// The concurrency of the kinds whose targets do not affect each other.
pub(super) const DEFAULT_CONCURRENCY: usize = 50;

choice!(
    /// The version of the job format.
    ApiVersion, "a supported apiVersion" {
        /// The first version.
        V1 = "muster/v1",
    }
);

/// The fields that every kind of job has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Common {
    /// The version of this format.
    pub api_version: ApiVersion,
    /// The cluster's name, as its agents were started with. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    /// The cluster to work on, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace. The default is what the cluster's agents
    /// report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// A repeated submission with this key gives the same job; one with another body is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<IdempotencyKey>,
    /// How long the whole job may take, with any wait for an agent. The default is 24h, and 90m for
    /// a Monitor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// How many targets are worked on at once. The default is 50, and 1 for a Leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZeroU16>,
    /// Waves, limits and times.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,
    /// Runs the checks and gives the plan, but changes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// The codes of checks that may fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<Waiver>,
    /// SSH credentials that the CLI has encrypted, each to its site's key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sealed_credentials: BTreeMap<SiteName, String>,
}

impl Default for Common {
    fn default() -> Self {
        Self {
            api_version: ApiVersion::V1,
            cluster: None,
            managed: None,
            cluster_uid: None,
            idempotency_key: None,
            timeout: None,
            concurrency: None,
            rollout: Rollout::default(),
            dry_run: false,
            waive: Vec::new(),
            sealed_credentials: BTreeMap::new(),
        }
    }
}

impl Common {
    pub(super) fn cluster_name(&self) -> ClusterName {
        self.cluster.clone().unwrap_or_default()
    }

    /// Returns the site of a target that names none, which is named after the cluster.
    pub(super) fn default_site(&self) -> SiteName {
        (&self.cluster_name()).into()
    }

    /// Returns whether `cluster_uid` is not valid as part of a key in the store.
    pub(super) fn has_malformed_cluster_uid(&self) -> bool {
        let Some(uid) = &self.cluster_uid else {
            return false;
        };
        let has_only_key_characters = uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        !has_only_key_characters || !(1..=64).contains(&uid.len())
    }

    pub(super) fn read_from(fields: &mut Fields<'_>) -> Self {
        Self {
            api_version: fields.required("apiVersion").unwrap_or(ApiVersion::V1),
            cluster: fields.optional("cluster"),
            managed: Managed::read(fields),
            cluster_uid: fields.optional("clusterUid"),
            idempotency_key: fields.optional("idempotencyKey"),
            timeout: fields.optional("timeout"),
            concurrency: fields.optional("concurrency"),
            rollout: fields.or_default("rollout"),
            dry_run: fields.or_default("dryRun"),
            waive: fields.or_default("waive"),
            sealed_credentials: fields.or_default("sealedCredentials"),
        }
    }
}
