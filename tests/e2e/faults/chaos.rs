//! Joins under random faults that overlap. `MUSTER_CHAOS_SEEDS=FIRST..END` runs other seeds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use super::witness::{Witness, assert_events_in_order};
use crate::support::{
    Cluster, Muster, Process, eventually, lab, lab_file, report, sh, sync_setting,
};

const FAULTS_IN_A_RUN: usize = 10;
const SERVERS: usize = 3;
const HOSTS: usize = 3;
/// The distance from a server's client port to its monitoring port.
const MONITORING_OFFSET: usize = 5;
/// Positions in [`Testbed::commands`], after the servers.
const COORDINATORS: [usize; 2] = [3, 4];
const AGENTS: [usize; 3] = [5, 6, 7];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillCli,
    KillServer(usize),
    KillEveryServer,
    KillCoordinator(usize),
    KillAgent(usize),
    FreezeAgent(usize),
    FillStore(usize),
    StopApiServer,
    CutLink(usize),
    FillDisk(usize),
    Reboot(usize),
}

impl Fault {
    /// Picks a random fault, and how many seconds it lasts.
    fn draw(rng: &mut fastrand::Rng) -> (Self, u64) {
        let server = rng.usize(..SERVERS);
        let agent = AGENTS[rng.usize(..3)];
        let host = rng.usize(..HOSTS);
        let brief = rng.u64(1..6);
        match rng.usize(..14) {
            0 => (Self::KillCli, 0),
            1 => (Self::KillServer(server), brief),
            2 => (Self::KillEveryServer, brief),
            3 | 4 => (Self::KillCoordinator(COORDINATORS[server % 2]), brief),
            5 | 6 => (Self::KillAgent(agent), brief),
            7 => (Self::FreezeAgent(agent), 35),
            8 => (Self::FillStore(server), brief),
            9 => (Self::StopApiServer, brief),
            10 | 11 => (Self::CutLink(host), brief * brief * 2),
            12 => (Self::FillDisk(host), brief),
            _ => (Self::Reboot(host), 0),
        }
    }

    fn may_overlap(self, other: Self) -> bool {
        let excludes = |pair| match pair {
            // A host does not boot from a full disk.
            (Self::FillDisk(full), Self::Reboot(host)) => full == host,
            // nats-server deletes its Raft state when its disk is full, and needs the others to get
            // it back.
            (
                Self::FillStore(_),
                Self::FillStore(_) | Self::KillServer(_) | Self::KillEveryServer,
            ) => true,
            _ => false,
        };
        self != other && !excludes((self, other)) && !excludes((other, self))
    }
}

/// Three servers of one NATS cluster, two coordinators, a cluster agent, and two agents of one
/// site.
struct Testbed {
    cluster: Cluster,
    witnesses: Vec<Witness>,
    admin: Muster,
    first_port: usize,
    commands: Vec<String>,
    running: Vec<Option<Process>>,
    cli: Option<Process>,
}

