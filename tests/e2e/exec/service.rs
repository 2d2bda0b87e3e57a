//! Commands on a service: on nodes and hosts behind NAT, and from a plain NATS client.

use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{HELD_SCRIPT, of_tasks, runs, wait_for_cleanup, wait_for_start};
use crate::support::{
    Cluster, Deployment, Fleet, Host, Site, assert_has, assert_no_file_has, block_on, eventually,
    holder_of, serve, sh,
};

#[test]
fn nodes_and_hosts_of_two_sites_give_their_results_and_an_offline_site_is_waited_for() {
    needs_deployment!();
    let cluster = Cluster::own("commanded");
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent);
    let _east = Site::start(&deployment, "x-east");
    let mut west = Site::enroll(&deployment, "x-west");
    let node = Host::with_flags("x-node", &["--at", "x-east:21"]);
    let _spare = Host::with_flags("x-spare", &["--light", "--at", "x-east:22"]);
    let _remote = Host::with_flags("x-remote", &["--light", "--at", "x-west:21"]);

    let operator = deployment.operator();
    let join = "join x-node=root@192.168.1.21 --site x-east";
    operator.run(join).exits(0);

    // The node's row is out of date, and its host record counts. The west has never been online.
    operator.write(
        "hosts.csv",
        "name,site,ip,user\nx-spare,x-east,192.168.1.22,root\nx-node,x-east,192.168.1.99,root\n\
         x-remote,x-west,192.168.1.21,root\n",
    );
    let names = operator.start("exec -i hosts.csv --yes -- uname -n");
    let names = names.wait_for_log("site x-west");
    eventually("the results of the east are shown", || {
        names.stdout().contains("  x-node\n") && names.stdout().contains("  x-spare\n")
    });
    west.start_agent("");
    let names = names.wait().exits(0);
    names.stdout_has("x-remote: exit status 0\n  x-remote\n");

    // Only an admin runs a command or reads its output, and only in the admin's own sites.
    let user = |flags: &str| holder_of(&deployment.enroll(&format!("--operator {flags}")));
    let refused = user("olga --role operator").run("exec x-node -- true");
    refused.exits(2).stderr_has("admin");
    let viewed = user("vera --role viewer").run("watch latest").exits(0);
    viewed.stderr_has("no output is shown");
    assert!(!viewed.stdout.contains("\n  x-remote\n"));
    let western = user("walt --role admin --sites x-west");
    let seen = western.run("watch latest -o json").exits(0);
    assert_eq!(of_tasks(&seen, "stdout"), json!(["x-remote\n"]));
    let elsewhere = western.run("exec x-node=root@192.168.1.21 --site x-east -- true");
    elsewhere.exits(2).stderr_has("x-east");

    // A command repairs a node whose kubelet is dead, as the join's fix says.
    node.sh("systemctl stop kubelet");
    cluster.mark_silent("x-node");
    let repair = "exec x-node --cluster prod -- systemctl start kubelet";
    operator.run(join).exits(1).stdout_has(repair);
    operator.run(repair).exits(0);
    assert_eq!(node.sh("systemctl is-active kubelet"), "active");
    operator
        .run("exec --all --yes -- systemctl restart ssh")
        .exits(0);

    // A second job waits for the node, and a cancel stops the first one's command.
    operator.write("held.sh", HELD_SCRIPT);
    let held = operator.run("exec x-node --script held.sh --detach -o json");
    let held = held.exits(0).job();
    wait_for_start(&node);
    let next =
        operator.start("exec --site x-east --yes -- sh -c '! pgrep -f ^sh./run/muster-exec'");
    let next = next.wait_for_log(&format!("waiting for the job {held}"));
    let count = "exec x-node --no-lock -- pgrep -cf '^sh /run/muster-exec'";
    assert_eq!(operator.run(count).exits(0).stdout, "1\n");
    operator.run(&format!("cancel {held}")).exits(0);
    next.wait().exits(0);
    wait_for_cleanup(&node);

    // A clone has the node's host key, but is not the node.
    let id = node.sh("cat /etc/machine-id");
    node.sh("echo 0123456789abcdef0123456789abcdef >/etc/machine-id");
    let on_node = |command: &str| operator.run(&format!("exec x-node -o json -- {command}"));
    on_node("true").fails_with("host.mismatch");
    node.write("/etc/machine-id", &id);

    // A reboot may cut off the command's own result, but is not repeated.
    let boot = node.boot_id();
    let rebooted = on_node("sh -c 'echo run >>/root/runs; systemctl reboot; sleep 600'");
    let code = &rebooted.json()["tasks"][0]["failure"]["code"];
    assert!(
        code == "exec.unknown" || code == "exec.failed",
        "{}",
        rebooted.text()
    );
    eventually("the node is back", || {
        let now = on_node("cat /proc/sys/kernel/random/boot_id");
        now.status == Some(0) && !now.stdout.contains(&boot)
    });
    assert_eq!(runs(&node), 2);

    cluster.api_server("stop");
    on_node("true").exits(0);
}

