//! Each check of the chaos run finds a violation that is made on purpose.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::checks::{self, Baseline};
use super::operation::Operation;
use super::testbed::Testbed;
use crate::faults::witness::LOG;
use crate::support::{assert_has, eventually};

/// The position of the site's agent among the testbed's processes.
const SITE_AGENT: usize = 3;

#[test]
#[ignore = "slow"]
fn each_check_finds_its_violation() {
    needs_deployment!();
    let mut testbed = Testbed::behind_nat("tampered");
    testbed.boot_hosts(1);
    let join = Operation::Join.prepare(&mut testbed, 0, "");
    let joined = testbed.ask(&join);
    eventually("nothing is left", || checks::leftovers(&testbed).is_empty());

    false_outcomes_are_found(&testbed, &joined);
    disordered_events_are_found(&testbed, &joined);
    repetitions_are_found(&testbed);
    leftovers_are_found(&testbed);
}

fn false_outcomes_are_found(testbed: &Testbed, joined: &Value) {
    let baseline = Baseline::take(testbed, 0);
    let count = |job: &Value| checks::false_outcomes(testbed, &baseline, job).len();
    assert_eq!(count(joined), 0);

    for kind in ["Exec", "Sync", "Reboot", "Upgrade", "AgentUpgrade", "Leave"] {
        assert_eq!(
            count(&json!({"kind": kind, "tasks": joined["tasks"]})),
            1,
            "{kind}"
        );
    }
    for (code, has_changed) in [("join.failed", true), ("ssh.unreachable", false)] {
        let task = json!({
            "target": "tampered-0",
            "state": "failed",
            "changed": has_changed,
            "failure": {"code": code},
        });
        assert_eq!(
            count(&json!({"kind": "Join", "tasks": [task]})),
            1,
            "{code}"
        );
    }
}

fn disordered_events_are_found(testbed: &Testbed, joined: &Value) {
    eventually("the events are in order", || {
        checks::disordered_events(joined, &checks::events_of(testbed, joined)).is_empty()
    });

    let events = checks::events_of(testbed, joined);
    for lost in 0..events.len() {
        let mut rest = events.clone();
        rest.remove(lost);
        assert_eq!(checks::disordered_events(joined, &rest).len(), 1, "{lost}");
    }
}

fn repetitions_are_found(testbed: &Testbed) {
    let witness = &testbed.witnesses[0];
    let twice = |script: &str, expected: &str| {
        witness.clear_log();
        for _ in 0..2 {
            assert_eq!(checks::repetitions(testbed), [""; 0]);
            witness.host.sh(script);
        }
        assert_has(&checks::repetitions(testbed).concat(), expected);
    };
    twice(&format!("echo command >>{LOG}"), "a command ran twice");
    twice(
        "saved=x systemctl is-enabled --quiet kubelet",
        "an upgrade began twice",
    );

    witness.clear_log();
    for _ in 0..2 {
        let reboot = "reboot tampered-0 --yes --soak 0";
        assert_eq!(checks::repetitions(testbed), [""; 0]);
        testbed.admin().run(reboot).exits(0);
    }
    assert_has(&checks::repetitions(testbed).concat(), "rebooted twice");

    witness.host.sh("kubeadm join 2>/dev/null || true");
    assert_has(
        &checks::repetitions(testbed).concat(),
        "after the Node had registered",
    );
}

fn leftovers_are_found(testbed: &Testbed) {
    let host = &testbed.witnesses[0].host;
    let _command = testbed
        .admin()
        .start("exec tampered-0 -- sh -c 'touch /run/began; sleep 300'");
    eventually("the command holds the lease", || host.has("/run/began"));

    testbed.cluster.kubectl(
        "cordon tampered-0
         kubectl -n kube-system create secret generic token --from-literal description=j1
         kubectl -n kube-system label secret token app.kubernetes.io/managed-by=muster",
    );
    host.sh("touch /etc/systemd/system/muster-rollback.service; rm /usr/bin/kubeadm");
    let found = checks::leftovers(testbed).concat();
    for expected in [
        "a token",
        "a lease",
        "cordoned",
        "muster-rollback",
        "broken version",
    ] {
        assert_has(&found, expected);
    }

    testbed.services.signal(SITE_AGENT, Signal::TERM);
    eventually("the site is found to be lost", || {
        checks::leftovers(testbed).concat().contains("offline")
    });
}
