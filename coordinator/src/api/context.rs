//! The handles that the API's handlers work with.

use muster_bus::{Bus, Signer};

use super::footprints::Footprints;
use super::throttle::{RefusalLimit, Throttle};
use crate::agents::{ClusterQueries, Presence};
use crate::audit::AuditLog;
use crate::kinds::{Kinds, ManifestSealer};
use crate::lifetime::Lifetime;
use crate::sites::{CensusTaker, Sites};
use crate::store::{HostRecords, JobStore, Kv, Refusals, RoleKeys, StoreMonitor, Transfers};

/// What the handlers of requests share. It has no behavior of its own.
pub(crate) struct ApiContext {
    pub(crate) bus: Bus,
    pub(crate) signer: Signer,
    pub(crate) kv: Kv,
    pub(crate) store_monitor: StoreMonitor,
    pub(crate) jobs: JobStore,
    pub(crate) hosts: HostRecords,
    pub(crate) sites: Sites,
    pub(crate) census: CensusTaker,
    pub(crate) role_keys: RoleKeys,
    pub(crate) refusals: Refusals,
    pub(crate) transfers: Transfers,
    pub(crate) sealer: ManifestSealer,
    pub(crate) presence: Presence,
    pub(crate) queries: ClusterQueries,
    pub(crate) kinds: Kinds,
    pub(crate) audit: AuditLog,
    pub(crate) refusal_limit: RefusalLimit,
    pub(crate) footprints: Footprints,
    pub(crate) throttle: Throttle,
    pub(crate) lifetime: Lifetime,
}
