//! Muster's coordinator: it admits jobs, decides what runs next and records what happened.
//!
//! Every decision is a pure function in `decide`. The other modules read the store, apply a
//! decision by compare-and-set, and publish what follows from it. All state is in JetStream, so any
//! number of coordinators may run at once, and any of them may crash.
//!
//! # What is where
//!
//! Each module uses only those below it. The first three are independent of each other.
//!
//! | Module | Does |
//! |---|---|
//! | `api` | Serves users' requests. Rights are checked in `api/access/`, and a job is admitted in `api/submit.rs` |
//! | `calls` | Answers agents' calls about their tasks: claims, renewals and reports |
//! | `reconcile` | Runs one loop for each job, which queues tasks and publishes events |
//! | `backup` | Copies the store to a file, and back |
//! | `kinds` | The few things that one kind of job does in the store |
//! | `site_stats` | Has sites measure the nodes that no other agent can read |
//! | `samples` | Receives agents' samples, for the metrics page |
//! | `sites` | Keeps the stored list of sites up to date, and counts their nodes |
//! | `fleet` | Puts host records, assignments and Nodes side by side |
//! | `cordons` | Returns the nodes to service that no agent is working on |
//! | `node_leases` | Keeps two jobs from working on one node at once |
//! | `agents` | Tracks which agents are online, and queries cluster agents |
//! | `audit` | Writes and reads the audit log |
//! | `store` | Reads and writes jobs, tasks, host records and transfers |
//! | `metrics` | The Prometheus counters and gauges |
//! | `decide` | The decisions. Waves are scheduled in `decide/waves.rs` |
//!
//! This file creates the parts, and gives each the handles that it needs.

mod agents;
mod api;
mod audit;
mod backup;
mod calls;
mod compat;
mod cordons;
mod decide;
mod error;
mod fleet;
mod kinds;
mod lifetime;
mod metrics;
mod node_leases;
mod offload;
mod reconcile;
mod samples;
mod site_stats;
mod sites;
mod store;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::{Bus, During, Error, Signer, Storage};
use muster_messages::api::sites::EnrolledSites;
use muster_messages::api::{ApiError, JobInfo};
use muster_messages::failure::Failure;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, NodeName, Period};
use muster_metrics::Page;

use crate::agents::{ClusterQueries, CsrRenewals, HeartbeatListener, Presence};
use crate::api::{ApiContext, Footprints, RefusalLimit, Throttle};
use crate::audit::AuditLog;
pub use crate::backup::{BackupError, Restored, Saved, StoreKind, backup, backup_source, restore};
use crate::calls::CallHandler;
use crate::cordons::Cordons;
use crate::fleet::Fleet;
use crate::kinds::{CommandOutputs, CommandSealer, Kinds, ManifestSealer};
use crate::lifetime::Lifetime;
use crate::metrics::gauges::{self, JobGauges};
use crate::node_leases::NodeLeases;
use crate::reconcile::{Pruner, Reconcilers};
use crate::site_stats::SiteStats;
use crate::sites::{CensusTaker, Sites, Tracker};
use crate::store::{
    Assignments, HostRecords, JobStore, Kv, LeaseRecords, MoveRecords, NewJobs, PermitRecords,
    Pins, Refusals, Replacements, RoleKeys, SiteRecords, StoreMonitor, Transfers,
};

/// How long a stopping coordinator tries to store the heartbeats that it has last heard.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// A running coordinator.
pub struct Coordinator {
    bus: Bus,
    jobs: JobStore,
    hosts: HostRecords,
    fleet: Fleet,
    sites: Sites,
    presence: Presence,
    cordons: Cordons,
    audit: AuditLog,
    store_monitor: StoreMonitor,
    lifetime: Lifetime,
}

