//! OpenSSH, rsync and Ansible through `muster proxy`.

use serde_json::json;

use super::{Shop, TILL, audit_entry, person, script};
use crate::sites;
use crate::support::{
    Cluster, Deployment, Muster, Process, assert_has, eventually, lab_file, repository, serve, sh,
};

/// Writes the ssh_config of the guide, and a known_hosts file with the key of each till.
fn configure_openssh(user: &Muster, shops: &[&Shop]) {
    let mut config = String::new();
    let mut known_hosts = String::new();
    for Shop { name, till, .. } in shops {
        config += &format!(
            "Host {name}\n  HostName {TILL}\n  HostKeyAlias {name}\n  \
             ProxyCommand muster proxy --site {name} %h %p\n"
        );
        known_hosts += &format!(
            "{name} {}\n",
            till.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")
        );
    }
    config += &format!(
        "Host *\n  User root\n  BatchMode yes\n  IdentityFile {}\n  UserKnownHostsFile {}\n",
        lab_file("id"),
        user.write("known_hosts", &known_hosts),
    );
    user.write("config", &config);
}

/// Copies this machine's rsync with its libraries to a host, and returns the command that runs it.
fn install_rsync(host: &str) -> String {
    let directory = lab_file(&format!("hosts/{host}/root/opt/rsync"));
    let loader = sh(&format!(
        r"mkdir -p {directory}; rsync=$(command -v rsync)
          cp -L $rsync $(ldd $rsync | grep -o '/[^ ]*') {directory}; cd {directory}; ls ld-*"
    ));
    format!("/opt/rsync/{loader} --library-path /opt/rsync /opt/rsync/rsync")
}

#[track_caller]
fn assert_east_is_online(user: &Muster) {
    let rows = sites::rows(user, "--site east");
    assert_eq!(rows[0]["state"], "online", "{rows:?}");
}

