//! Commands with no service, and mostly with no cluster.

use rustix::process::Signal;
use serde_json::json;

use super::{HELD_SCRIPT, of_tasks, release, runs, wait_for_cleanup, wait_for_start};
use crate::support::{
    Cluster, Host, Muster, Process, Run, assert_has, eventually, lab_file, utf16,
};
use crate::terminal::Terminal;

fn exec(user: &Muster, arguments: &str) -> Run {
    user.run(&format!("exec {} {arguments}", Muster::ssh_flags()))
}

#[test]
fn each_host_gets_the_exact_arguments_as_root_and_equal_results_are_grouped() {
    needs_lab!();
    let [plain, sudoer, odd] = ["x-plain", "x-sudoer", "x-odd"].map(Host::light);
    sudoer.sh("useradd -m -s /usr/bin/fish -G sudo ops; echo ops:p4ss-w0rd | chpasswd");
    sudoer.write("/etc/sudoers.d/strict", "Defaults requiretty");
    odd.sh("sed -i '1i echo Welcome; echo :gone; echo oops >&2' /root/.bashrc; touch /etc/odd");

    let user = Muster::new().with("MUSTER_SSH_PASSWORD", "p4ss-w0rd");
    let hosts = format!(
        "{}\nx-sudoer=ops@{}\n{}\n",
        plain.arg(),
        sudoer.address,
        odd.arg()
    );
    user.write("hosts.txt", &hosts);
    let on_all = |arguments: &str| exec(&user, &format!("-i hosts.txt --yes {arguments}"));

    let printed = on_all(r#"-o json -- printf '<%s>' 'a  b' '' "it's" $'1\n2' -n '$(id)' '*' é"#);
    let expected = "<a  b><><it's><1\n2><-n><$(id)><*><é>";
    assert_eq!(
        of_tasks(&printed.exits(0), "stdout"),
        json!([expected; 3].to_vec())
    );

    let line = r#"id -u; printf "\033[2J\033]0;t\007p4ss-w0rd\n" >&2; [ ! -e /etc/odd ] || exit 3"#;
    let mixed = on_all(&format!("-o json -- sh -c '{line}'")).exits(1);
    assert_eq!(of_tasks(&mixed, "exitStatus"), json!([0, 0, 3]));
    assert_eq!(of_tasks(&mixed, "stdout"), json!(["0\n", "0\n", "0\n"]));
    assert_eq!(mixed.json()["tasks"][1]["stderr"], "[redacted]\n");
    assert_eq!(mixed.json()["tasks"][2]["failure"]["code"], "exec.failed");

    let replay = user.run(&format!("watch {}", mixed.job())).exits(1);
    replay.stdout_has("x-plain, x-sudoer (2 hosts): exit status 0\n  0\n! [redacted]\n\n");
    replay.stdout_has("x-odd: exit status 3\n  0\n");

    let script = "#!/bin/bash\r\nwords=(a \"$1\")\r\necho \"${words[1]}\" é\r\n";
    std::fs::write(user.path("windows.sh"), utf16(script)).unwrap();
    let lines = on_all("--no-group --limit '!x-odd' --script windows.sh -- 'b c'").exits(0);
    let mut lines: Vec<_> = lines.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["x-plain | b c é", "x-sudoer | b c é"]);

    let one = exec(&user, &format!("{} -- printf 'a\\n\\tb'", plain.arg()));
    assert_eq!(one.exits(0).stdout, "a\n\tb");

    on_all("--dry-run -- touch /root/touched").exits(0);
    let terminal = Terminal::run(
        &user,
        &format!(
            "exec {} -i hosts.txt -- touch /root/touched </dev/null 2>&1 | cat",
            Muster::ssh_flags()
        ),
    );
    terminal.until("on 3 hosts: x-plain, x-sudoer, x-odd?");
    terminal.type_line("n");
    terminal.until("nothing was run");
    assert!(!plain.has("/root/touched"));
}

#[test]
fn limits_stop_a_command_and_nothing_of_it_stays_on_the_host() {
    needs_lab!();
    let host = Host::light("x-limits");
    let user = Muster::new();
    let on_host = |arguments: &str| exec(&user, &format!("{} -o json {arguments}", host.arg()));
    let is_sleeping = || !host.sh("pgrep -xf 'sleep 600' || true").is_empty();

    let large = on_host("--max-output 300KiB -- seq 1000000")
        .exits(0)
        .json();
    let kept = large["tasks"][0]["stdout"].as_str().unwrap();
    assert!(
        (300_000..=300 << 10).contains(&kept.len()),
        "{}",
        kept.len()
    );
    assert!(
        kept.lines()
            .zip(1..)
            .all(|(line, number)| line == format!("{number}"))
    );
    assert_eq!(large["tasks"][0]["truncated"], true);

    let stubborn = r#"sh -c 'echo started; (trap "" TERM; sleep 600) & [ -e /fast ] || wait'"#;
    let stopped = on_host(&format!("--command-timeout 10s -- {stubborn}"));
    assert_eq!(of_tasks(&stopped, "stdout"), json!(["started\n"]));
    assert_has(&stopped.fails_with("exec.timed_out"), "--command-timeout");
    eventually("the command's child has ended", || !is_sleeping());

    // The same child now outlives its command, as a daemon does, and the next command still starts.
    host.sh("touch /fast");
    on_host(&format!("--command-timeout 2m -- {stubborn}")).exits(0);
    assert!(is_sleeping());
    assert_has(&on_host("-- 'id | cat'").fails_with("exec.failed"), "sh -c");
    on_host("-- sh -c 'id | cat'").exits(0);

    host.sh("mount -o remount,size=$(($(df -k --output=used /run | tail -1) + 200))k /run");
    let cut = on_host("-- seq 100000").exits(0);
    assert_eq!(of_tasks(&cut, "truncated"), json!([true]));
    host.sh("mount -o remount,size=100m /run");

    user.write("odd.py", "#!/usr/bin/python9\n");
    let planned = on_host("--dry-run --script odd.py");
    assert_has(&planned.fails_with("host.tool_missing"), "#! line");

    // A full disk is a common reason to need a command.
    host.sh(
        "rm -r /var/lib/muster; mkdir /var/lib/muster; mount -t tmpfs -o ro none /var/lib/muster",
    );
    on_host("-- true").exits(0);
    wait_for_cleanup(&host);

    host.sh(&format!(
        r#"echo 'command="echo Log in as ubuntu" {}' >/root/.ssh/authorized_keys"#,
        std::fs::read_to_string(lab_file("id.pub")).unwrap().trim()
    ));
    assert_has(
        &on_host("-- true").fails_with("host.command"),
        "Log in as ubuntu",
    );
}

