//! A service with its cluster and its hosts, and how each fault is made in it.

use std::time::{Duration, Instant};

use muster_bus::{Bus, Endpoint};
use muster_messages::subject;
use rustix::process::Signal;
use serde_json::Value;

use super::fault::{Fault, Parts, Role};
use super::nats_cluster::NatsCluster;
use super::services::Services;
use crate::faults::witness::Witness;
use crate::maintenance::fixtures::OLD_PATCH;
use crate::support::{Cluster, Deployment, Host, Muster, Process, block_on, lab, lab_file, sh};

/// How long the service has to recover from all faults.
pub(super) const RECOVERY_LIMIT: Duration = Duration::from_secs(420);
/// How long each `kubeadm join` is held up, in seconds.
const JOIN_PAUSE: u32 = 3;

pub(super) struct Testbed {
    /// The name of the site, and the start of each host's name.
    pub(super) name: String,
    pub(super) cluster: Cluster,
    pub(super) witnesses: Vec<Witness>,
    /// The command that a user is watching.
    pub(super) cli: Option<Process>,
    layout: Layout,
    pub(super) services: Services,
    endpoint: Endpoint,
}

enum Layout {
    NatsCluster(NatsCluster),
    BehindNat { _agent_machine: Host },
}

impl Testbed {
    /// Starts three NATS servers, two coordinators, a cluster agent, and two agents of one site.
    pub(super) fn with_nats_cluster(name: &str) -> Self {
        let cluster = Cluster::own(name);
        let (nats, mut services) = NatsCluster::start();
        let endpoint = Endpoint {
            servers: nats.urls().iter().map(|url| url.parse().unwrap()).collect(),
            ..Endpoint::default()
        };

        // Each join then has an upload.
        sh(&format!(
            "mkdir {0}; cd {0}; lab image extra.tar example.com/extra:1 $(command -v socat)
             sha256sum extra.tar >SHA256SUMS",
            services.admin.path("images")
        ));
        let ssh = Muster::ssh_flags();
        let site_agent =
            format!("muster agent --role site --site {name} --images-from images {ssh}");
        let kubeconfig = &cluster.kubeconfig;
        let cluster_agent =
            format!("muster agent --role cluster --stats-via off --kubeconfig {kubeconfig}");
        for _ in 0..2 {
            services.add(Role::Coordinator, "muster coordinator --replicas 3");
            services.add(Role::Agent, &site_agent);
        }
        services.add(Role::Agent, &cluster_agent);

        Self::new(name, cluster, Layout::NatsCluster(nats), services, endpoint)
    }

    /// Starts a deployment with credentials, two coordinators, a cluster agent, and a supervised
    /// agent at a site behind NAT.
    pub(super) fn behind_nat(name: &str) -> Self {
        let cluster = Cluster::own(name);
        let deployment = Deployment::start();
        let coordinator = deployment.file("coordinator/coordinator.creds");
        let cluster_agent = deployment.enroll("--cluster prod");
        let site_agent = deployment.enroll(&format!("--site {name} --allow 192.168.1.0/24"));
        let operator = deployment.file("users/operator.creds");
        let endpoint = deployment.endpoint(&coordinator, Some(&subject::inbox(None)));

        lab(&["site", name]);
        let place = format!("{name}:2");
        let machine = Host::with_flags(&format!("{name}-box"), &["--light", "--at", &place]);

        let Deployment { admin, server, .. } = deployment;
        drop(server);
        let mut services = Services::new(admin.with("NATS_CREDS", &operator));
        let mut add = |role, state: &str, creds: &str, command: &str| {
            let command = format!("MUSTER_STATE_DIR=$HOME/{state} NATS_CREDS={creds} {command}");
            services.add(role, &command);
        };
        let kubeconfig = &cluster.kubeconfig;
        let in_cluster = format!("muster agent --stats-via off --kubeconfig {kubeconfig}");
        let at_site = format!(
            "ip netns exec {} muster supervise agent --identity {} --accept-new-host-keys",
            machine.name,
            lab_file("id")
        );
        add(
            Role::Coordinator,
            "first",
            &coordinator,
            "muster coordinator",
        );
        add(
            Role::Coordinator,
            "second",
            &coordinator,
            "muster coordinator",
        );
        add(Role::Agent, "cluster", &cluster_agent, &in_cluster);
        add(Role::Agent, "site", &site_agent, &at_site);
        services.add(
            Role::Server,
            "nats-server --config deployment/nats/nats.conf",
        );

        let layout = Layout::BehindNat {
            _agent_machine: machine,
        };
        Self::new(name, cluster, layout, services, endpoint)
    }

    fn new(
        name: &str,
        cluster: Cluster,
        layout: Layout,
        services: Services,
        endpoint: Endpoint,
    ) -> Self {
        let mut testbed = Self {
            name: name.to_owned(),
            cluster,
            witnesses: Vec::new(),
            cli: None,
            layout,
            services,
            endpoint,
        };
        testbed.wait_until("the agents are online", Self::are_agents_online);
        testbed
    }