impl Coordinator {
    /// Creates the streams, resumes the jobs that have not ended, and starts to answer requests.
    pub async fn start(bus: Bus, signer: Signer, storage: Storage) -> Result<Self, Error> {
        let (kv, (), (), ()) = futures::try_join!(
            Kv::open(&bus, storage),
            bus.ensure_task_stream(storage),
            bus.ensure_event_stream(storage),
            bus.ensure_transfer_stream(storage)
        )?;
        let (jobs, new_jobs) = JobStore::new(kv.clone());
        let hosts = HostRecords::new(kv.clone());
        let fleet = Fleet {
            hosts: hosts.clone(),
            assignments: Assignments::new(kv.clone()),
            queries: ClusterQueries::new(bus.clone(), signer.clone()),
        };
        let presence = Presence::new();
        let sites = Sites {
            records: SiteRecords::new(kv.clone()),
            presence: presence.clone(),
        };
        let cordons = Cordons {
            permits: PermitRecords::new(kv.clone()),
            jobs: jobs.clone(),
            presence: presence.clone(),
            queries: fleet.queries.clone(),
        };
        let lifetime = Lifetime::default();
        let coordinator = Self {
            audit: AuditLog::new(bus.clone(), storage, lifetime.clone()),
            store_monitor: StoreMonitor::new(bus.clone(), jobs.clone()),
            bus,
            jobs,
            hosts,
            fleet,
            sites,
            presence,
            cordons,
            lifetime,
        };
        let kinds = coordinator.kinds(&kv, &signer);

        futures::join!(coordinator.monitor_store(), coordinator.track_sites(&kv));
        coordinator.listen_for_heartbeats(&kv).await?;
        coordinator
            .reconcile_jobs(new_jobs, &signer, &kinds)
            .await?;
        coordinator.serve_agents(&kv, &signer, &kinds).await?;
        coordinator.serve_users(&kv, &signer, &kinds).await?;
        coordinator.start_pruning(storage, kinds.leases);
        coordinator.start_lifting_cordons();
        coordinator.start_keeping_uploads();
        Ok(coordinator)
    }

    /// Starts to listen for samples, and returns a function that writes the fleet's gauges to a
    /// metrics page.
    pub async fn gauges(&self) -> Result<impl Fn(&mut Page) + use<>, Error> {
        let samples = samples::listen(&self.bus, &self.fleet, &self.lifetime).await?;
        let bus = self.bus.clone();
        let jobs = self.jobs.clone();
        let presence = self.presence.clone();
        let sites = self.sites.clone();

        Ok(move |page: &mut Page| {
            // Without NATS, every agent would look offline and every job stalled.
            if !bus.is_connected() {
                return;
            }
            gauges::write_credentials(page, &sites.agents());
            let sites = sites.all();
            let mut roles = presence.cluster_health();
            roles.append(&mut metrics::sites::roles(&sites));
            gauges::write_roles(page, &roles);
            metrics::sites::write(page, &sites);

            let mut job_gauges = JobGauges::default();
            for view in jobs.running() {
                job_gauges.add(&view.record(), &view.tasks(), Timestamp::now());
            }
            job_gauges.write(page);
            samples.write(page);
        })
    }

    /// Returns a function that says whether NATS is connected and the store can be used.
    pub fn readiness(&self) -> impl Fn() -> bool + use<> {
        let bus = self.bus.clone();
        let monitor = self.store_monitor.clone();
        move || bus.is_connected() && monitor.is_available()
    }

    /// Waits until NATS has lost the store, or has an earlier copy of it.
    ///
    /// What this coordinator has in memory is then wrong. Stop it, and start another.
    pub async fn store_replaced(&self) {
        self.store_monitor.replaced().await;
    }

    /// Opens the audit log now, and not when it is first needed.
    ///
    /// `retention` is how long entries are kept, and [`Duration::MAX`] stands for forever. If it is
    /// `None`, it stays as it is, or is 365 days in a new log. Without the log, the coordinator
    /// still serves every user who is not verified.
    pub async fn open_audit_log(&self, retention: Option<Duration>) -> Result<(), Failure> {
        self.audit.configure(retention).await
    }

