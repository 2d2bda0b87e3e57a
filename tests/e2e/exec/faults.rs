//! Agents, links and hosts that fail in the middle of a command.

use serde_json::json;

use super::{HELD_SCRIPT, of_tasks, release, runs, wait_for_cleanup};
use crate::support::{Deployment, Host, Site, eventually, lab};

#[test]
fn a_command_runs_at_most_once_whatever_is_lost_while_it_runs() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let [mut killed, _cut, steady] =
        ["x-killed", "x-cut", "x-steady"].map(|name| Site::start(&deployment, name));

    let places = [
        ("loses-agent", "x-killed", 21),
        ("loses-both", "x-killed", 22),
        ("loses-uplink", "x-cut", 21),
        ("loses-ssh", "x-steady", 21),
        ("loses-power", "x-steady", 22),
    ];
    let mut sheet = "name,site,ip,user\n".to_owned();
    let hosts = places.map(|(name, site, number)| {
        sheet += &format!("{name},{site},192.168.1.{number},root\n");
        Host::with_flags(name, &["--light", "--at", &format!("{site}:{number}")])
    });
    let [_, loses_both, _, loses_ssh, loses_power] = &hosts;

    let operator = deployment.operator();
    operator.write("hosts.csv", &sheet);
    operator.write("held.sh", HELD_SCRIPT);
    let submitted = operator.run("exec -i hosts.csv --script held.sh --yes --detach -o json");
    let job = submitted.exits(0).job();
    let task = |index: usize| {
        let mut status = operator.run(&format!("jobs {job} -o json")).json();
        status["tasks"][index].take()
    };

    // The lines are shown while the commands run.
    let watcher = operator.start(&format!("watch {job}"));
    eventually("each host's first line is shown", || {
        watcher.stderr().matches(" | before").count() == hosts.len()
    });

    killed.start_agent("");
    lab(&["link", "site:x-cut", "down"]);
    lab(&["link", &loses_ssh.name, "down"]);
    loses_both.reboot();
    loses_power.reboot();
    hosts.iter().for_each(release);

    eventually("the cut site has lost its claim", || {
        task(2)["attempt"] == 2
    });
    lab(&["link", "site:x-cut", "up"]);
    eventually("the agent has given up its connection to the host", || {
        let log = steady.agent.as_ref().unwrap().stderr();
        let is_about_host = |line: &&str| line.contains(&format!("{job}.3.1"));
        log.lines()
            .filter(is_about_host)
            .any(|line| line.contains("connecting again"))
    });
    lab(&["link", &loses_ssh.name, "up"]);

    watcher.wait().exits(1);
    let ended = operator.run(&format!("watch {job} -o json")).exits(1);
    assert_eq!(
        of_tasks(&ended, "state"),
        json!(["succeeded", "unknown", "succeeded", "succeeded", "unknown"]),
        "{}",
        ended.stdout
    );
    let [whole, partial] = ["before\nafter\n", "before\n"];
    assert_eq!(
        of_tasks(&ended, "stdout"),
        json!([whole, partial, whole, whole, partial])
    );
    assert_eq!(of_tasks(&ended, "exitStatus"), json!([0, null, 0, 0, null]));
    assert_eq!(hosts.each_ref().map(runs), [1; 5]);
    hosts.iter().for_each(wait_for_cleanup);

    // Only a user runs it again, and only where it did not succeed.
    let retry = format!("retry {job}");
    let failure = task(4)["failure"].take();
    assert_eq!(failure["code"], "exec.unknown");
    assert!(failure["fix"].as_str().unwrap().contains(&retry));
    operator.run(&retry).exits(0);
    assert_eq!(hosts.each_ref().map(runs), [1, 2, 1, 1, 2]);
}