    /// Replaces all hosts with new ones that have not joined.
    pub(super) fn boot_hosts(&mut self, count: usize) {
        self.witnesses.clear();
        self.witnesses = (0..count).map(|index| self.boot_host(index)).collect();
    }

    /// Cuts a host's power for good, and boots a new one with its name and address.
    pub(super) fn reinstall_host(&mut self, index: usize) {
        let name = self.witnesses.remove(index).host.name.clone();
        self.cluster.mark_silent(&name);
        self.witnesses.insert(index, self.boot_host(index));
    }

    fn boot_host(&self, index: usize) -> Witness {
        let name = format!("{}-{index}", self.name);
        let place = format!("{}:{}", self.name, 10 + index);
        let host = match self.layout {
            Layout::NatsCluster(_) => Host::new(&name),
            Layout::BehindNat { .. } => {
                Host::with_flags(&name, &["--kubernetes", OLD_PATCH, "--at", &place])
            }
        };
        Witness::of(host, JOIN_PAUSE)
    }

    pub(super) fn has_nats_cluster(&self) -> bool {
        matches!(self.layout, Layout::NatsCluster(_))
    }

    pub(super) fn parts(&self, may_fill_store: bool) -> Parts {
        Parts {
            roles: self.services.roles(),
            hosts: self.witnesses.len(),
            has_site_link: !self.has_nats_cluster(),
            may_fill_store,
        }
    }

    /// Starts a fault, or ends it.
    pub(super) fn set_fault(&mut self, fault: Fault, is_on: bool) {
        let host = |index: usize| &self.witnesses[index].host;
        let link = if is_on { "down" } else { "up" };

        match (fault, &self.layout) {
            (Fault::KillCli, _) if is_on => self.cli = None,
            (Fault::Kill(_, index), _) if is_on => self.services.kill(index),
            (Fault::KillEveryServer, _) if is_on => self.services.kill_all(Role::Server),
            (Fault::CutPower(index), _) if is_on => host(index).reboot(),
            (Fault::Freeze(_, index), _) => {
                let signal = if is_on { Signal::STOP } else { Signal::CONT };
                self.services.signal(index, signal);
            }
            (Fault::SkewClock(_, index, seconds), _) => {
                self.services
                    .skew_clock(index, if is_on { seconds } else { 0 });
            }
            (Fault::FillStore(index), Layout::NatsCluster(nats)) if is_on => nats.fill_store(index),
            (Fault::FillStore(index), Layout::NatsCluster(nats)) => {
                nats.free_store(index, &mut self.services)
            }
            (Fault::StopApiServer, _) => {
                self.cluster
                    .api_server(if is_on { "stop" } else { "start" })
            }
            (Fault::CutSite, _) => drop(lab(&["link", &format!("site:{}", self.name), link])),
            (Fault::CutHost(index), _) => drop(lab(&["link", &host(index).name, link])),
            (Fault::FillDisk(index), _) => resize_disk(host(index), is_on),
            _ => assert!(!is_on, "this testbed can't have the fault {fault:?}"),
        }
    }

    pub(super) fn admin(&self) -> &Muster {
        &self.services.admin
    }

    /// Opens a connection that may read the store and the events.
    pub(super) fn connect(&self) -> Bus {
        block_on(Bus::connect(&self.endpoint, "test")).unwrap()
    }

    /// Runs a command, and returns its JSON output. That is null if it has printed none.
    pub(super) fn ask(&self, arguments: &str) -> Value {
        let run = self.admin().run(&format!("{arguments} -o json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| {
            eprintln!("{arguments}: {}", run.text());
            Value::Null
        })
    }

    /// Repeats a command until `is_awaited` accepts its JSON output, and returns that.
    #[track_caller]
    pub(super) fn poll(&mut self, arguments: &str, is_awaited: impl Fn(&Value) -> bool) -> Value {
        let mut answer = Value::Null;
        self.wait_until(arguments, |testbed| {
            answer = testbed.ask(arguments);
            is_awaited(&answer)
        });
        answer
    }

    /// Keeps the processes running until `condition` holds.
    #[track_caller]
    pub(super) fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        loop {
            self.services.supervise(&[]);
            if condition(self) {
                return;
            }
            assert!(
                started.elapsed() < RECOVERY_LIMIT,
                "gave up waiting for: {what}"
            );
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    pub(super) fn are_agents_online(&self) -> bool {
        let agents = self.ask("agents");
        let is_online = |role: &str| {
            let mut all = agents.as_array().into_iter().flatten();
            all.any(|agent| agent["role"] == role && agent["online"] == true)
        };
        is_online("site") && is_online("cluster")
    }
}

fn resize_disk(host: &Host, is_full: bool) {
    let disk = lab_file(&format!("hosts/{}/disk", host.name));
    let size = if is_full {
        format!("$(df -k --output=used {disk} | tail -n 1 | xargs)k")
    } else {
        "8g".into()
    };
    sh(&format!(
        "until mount -o remount,size={size} {disk}; do :; done"
    ));
}