#[test]
fn a_plain_client_runs_a_command_that_nobody_else_can_read() {
    const COMMAND: &str = "c0mmand-marker";
    const OUTPUT: &str = "0utput-marker";

    needs_lab!();
    let fleet = Fleet::start();
    let host = Host::light("x-sealed");
    host.write("/root/data", OUTPUT);
    let api = fleet.api();
    let job_with = |script: &str| {
        json!({
            "apiVersion": "muster/v1", "kind": "Exec", "script": script,
            "defaults": {"site": "shop", "user": "root"},
            "hosts": [{"address": host.address}, {"address": "192.0.2.1", "site": "away"}],
        })
    };
    let script = format!("cat /root/data /root/again # {COMMAND}");

    // The second host keeps the job open, so that a retry stays within it.
    let keyed = api.with_header("Muster-Idempotency-Key", "once");
    let job = keyed.submit(job_with(&script));
    assert_eq!(keyed.submit(job_with(&script)), job);
    let other = keyed.request("submit", job_with("true"));
    assert_eq!(other["error"]["code"], "request.conflict");

    let retry_until = |state: &str| {
        api.expect_ok("retry", json!({"job": job}));
        api.wait_for_task(&job, 0, state)
    };
    let (denying, _home) = fleet.site_agent("shop", "--deny exec,ssh");
    let refused = api.wait_for_task(&job, 0, "failed");
    assert_eq!(refused["failure"]["code"], "site.denied");
    assert_eq!(refused["changed"], false);
    denying.signal(rustix::process::Signal::TERM);

    let (agent, agent_home) = fleet.site_agent("shop", "--deny ssh");
    assert_eq!(retry_until("failed")["failure"]["code"], "exec.failed");
    host.write("/root/again", "again");
    retry_until("succeeded");
    api.expect_ok("cancel", json!({"job": job}));

    let page = fleet.python_request("output", &format!("job: {job}"))["body"].take();
    let chunks = page["items"].as_array().unwrap();
    let stdout: String = chunks
        .iter()
        .map(|it| it["stdout"].as_str().unwrap())
        .collect();
    assert_eq!(stdout, format!("{OUTPUT}\nagain\n"));
    assert_eq!(chunks.last().unwrap()["exitStatus"], 0);
    assert_eq!(page["ended"], true);

    // With the CLI, neither is readable on its way through NATS.
    let listener = fleet.connect();
    let mut traffic = block_on(listener.client().subscribe(">")).unwrap();
    block_on(listener.flush());
    let user = fleet.user().with("MUSTER_LOG", "trace");
    let command = format!("exec root@{} --site shop -- sh -c '{script}'", host.address);
    user.run(&command).exits(0).stdout_has(OUTPUT);
    let planned = user
        .run(&command.replace(" -- ", " --dry-run -- "))
        .exits(0);

    block_on(listener.flush());
    let mut wire = String::new();
    while let Some(Some(message)) = traffic.next().now_or_never() {
        wire += &String::from_utf8_lossy(&message.payload);
    }
    assert_has(&wire, "sealedCommand");

    let store = fleet.admin.path("jetstream");
    assert_has(
        &sh(&format!("grep -rlF 'exited with status' {store}")),
        "MUSTER_EVENTS",
    );
    let coordinator = fleet.coordinator.as_ref().unwrap();
    let texts = [
        wire,
        planned.text(),
        Value::from(api.events(&job)).to_string(),
        api.status(&job).to_string(),
        api.expect_ok("settings", json!({"job": job})).to_string(),
        coordinator.stderr() + &coordinator.metrics(),
        agent.stderr() + &agent.metrics(),
    ];
    for secret in [COMMAND, OUTPUT] {
        for text in &texts {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
        for home in [&fleet.admin, &agent_home, &user] {
            assert_no_file_has(&home.path(""), secret);
        }
    }
    wait_for_cleanup(&host);
}
