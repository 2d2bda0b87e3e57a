//! Three servers of one NATS cluster, each with a small disk of its own.

use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::fault::Role;
use super::services::Services;
use crate::support::{Muster, sh, sync_setting};

const SERVERS: usize = 3;
/// The distance from a server's client port to its monitoring port, and to its route port.
const MONITORING_OFFSET: usize = 5;
const ROUTE_OFFSET: usize = 10;

/// The servers are the first processes of their [`Services`].
pub(super) struct NatsCluster {
    first_port: usize,
    home: String,
}

impl NatsCluster {
    pub(super) fn start() -> (Self, Services) {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(15_000);
        let first_port = NEXT_PORT.fetch_add(20, Ordering::Relaxed).into();
        let admin = Muster::new().with("NATS_URL", &urls(first_port).join(","));
        let home = admin.path("");
        let cluster = Self { first_port, home };

        let mut services = Services::new(admin);
        for server in 0..SERVERS {
            let store = cluster.store(server);
            sh(&format!(
                "mkdir {store}; mount -t tmpfs -o size=64m store {store}"
            ));
            services
                .admin
                .write(&format!("{server}.conf"), &cluster.configuration(server));
            services.add(Role::Server, &format!("nats-server --config {server}.conf"));
        }

        let has_formed = (0..5).any(|_| cluster.form(&mut services));
        assert!(has_formed, "the NATS servers never formed a cluster");
        (cluster, services)
    }

    pub(super) fn urls(&self) -> Vec<String> {
        urls(self.first_port)
    }

    fn store(&self, server: usize) -> String {
        format!("{}store-{server}", self.home)
    }

    fn configuration(&self, server: usize) -> String {
        let port = self.first_port + server;
        format!(
            "server_name: s{server}
             listen: '127.0.0.1:{port}'
             http: '127.0.0.1:{}'
             ping_interval: '10s'
             jetstream {{ store_dir: store-{server}, {} }}
             cluster {{ name: c, listen: '127.0.0.1:{}', routes: {:?} }}",
            port + MONITORING_OFFSET,
            sync_setting(),
            port + ROUTE_OFFSET,
            urls(self.first_port + ROUTE_OFFSET)
        )
    }

    /// Starts the servers on empty stores, and returns whether they formed one cluster. Now and
    /// then two elect a leader of whom the third never hears.
    fn form(&self, services: &mut Services) -> bool {
        services.kill_all(Role::Server);
        sh(&format!("rm -rf {}store-*/jetstream", self.home));
        for server in 0..SERVERS {
            services.restart(server);
            std::thread::sleep(Duration::from_secs(2));
        }

        let size = |server| self.monitor(server, "jsz")["meta_cluster"]["cluster_size"].take();
        (0..SERVERS).all(|server| self.is_healthy(server) && size(server) == SERVERS)
    }

    fn is_healthy(&self, server: usize) -> bool {
        self.monitor(server, "healthz")["status"] == "ok"
    }

    /// Returns a page of a server's monitoring port, or null if it gives only errors for a while.
    fn monitor(&self, server: usize, page: &str) -> Value {
        let port = self.first_port + MONITORING_OFFSET + server;
        let text = sh(&format!(
            "curl -sf --retry 12 --retry-delay 1 --retry-all-errors 127.0.0.1:{port}/{page} || true"
        ));
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub(super) fn fill_store(&self, server: usize) {
        sh(&format!(
            "cat /dev/zero >{}/filler || true",
            self.store(server)
        ));
    }

    /// Frees a server's disk, and restarts it, since it has turned JetStream off.
    pub(super) fn free_store(&self, server: usize, services: &mut Services) {
        std::fs::remove_file(format!("{}/filler", self.store(server))).unwrap();
        self.restart_until_healthy(&[server], services);
    }

    /// Restarts `servers` in turn until all of them report that they are healthy. After a full
    /// disk, one restart is not always enough for a server to catch up, or for two to elect a leader.
    pub(super) fn restart_until_healthy(&self, servers: &[usize], services: &mut Services) {
        let are_healthy = servers.iter().cycle().take(6).any(|&next| {
            services.restart(next);
            servers.iter().all(|&server| self.is_healthy(server))
        });
        assert!(are_healthy, "servers {servers:?} never became healthy");
    }
}

impl Drop for NatsCluster {
    fn drop(&mut self) {
        sh(&format!("umount --lazy {}store-*", self.home));
    }
}

fn urls(first_port: usize) -> Vec<String> {
    let ports = first_port..first_port + SERVERS;
    ports
        .map(|port| format!("nats://127.0.0.1:{port}"))
        .collect()
}