    /// Stores the sites that a deployment has enrolled, as the request `register` does.
    pub async fn register_sites(&self, sites: &EnrolledSites) -> Result<(), ApiError> {
        self.sites.register(sites).await.map(drop)
    }

    /// Returns the jobs that have not ended.
    pub fn unfinished_jobs(&self) -> Vec<JobInfo> {
        let views = self.jobs.running();
        views.iter().map(|view| view.summary()).collect()
    }

    /// Returns the jobs that may have left a node cordoned, with no agent at work on it.
    pub async fn jobs_with_nodes_out_of_service(&self) -> Result<Vec<JobInfo>, Failure> {
        Ok(self.cordons.jobs_to_review().await?)
    }

    /// Has the agent of `cluster` in `scope` uncordon those nodes, and returns the ones that can't be
    /// uncordoned yet.
    ///
    /// A coordinator does this by itself while a cluster's agent is online. An embedded command
    /// calls it because it does not stay that long.
    pub async fn return_nodes_to_service(
        &self,
        scope: QueueScope,
        cluster: ClusterName,
    ) -> Result<Vec<NodeName>, Failure> {
        Ok(self.cordons.pass(Some(&(scope, cluster))).await?)
    }

    /// Answers the requests in progress, and then stops. All state is already in the store.
    pub async fn stop(self) {
        self.lifetime.stop().await;
        let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.sites.store_heartbeats()).await;
        self.bus.flush().await;
    }
}

/// The steps of [`Coordinator::start`].
impl Coordinator {
    fn kinds(&self, kv: &Kv, signer: &Signer) -> Kinds {
        Kinds {
            jobs: self.jobs.clone(),
            hosts: self.hosts.clone(),
            fleet: self.fleet.clone(),
            pins: Pins::new(kv.clone()),
            moves: MoveRecords::new(kv.clone()),
            replacements: Replacements::new(kv.clone()),
            leases: NodeLeases {
                records: LeaseRecords::new(kv.clone()),
                jobs: self.jobs.clone(),
                presence: self.presence.clone(),
            },
            queries: self.fleet.queries.clone(),
            commands: CommandSealer::new(signer),
            outputs: CommandOutputs::new(signer, Transfers::new(self.bus.clone())),
            sealer: ManifestSealer {
                presence: self.presence.clone(),
                transfers: Transfers::new(self.bus.clone()),
            },
        }
    }

    async fn monitor_store(&self) {
        let monitor = self.store_monitor.clone();
        monitor.prepare().await;

        let name = "the monitoring of the store".to_owned();
        self.lifetime.supervise(name, move || monitor.clone().run());
    }

    async fn track_sites(&self, kv: &Kv) {
        let mut tracker = Tracker::new(
            self.sites.clone(),
            self.jobs.clone(),
            self.fleet.clone(),
            RoleKeys::new(kv.clone()),
        );
        tracker.load().await;

        let name = "the tracking of sites".to_owned();
        self.lifetime.supervise(name, move || tracker.clone().run());
    }

    async fn listen_for_heartbeats(&self, kv: &Kv) -> Result<(), Error> {
        let listener = HeartbeatListener {
            bus: self.bus.clone(),
            presence: self.presence.clone(),
            jobs: self.jobs.clone(),
            role_keys: RoleKeys::new(kv.clone()),
            lifetime: self.lifetime.clone(),
        };
        listener.listen().await
    }

    async fn reconcile_jobs(
        &self,
        new_jobs: NewJobs,
        signer: &Signer,
        kinds: &Kinds,
    ) -> Result<(), Error> {
        let reconcilers = Reconcilers {
            bus: self.bus.clone(),
            signer: signer.clone(),
            jobs: self.jobs.clone(),
            sites: self.sites.records.clone(),
            presence: self.presence.clone(),
            kinds: kinds.clone(),
            leases: kinds.leases.clone(),
            cordons: self.cordons.clone(),
            audit: self.audit.clone(),
        };
        reconcilers.start(new_jobs, &self.lifetime);

        let loaded = self.jobs.follow(&self.lifetime).await;
        loaded.during("load the jobs")
    }