impl Testbed {
    fn start(name: &str) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(15_000);
        let cluster = Cluster::own(name);
        let port = NEXT_PORT.fetch_add(20, Ordering::Relaxed) as usize;
        let urls = |first: usize| {
            (0..SERVERS)
                .map(|n| format!("nats://127.0.0.1:{}", first + n))
                .collect::<Vec<_>>()
        };
        let admin = Muster::new().with("NATS_URL", &urls(port).join(","));
        let mut commands = Vec::new();
        for n in 0..SERVERS {
            sh(&format!(
                "mkdir {0}; mount -t tmpfs -o size=64m store {0}",
                admin.path(&format!("store-{n}"))
            ));
            let routes = format!(
                "cluster {{ name: c, listen: '127.0.0.1:{}', routes: {:?} }}",
                port + 10 + n,
                urls(port + 10)
            );
            let store = format!("jetstream {{ store_dir: store-{n}, {} }}", sync_setting());
            admin.write(
                &format!("{n}.conf"),
                &format!(
                    "server_name: s{n}\nlisten: '127.0.0.1:{}'\n{store}\n{routes}",
                    port + n
                ),
            );
            commands.push(format!(
                "nats-server --config {n}.conf --addr 127.0.0.1 --http_port {}",
                port + MONITORING_OFFSET + n
            ));
        }
        sh(&format!(
            "mkdir {0}; cd {0}; lab image extra.tar example.com/extra:1 $(command -v socat); \
             sha256sum extra.tar >SHA256SUMS",
            admin.path("images")
        ));
        let site = format!(
            "muster agent --role site --images-from images {}",
            Muster::ssh_flags()
        );
        commands.extend(["muster coordinator --replicas 3"; 2].map(str::to_owned));
        commands.extend([
            format!(
                "muster agent --role cluster --stats-via off --kubeconfig {}",
                cluster.kubeconfig
            ),
            site.clone(),
            site,
        ]);
        let witnesses = (0..HOSTS)
            .map(|n| Witness::new(&format!("{name}-{n}"), 3))
            .collect();
        let running = commands.iter().map(|_| None).collect();
        let mut testbed = Self {
            cluster,
            witnesses,
            admin,
            first_port: port,
            commands,
            running,
            cli: None,
        };
        assert!(
            (0..5).any(|_| testbed.form_nats_cluster()),
            "the NATS servers never formed a cluster"
        );
        testbed
    }

    /// Starts the servers on empty stores, and returns whether they formed one cluster. Now and
    /// then two elect a leader of whom the third never hears.
    fn form_nats_cluster(&mut self) -> bool {
        self.running[..SERVERS].fill_with(|| None);
        sh(&format!("rm -rf {}", self.admin.path("store-*/jetstream")));
        for server in 0..SERVERS {
            self.launch(server);
            std::thread::sleep(Duration::from_secs(2));
        }
        (0..SERVERS).all(|server| self.is_healthy(server))
            && (0..SERVERS).all(|server| {
                self.monitor(server, "jsz")["meta_cluster"]["cluster_size"] == SERVERS
            })
    }

    fn is_healthy(&self, server: usize) -> bool {
        self.monitor(server, "healthz")["status"] == "ok"
    }

    /// Returns a page of a server's monitoring port, or null if it gives only errors for a while.
    fn monitor(&self, server: usize, page: &str) -> Value {
        let port = self.first_port + MONITORING_OFFSET + server;
        let text = sh(&format!(
            "curl -sf --retry 12 --retry-delay 1 --retry-all-errors 127.0.0.1:{port}/{page} || \
             true"
        ));
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Restarts each process that has exited, as systemd would, unless a fault keeps it down.
    fn supervise(&mut self, faults: &[(Fault, Instant)]) {
        for index in 0..self.commands.len() {
            let keeps_it_down = |(fault, _): &(Fault, Instant)| match *fault {
                Fault::KillServer(which)
                | Fault::KillCoordinator(which)
                | Fault::KillAgent(which) => which == index,
                other => other == Fault::KillEveryServer && index < SERVERS,
            };
            self.running[index].take_if(Process::has_exited);
            if self.running[index].is_none() && !faults.iter().any(keeps_it_down) {
                self.launch(index);
            }
        }
    }

    fn launch(&mut self, index: usize) {
        self.running[index] = Some(Process::start(
            &mut self.admin.shell(&format!("exec {}", self.commands[index])),
        ));
    }

    /// Restarts a server whose disk has been full. Such a server turns JetStream off, and may need
    /// more than one restart.
    fn restart_until_healthy(&mut self, server: usize) {
        let has_caught_up = (0..6).any(|_| {
            self.running[server] = None;
            self.launch(server);
            self.is_healthy(server)
        });
        assert!(has_caught_up, "server {server} never caught up");
    }

    /// Starts a fault, or ends it.
    fn set_fault(&mut self, fault: Fault, is_on: bool) {
        let host = |index: usize| &self.witnesses[index].host.name;
        match fault {
            Fault::KillCli => self.cli = None,
            Fault::KillServer(index) | Fault::KillCoordinator(index) | Fault::KillAgent(index) => {
                self.running[index] = None
            }
            Fault::KillEveryServer => self.running[..SERVERS].fill_with(|| None),
            Fault::FreezeAgent(index) => {
                if let Some(agent) = &self.running[index] {
                    agent.send(if is_on { Signal::STOP } else { Signal::CONT });
                }
            }
            Fault::FillStore(index) => {
                let filler = self.admin.path(&format!("store-{index}/filler"));
                if is_on {
                    sh(&format!("cat /dev/zero >{filler} || true"));
                } else {
                    std::fs::remove_file(filler).unwrap();
                    self.restart_until_healthy(index);
                }
            }
            Fault::StopApiServer => self
                .cluster
                .api_server(if is_on { "stop" } else { "start" }),
            Fault::CutLink(index) => {
                lab(&["link", host(index), if is_on { "down" } else { "up" }]);
            }
            Fault::FillDisk(index) => {
                let disk = lab_file(&format!("hosts/{}/disk", host(index)));
                let size = if is_on {
                    format!("$(df -k --output=used {disk} | tail -n 1 | xargs)k")
                } else {
                    "8g".into()
                };
                sh(&format!(
                    "until mount -o remount,size={size} {disk}; do :; done"
                ));
            }
            Fault::Reboot(index) if is_on => self.witnesses[index].reboot(),
            Fault::Reboot(_) => {}
        }
    }

    /// Starts and ends random faults until all are over, and returns them in order.
    fn inject_faults(&mut self, seed: u64) -> Vec<Fault> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut all = Vec::new();
        let mut active = Vec::<(Fault, Instant)>::new();
        while all.len() < FAULTS_IN_A_RUN || !active.is_empty() {
            std::thread::sleep(Duration::from_millis(rng.u64(100..1800)));
            let (fault, seconds) = Fault::draw(&mut rng);
            if all.len() < FAULTS_IN_A_RUN
                && active.iter().all(|(other, _)| fault.may_overlap(*other))
            {
                self.set_fault(fault, true);
                active.push((fault, Instant::now() + Duration::from_secs(seconds)));
                all.push(fault);
            }
            let ended: Vec<_> = active
                .extract_if(.., |(_, until)| *until <= Instant::now())
                .collect();
            for (over, _) in ended {
                self.set_fault(over, false);
            }
            self.supervise(&active);
        }
        all
    }

    /// Repeats a command until `is_awaited` accepts its JSON output, and returns that.
    fn poll(&mut self, arguments: &str, is_awaited: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            self.supervise(&[]);
            let run = self.admin.run(&format!("{arguments} -o json"));
            match serde_json::from_str(&run.stdout) {
                Ok(answer) if is_awaited(&answer) => return answer,
                _ => assert!(
                    started.elapsed() < Duration::from_secs(400),
                    "{arguments}: {}",
                    run.text()
                ),
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Waits for a job to end, checks its events and its tasks, and returns its status.
    fn outcome(&mut self, job: &Value) -> Value {
        let job = job["job"].as_str().unwrap();
        let status = self.poll(&format!("jobs {job}"), |status| status["ended"].is_string());
        self.poll(&format!("watch {job} --timeout 30s"), |status| {
            status["ended"].is_string()
        });
        assert_events_in_order(&format!("nats://127.0.0.1:{}", self.first_port), &status);
        for task in status["tasks"].as_array().unwrap() {
            self.assert_outcome_is_true(task);
        }
        eventually("no token is left", || self.cluster.tokens_of(job) == 0);
        status
    }

    /// Asserts that what a task reports is what happened on its host and in the cluster.
    fn assert_outcome_is_true(&self, task: &Value) {
        let witness = self
            .witnesses
            .iter()
            .find(|witness| task["target"] == witness.host.name)
            .unwrap();
        assert_eq!(
            witness.double_join(&self.cluster),
            None,
            "{}\n{task:#}",
            witness.log()
        );
        if task["state"] == "succeeded" {
            eventually("the Node is Ready", || {
                self.cluster.is_ready(&witness.host.name)
            });
            self.cluster.assert_joined(&witness.host);
        } else if task["state"] == "failed"
            && task["changed"] == true
            && !task["failure"]["code"]
                .as_str()
                .unwrap()
                .starts_with("node.")
        {
            assert!(
                !witness.log().ends_with("end 0"),
                "the join went well, but {task:#}"
            );
        }
    }

    /// Joins the hosts under one seed's faults, and takes them out again. Returns the faults'
    /// names, and how each host's task first ended.
    fn run(&mut self, seed: u64) -> Vec<String> {
        self.poll("agents", |agents| {
            agents
                .as_array()
                .is_some_and(|all| all.iter().filter(|agent| agent["online"] == true).count() >= 3)
        });
        let hosts: Vec<_> = self
            .witnesses
            .iter()
            .map(|witness| witness.host.arg())
            .collect();
        let join = format!(
            "join {} --idempotency-key seed-{seed} --concurrency 2 --ready-timeout 90s",
            hosts.join(" ")
        );
        let accepted = self.poll(&format!("{join} --detach"), |answer| {
            answer["job"].is_string()
        });
        self.cli = Some(self.admin.start(&join));

        let faults = self.inject_faults(seed);
        eprintln!("seed {seed}: {faults:?}");
        let first = self.outcome(&accepted);
        if first["state"] != "succeeded" {
            let again = self.poll(&format!("retry --detach {}", first["job"]), |answer| {
                answer["job"].is_string()
            });
            let second = self.outcome(&again);
            assert_eq!(second["state"], "succeeded", "{first:#}\n{second:#}");
        }
        for witness in &self.witnesses {
            eventually("nothing is left on the host", || {
                witness.leftovers().is_empty()
            });
        }

        self.poll(
            &format!("leave --yes --concurrency 3 {}", hosts.join(" ")),
            |status| status["state"] == "succeeded",
        );
        for witness in &self.witnesses {
            witness.clear_log();
            witness
                .host
                .sh("ctr -n k8s.io images rm example.com/extra:1");
        }
        let endings = first["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| format!("{} {}", task["state"], task["failure"]["code"]));
        faults
            .iter()
            .map(|fault| format!("{fault:?}").split('(').next().unwrap().to_owned())
            .chain(endings)
            .collect()
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        self.running.clear();
        sh(&format!("umount --lazy {}", self.admin.path("store-*")));
    }
}

/// Runs every other seed, so that two tests share them.
fn run_half(half: u64) {
    // These two draw no full store, from which nats-server does not recover reliably.
    let range = std::env::var("MUSTER_CHAOS_SEEDS").unwrap_or("10..12".into());
    let (first, end) = range.split_once("..").unwrap();
    let mut testbed = Testbed::start(&format!("chaos-{half}"));
    let mut counts = BTreeMap::<String, usize>::new();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    for seed in seeds.filter(|seed| seed % 2 == half) {
        for what in testbed.run(seed) {
            *counts.entry(what).or_default() += 1;
        }
        report(&format!("after seed {seed}: {counts:?}"));
    }
}

#[test]
fn each_host_joins_once_under_even_seeds() {
    needs_lab!();
    run_half(0);
}

#[test]
fn each_host_joins_once_under_odd_seeds() {
    needs_lab!();
    run_half(1);
}
