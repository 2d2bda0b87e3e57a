//! A deployment with two sites behind NAT, each with one joined node.

use serde_json::Value;

use super::Person;
use crate::support::{Cluster, Deployment, Host, Muster, Process, holder_of, lab, lab_file, serve};

/// The cluster `prod`, with the nodes `oslo-1` and `rome-1`, and the Node `theirs` in no site.
pub(super) struct TwoSites {
    /// The job that has joined both nodes.
    pub(super) join: String,
    /// A `Logs` job for `oslo-1`, and its output.
    pub(super) logs: String,
    pub(super) logs_output: Value,
    /// An `Exec` job for `oslo-1`.
    pub(super) exec: String,
    pub(super) oslo_key: String,
    _services: Vec<(Process, Muster)>,
    _hosts: Vec<Host>,
    pub(super) deployment: Deployment,
    pub(super) cluster: Cluster,
}

impl TwoSites {
    pub(super) fn start() -> Self {
        let cluster = Cluster::own("scoped");
        let deployment = Deployment::start();
        let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
        let mut services = vec![
            deployment.coordinator(),
            serve(&deployment.enroll("--cluster prod"), &agent),
        ];

        let mut hosts = Vec::new();
        for site in ["oslo", "rome"] {
            lab(&["site", site]);
            let gateway = ["--light", "--at", &format!("{site}:2")];
            hosts.push(Host::with_flags(&format!("{site}-box"), &gateway));
            let node = ["--at", &format!("{site}:21")];
            hosts.push(Host::with_flags(&format!("{site}-1"), &node));
            services.push(start_site_agent(&deployment, site));
        }
        deployment.wait_for_agents(3);
        cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: theirs}}");

        // An operator who is no admin sets the fleet up, which shows that the role is enough.
        let builder = Person::enroll(&deployment, "builder", "--role operator");
        let sheet = "site,name,ip,user\noslo,,192.168.1.21,root\nrome,rome-1,192.168.1.21,root\n";
        builder.cli.write("shops.csv", sheet);
        builder.run("hostkeys -i shops.csv").exits(0);
        let join = builder.run("join -i shops.csv -o json").exits(0).job();

        let local = Person::enroll(&deployment, "local", "--sites oslo");
        local.run("logs oslo-1 --out logs").exits(0);
        assert!(local.cli.succeeds("grep -rq kubelet logs"));
        let logs = local.run("jobs latest -o json").exits(0).json();

        let admin = Person::enroll(&deployment, "local-admin", "--role admin --sites oslo");
        let exec = admin.run("exec oslo-1 -o json -- hostname").exits(0).job();

        Self {
            exec,
            join,
            logs: logs["job"].as_str().unwrap().to_owned(),
            logs_output: logs["tasks"][0]["output"]["transfer"].clone(),
            oslo_key: hosts[1].key_fingerprint(),
            _services: services,
            _hosts: hosts,
            deployment,
            cluster,
        }
    }
}

fn start_site_agent(deployment: &Deployment, site: &str) -> (Process, Muster) {
    let machine = holder_of(&deployment.enroll(&format!("--site {site} --allow 192.168.1.0/24")));
    let mut command = machine.shell(&format!(
        "exec ip netns exec {site}-box muster agent --stats-via off --identity {}",
        lab_file("id")
    ));
    (Process::start(&mut command).wait_for_log("ready"), machine)
}