    async fn serve_agents(&self, kv: &Kv, signer: &Signer, kinds: &Kinds) -> Result<(), Error> {
        let handler = CallHandler {
            signer: signer.clone(),
            jobs: self.jobs.clone(),
            hosts: self.hosts.clone(),
            pins: kinds.pins.clone(),
            transfers: Transfers::new(self.bus.clone()),
            presence: self.presence.clone(),
            leases: kinds.leases.clone(),
            permits: self.cordons.permits.clone(),
            sites: self.sites.records.clone(),
            kinds: kinds.clone(),
            lifetime: self.lifetime.clone(),
        };
        let refusals = Refusals::new(kv.clone());
        let site_stats = self.start_site_stats(kv, signer);
        let audit = self.audit.clone();
        calls::serve(
            &self.bus,
            handler,
            refusals,
            site_stats,
            audit,
            &self.lifetime,
        )
        .await?;

        let renewals = CsrRenewals {
            bus: self.bus.clone(),
            signer: signer.clone(),
            hosts: self.hosts.clone(),
        };
        renewals.serve(&self.lifetime).await
    }

    fn start_site_stats(&self, kv: &Kv, signer: &Signer) -> Arc<SiteStats> {
        let stats = Arc::new(SiteStats::new(
            signer.clone(),
            self.fleet.clone(),
            Pins::new(kv.clone()),
            self.presence.clone(),
            self.lifetime.clone(),
        ));

        let shared = stats.clone();
        let report = move || site_stats::report_forever(shared.clone());
        self.lifetime.supervise("sites' stats".to_owned(), report);
        stats
    }

    async fn serve_users(&self, kv: &Kv, signer: &Signer, kinds: &Kinds) -> Result<(), Error> {
        let context = ApiContext {
            bus: self.bus.clone(),
            signer: signer.clone(),
            kv: kv.clone(),
            store_monitor: self.store_monitor.clone(),
            jobs: self.jobs.clone(),
            hosts: self.hosts.clone(),
            sites: self.sites.clone(),
            census: CensusTaker::new(self.fleet.clone(), self.presence.clone()),
            role_keys: RoleKeys::new(kv.clone()),
            refusals: Refusals::new(kv.clone()),
            transfers: Transfers::new(self.bus.clone()),
            sealer: kinds.sealer.clone(),
            presence: self.presence.clone(),
            queries: kinds.queries.clone(),
            kinds: kinds.clone(),
            audit: self.audit.clone(),
            refusal_limit: RefusalLimit::default(),
            footprints: Footprints::default(),
            throttle: Throttle::new(),
            lifetime: self.lifetime.clone(),
        };
        api::serve(context).await
    }

    fn start_lifting_cordons(&self) {
        let cordons = self.cordons.clone();
        let name = "the lifting of cordons".to_owned();
        self.lifetime.supervise(name, move || cordons.clone().run());
    }

    fn start_keeping_uploads(&self) {
        let bus = self.bus.clone();
        let jobs = self.jobs.clone();
        let keep = move || reconcile::keep_uploads(bus.clone(), jobs.clone());
        self.lifetime
            .supervise("the keeping of uploads".to_owned(), keep);
    }

    fn start_pruning(&self, storage: Storage, leases: NodeLeases) {
        let pruner = Pruner {
            bus: self.bus.clone(),
            jobs: self.jobs.clone(),
            leases,
            retention: storage.keep_jobs.unwrap_or(Period::MAX.duration()),
        };
        self.lifetime
            .supervise("pruning".to_owned(), move || pruner.clone().run());
    }
}