fn tools_work_while_a_host_joins(prefix: &str, megabytes: usize) {
    needs_deployment!();
    let cluster = Cluster::main();
    let deployment = Deployment::start();
    let east = Shop::new(prefix, "east", &deployment, &[]);
    let west = Shop::new(prefix, "west", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let cluster_agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &cluster_agent);
    let _agents = [east.agent(""), west.agent("")];
    deployment.wait_for_agents(3);
    let ana = person(&deployment, "ana", "--role admin");
    configure_openssh(&ana, &[&east, &west]);

    // The same address is another machine in each site.
    for shop in [&east, &west] {
        let command = format!("ssh -F config {} hostname 2>&1", shop.name);
        assert_eq!(script(&ana, &command), shop.till.name);
    }
    let entry = audit_entry(&ana, &json!({"action": "proxy", "outcome": "succeeded"}));
    assert_eq!(
        (&entry["user"], &entry["verified"]),
        (&json!("ana"), &json!(true))
    );
    assert_has(
        entry["detail"].as_str().unwrap(),
        "to 192.168.1.31:22; lasted",
    );

    // The copy is repeated until the join has ended, on the join's own connections.
    east.pin_till(&ana);
    let node = &east.till.name;
    let copy = format!(
        "set -e; head -c {megabytes}000000 /dev/urandom >sent
         until [ -e joined ]; do
           scp -F config sent east:/tmp/copy; scp -F config east:/tmp/copy back
           cmp sent back; rm back; echo copied >&2
         done"
    );
    let copying = Process::start(&mut ana.shell(&copy));
    let mut join = ana.start(&format!("join --site east {node}={TILL}"));
    eventually("the join ends", || {
        assert_east_is_online(&ana);
        join.has_exited()
    });
    join.wait().exits(0);
    cluster.assert_joined(&east.till);
    ana.write("joined", "");
    copying.wait().exits(0).stderr_has("copied");
    assert_eq!(
        east.till.sh("sha256sum </tmp/copy"),
        script(&ana, "sha256sum <sent")
    );

    // A node needs only its name, and its audit entry has that name however it was reached.
    let by_name = format!("ssh -F config -o 'ProxyCommand muster proxy {node}' east hostname");
    assert_eq!(script(&ana, &by_name), *node);
    ana.run(&format!("ssh {node} -- hostname"))
        .exits(0)
        .stdout_has(node);
    ana.run(&format!("ssh {} -- exit 5", east.till())).exits(5);
    let targets = json!([{"name": node, "site": "east"}]);
    audit_entry(
        &ana,
        &json!({"action": "ssh", "targets": targets, "clusters": ["prod"]}),
    );

    let staging = person(&deployment, "bo", "--role admin --clusters staging");
    for destination in [node.clone(), east.till(), format!("{} 10250", east.till())] {
        let refused = staging.run(&format!("proxy {destination}")).exits(2);
        refused.stderr_has("the cluster prod");
    }

    // A node's name opens no other address to a user who has only its cluster.
    let prod = person(&deployment, "cy", "--role admin --clusters prod");
    prod.run(&format!("ssh {node} -- true")).exits(0);
    for command in ["ssh", "proxy"] {
        let refused = prod.run(&format!("{command} {node}=192.168.1.2")).exits(2);
        refused.stderr_has("not a node's own needs access to all clusters");
    }

    // Nor does it lead to another site, or tell that site's users of the node.
    ana.write("other.csv", &format!("site,name,ip\nwest,{node},{TILL}\n"));
    let listed = ana
        .run(&format!("ssh -i other.csv {TILL} -- true"))
        .exits(2);
    listed.stderr_has("is in site east, not west");
    let westerner = person(&deployment, "di", "--role admin --sites west");
    let refused = westerner.run(&format!("proxy --site west {node}")).exits(2);
    refused.stderr_has("needs access to the site east");
    let refused = westerner.run(&format!("proxy {}", east.till())).exits(2);
    assert!(!refused.stderr.contains(node), "{}", refused.stderr);

    let rsync = install_rsync(&west.till.name);
    ana.write("tree/a/file", "synced");
    script(
        &ana,
        &format!("rsync -a -e 'ssh -F config' --rsync-path '{rsync}' tree west:/tmp/"),
    );
    assert_eq!(west.till.sh("cat /tmp/tree/a/file"), "synced");

    // With the guide's settings, Ansible tells the two hosts at one address apart.
    let guide = std::fs::read_to_string(repository().join("docs/guides/ssh.md")).unwrap();
    let mut blocks = guide.split("```ini\n").skip(1);
    let settings = blocks.find(|block| block.contains("{{ site }}")).unwrap();
    let (settings, _) = settings.split_once("```").unwrap();
    let inventory = format!(
        "east site=east\nwest site=west\n[all:vars]\nansible_host={TILL}\nansible_user=root\n\
         ansible_ssh_extra_args=-o UserKnownHostsFile={}\n{settings}",
        ana.path("known_hosts")
    );
    ana.write("hosts", &inventory);
    let ansible = format!(
        "LC_ALL=C.UTF-8 python -m ansible adhoc -i hosts --private-key {} all",
        lab_file("id")
    );
    let pinged = script(&ana, &format!("{ansible} -m ping"));
    assert_eq!(pinged.matches(r#""ping": "pong""#).count(), 2, "{pinged}");
    let names = script(&ana, &format!("{ansible} -m raw -a hostname"));
    assert!(
        names.contains(node) && names.contains(&west.till.name),
        "{names}"
    );

    // A Node that Muster has not joined is found through the cluster.
    let unrecorded = format!("{prefix}-unrecorded");
    cluster.apply(
        &json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": unrecorded, "labels": {"muster/site": "west"}},
            "status": {"addresses": [{"type": "InternalIP", "address": TILL}]},
        })
        .to_string(),
    );
    west.pin_till(&ana);
    eventually("the cluster agent knows the Node", || {
        ana.run(&format!("ssh {unrecorded} -- hostname"))
            .stdout
            .trim()
            == west.till.name
    });
    let elsewhere = ana.run(&format!("ssh --site east {unrecorded} -- true"));
    elsewhere.exits(2).stderr_has("is in site west, not east");
    cluster.kubectl(&format!("label node {unrecorded} muster/site-"));
    eventually("a Node in no site needs all sites", || {
        let run = westerner.run(&format!("ssh --site west {unrecorded} -- true"));
        run.stderr.contains("needs access to all sites")
    });
    cluster.kubectl(&format!("delete node {unrecorded} {node}"));
}

#[test]
fn ssh_scp_rsync_and_ansible_reach_two_sites_while_a_host_joins() {
    tools_work_while_a_host_joins("tools", 10);
}

#[test]
#[ignore = "it copies 200 MB in each direction"]
fn scp_copies_200_megabytes_while_a_host_joins() {
    tools_work_while_a_host_joins("bulk", 200);
}

#[test]
fn a_transfer_that_fills_a_slow_link_leaves_room_for_heartbeats_and_jobs() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("slow", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let _agent = east.agent("");
    let ana = deployment.operator();
    configure_openssh(&ana, &[&east]);

    // At this rate, the largest window would hold up everything else for half a minute.
    for device in ["eth0", "lan"] {
        let queue = "tbf rate 256kbit burst 4k latency 500ms";
        sh(&format!(
            "tc -netns {} qdisc add dev {device} root {queue}",
            east.router
        ));
    }
    let mut echo = Process::start(&mut ana.shell("exec ssh -F config east cat </dev/zero >echoed"));

    // That takes longer than a silent agent counts as online.
    eventually("half a megabyte has gone there and back", || {
        assert!(!echo.has_exited(), "{}", echo.stderr());
        assert_east_is_online(&ana);
        east.pin_till(&ana);
        std::fs::metadata(ana.path("echoed")).unwrap().len() > 500_000
    });
}