#[test]
fn an_interrupted_command_is_collected_and_a_finished_one_runs_again() {
    needs_lab!();
    let host = Host::light("x-resumed");
    let user = Muster::new();
    user.write("held.sh", HELD_SCRIPT);
    let start = |arguments: &str| {
        user.start(&format!(
            "exec {} {} {arguments}",
            Muster::ssh_flags(),
            host.arg()
        ))
    };

    let first = start("--script held.sh");
    eventually("the first line is shown", || first.stdout() == "before\n");
    first.signal(Signal::INT).exits(130);
    assert_eq!(host.sh("stat -c %a /run/muster-exec.* | sort -u"), "600");

    let other = start("-- echo other").wait_for_log("waiting for an earlier command");
    assert_eq!(
        start("--no-lock -- echo urgent").wait().exits(0).stdout,
        "urgent\n"
    );

    release(&host);
    assert_eq!(other.wait().exits(0).stdout, "other\n");
    assert_eq!(
        start("--script held.sh").wait().exits(0).stdout,
        "before\nafter\n"
    );
    assert_eq!(runs(&host), 1);

    start("--script held.sh").wait().exits(0);
    assert_eq!(runs(&host), 2);
    wait_for_cleanup(&host);

    // The job's own timeout stops a command too.
    host.sh("rm /root/go-on /root/runs");
    let timed = start("--script held.sh --timeout 30s -o json");
    wait_for_start(&host);
    timed.wait().fails_with("exec.timed_out");
}

#[test]
fn a_command_runs_at_most_once_wherever_the_process_dies() {
    needs_lab!();
    let host = Host::light("x-stepped");
    let user = Muster::new();
    user.write("held.sh", HELD_SCRIPT);
    release(&host);
    let run = |fault: &str| {
        let command = format!(
            "ulimit -c 0; MUSTER_FAULT={fault} exec muster exec {} {} --script held.sh -o json",
            Muster::ssh_flags(),
            host.arg()
        );
        Process::start(&mut user.shell(&command)).wait()
    };
    run("repeat").exits(0);
    assert_eq!(runs(&host), 1);

    for point in 1.. {
        host.sh("rm -f /root/runs");
        if run(&point.to_string()).status.is_some() {
            assert!(point > 6, "the faults are not switched on");
            break;
        }

        // Once the final report is stored, running the command again may make a new job.
        let job = user.run("jobs latest -o json").json();
        let result = if job["tasks"][0]["state"] == "succeeded" {
            user.run("watch latest -o json")
        } else {
            run("")
        };

        if result.status == Some(0) {
            assert_eq!(of_tasks(&result, "stdout"), json!(["before\nafter\n"]));
            assert_eq!(runs(&host), 1, "at point {point}");
        } else {
            // This is the moment between storing the step and starting the command.
            assert_eq!(job["tasks"][0]["step"], "run", "at point {point}");
            result.fails_with("exec.unknown");
            assert_eq!(runs(&host), 0, "at point {point}");
        }
    }
}

#[test]
fn a_node_that_muster_has_not_joined_is_reached_at_its_own_address_if_it_is_that_machine() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::light("x-foreign");
    let user = Muster::on(&cluster);
    // The Node is a stand-in for one whose kubelet has stopped.
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: x-foreign, labels: {x: exec}}}");
    let report = |machine_id: &str| {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": host.address}],
            "nodeInfo": {"machineID": machine_id},
        });
        cluster.patch(
            "node x-foreign --subresource status",
            &json!({"status": status}),
        );
    };
    let name = || exec(&user, "-l x=exec --yes --user root -o json -- uname -n");

    report(&host.sh("cat /etc/machine-id"));
    assert_eq!(of_tasks(&name().exits(0), "stdout"), json!(["x-foreign\n"]));
    report("0123456789abcdef0123456789abcdef");
    name().fails_with("host.mismatch");
    exec(&user, &format!("{} -o json -- true", host.arg())).fails_with("host.mismatch");

    exec(&user, "x-absent -- true")
        .exits(2)
        .stderr_has("no node named x-absent");
    cluster.kubectl("delete node x-foreign");
}
