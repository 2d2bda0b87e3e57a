//! What a session survives, and what ends it.

use rustix::process::Signal;
use serde_json::json;

use super::{Shop, audit_entry, person, script};
use crate::support::{Deployment, Muster, Process, eventually, lab, wait_for};

/// How many megabytes a process may grow by while its reader is blocked.
const MAX_GROWTH: u64 = 20;

/// Starts a program that has a terminal and prints a line, and waits for that line.
fn start_sleeping(user: &Muster, shop: &Shop, seconds: u32) -> Process {
    let command = format!("'echo asleep; exec sleep {seconds}'");
    let session = user.start(&format!("ssh -t {} -- {command}", shop.till()));
    eventually("the session is open", || {
        session.stdout().contains("asleep")
    });
    session
}

#[test]
fn a_revocation_and_a_cut_link_end_sessions_while_blocked_readers_outlast_the_coordinator() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("ends", "east", &deployment, &["--light"]);
    let west = Shop::new("ends", "west", &deployment, &["--light"]);
    let (coordinator, _home) = deployment.coordinator();
    let (agent, _machine) = east.agent("");
    let _west_agent = west.agent("");
    let ana = person(&deployment, "ana", "--role admin");
    let bo = person(&deployment, "bo", "--role admin");
    east.pin_till(&ana);
    west.pin_till(&ana);

    let revoked = start_sleeping(&bo, &east, 903);
    let cut_off = start_sleeping(&ana, &west, 904);
    let agent_memory = agent.peak_memory();

    // Each of these has 40 MB to send, and a reader that waits for the file `go`.
    let ssh = format!("muster ssh {}", east.till());
    let wait = "until [ -e go ]; do sleep 0.2; done";
    east.till
        .sh("setsid busybox nc -l -p 7000 -e head -c 40000000 /dev/zero &>/dev/null &");
    eventually("the server listens", || {
        east.till.sh("ss -ltn").contains(":7000")
    });
    let transfers = [
        format!("exec {ssh} -- head -c 40000000 /dev/zero > >({wait}; wc -c >&2)"),
        format!("exec {ssh} -- '{wait}; wc -c >&2' < <(head -c 40000000 /dev/zero)"),
        format!(
            "exec muster proxy {} 7000 > >({wait}; wc -c >&2) < <({wait})",
            east.till()
        ),
    ]
    .map(|command| Process::start(&mut ana.shell(&command)));
    eventually("all are granted", || {
        let log = ana.run("audit -o json").stdout;
        log.matches(r#""started""#).count() == 5
    });

    coordinator.signal(Signal::TERM).exits(0);
    let idle_memory = revoked.peak_memory();
    deployment.admin.run("revoke --operator bo").exits(0);
    lab(&["link", &west.router, "down"]);

    revoked
        .wait()
        .exits(255)
        .stderr_has("credentials were revoked");
    cut_off
        .wait()
        .exits(255)
        .stderr_has("the agent of site west has not answered");
    eventually("both sites have hung up", || {
        !east.till_runs("sleep 903") && !west.till_runs("sleep 904")
    });

    // The readers have now been blocked for longer than a silent session lasts.
    assert!(agent.peak_memory() < agent_memory + MAX_GROWTH);
    for transfer in &transfers {
        assert!(transfer.peak_memory() < idle_memory + MAX_GROWTH);
    }
    ana.write("go", "");
    east.till.sh("touch /root/go");
    for transfer in transfers {
        eventually("every byte is counted", || !transfer.stderr().is_empty());
        assert_eq!(transfer.wait().exits(0).stderr, "40000000\n");
    }

    // The reports have waited for a coordinator.
    let _coordinator = deployment.coordinator();
    audit_entry(
        &ana,
        &json!({"user": "bo", "verified": true, "code": "session.lost"}),
    );
    let offline = ana.run(&format!("ssh {}", west.till())).exits(3);
    offline.stderr_has("site west has no agent online");

    lab(&["link", &west.router, "up"]);
    deployment.wait_for_agents(2);
    ana.run("sites").exits(0);
    // Each end of a TCP connection retransmits on its own timer. So heartbeats can arrive for a
    // while before anything reaches the agent.
    let ssh = format!("ssh {} -- true", west.till());
    eventually("sessions open again", || ana.run(&ssh).status == Some(0));
}

#[test]
fn any_living_agent_of_a_site_relays_unless_it_is_told_to_deny() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("pair", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let ana = deployment.operator();
    let hostname = format!("muster ssh {} -- hostname", east.till());
    let (first, _machine) = east.agent("");
    east.pin_till(&ana);

    // The one that has died was heard last.
    let (second, _machine) = east.agent("");
    deployment.wait_for_agents(2);
    assert_eq!(script(&ana, &hostname), east.till.name);
    drop(second);
    assert_eq!(script(&ana, &hostname), east.till.name);

    let session = start_sleeping(&ana, &east, 905);
    first.signal(Signal::TERM).exits(0);
    session
        .wait()
        .exits(255)
        .stderr_has("the site's agent is stopping");

    let _denying = east.agent("--deny ssh");
    eventually("the coordinator has heard of the new agent", || {
        let run = ana.run(&format!("ssh {} -- true", east.till()));
        run.stderr.contains("`--deny ssh`")
    });
    for command in ["ssh", "proxy"] {
        let refused = ana.run(&format!("{command} {}", east.till())).exits(255);
        refused.stderr_has("`--deny ssh`");
        audit_entry(
            &ana,
            &json!({"action": command, "code": "site.denied", "allowed": false}),
        );
    }
}

/// A process that exits with data unread resets its connection, and NATS may then drop its last
/// frame. That race is lost about once in 100 times, so this takes many sessions.
#[test]
#[ignore = "slow"]
fn a_user_who_leaves_while_output_pours_in_is_recorded_as_having_canceled() {
    const SESSIONS: usize = 300;

    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("flood", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let _agent = east.agent("");
    let ana = deployment.operator();
    east.pin_till(&ana);

    let leave = format!("muster ssh {} -- yes | head -1 || true", east.till());
    for _ in 0..SESSIONS {
        assert_eq!(script(&ana, &leave), "y");
    }

    let mut codes = wait_for("every session has ended", || {
        let log = ana.run("audit -o json").exits(0).json();
        let entries = log.as_array().unwrap().iter();
        let codes: Vec<_> = entries
            .filter_map(|entry| entry.get("code").cloned())
            .collect();
        (codes.len() == SESSIONS).then_some(codes)
    });
    codes.retain(|code| code != "session.canceled");
    assert!(codes.is_empty(), "other outcomes: {codes:?}");
}
