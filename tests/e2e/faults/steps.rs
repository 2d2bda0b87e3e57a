//! Every step of each procedure is repeated, and its process is ended before and after it.

use super::witness::Witness;
use crate::support::{Cluster, Host, Muster, Process, Run, assert_has, eventually};

/// A command, and what must hold when it has succeeded.
type Procedure<'a> = (String, &'a dyn Fn(&Run));

/// Runs the procedures in turn, once for each fault. A command that dies is given again.
fn at_every_step(muster: &Muster, procedures: &[Procedure<'_>]) {
    let run = |fault: &str, command: &str| {
        Process::start(&mut muster.shell(&format!(
            "ulimit -c 0; MUSTER_FAULT={fault} exec muster {command} -o json"
        )))
        .wait()
    };

    for (command, check) in procedures {
        check(&run("repeat", command).exits(0));
    }
    for point in 1.. {
        let mut has_died = false;
        for (command, check) in procedures {
            eprintln!("at point {point} of {command}");
            let first = run(&point.to_string(), command);
            if first.status.is_some() {
                check(&first.exits(0));
            } else {
                has_died = true;
                check(&run("", command).exits(0));
            }
        }
        if !has_died {
            assert!(point > 4, "the faults are not switched on");
            return;
        }
    }
}

#[test]
fn a_join_and_a_leave_survive_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::own("stepped");
    let witness = Witness::new("stepped", 0);
    let muster = Muster::on(&cluster);
    let host = &witness.host;
    let flags = Muster::ssh_flags();
    let joined = |_: &Run| {
        cluster.assert_joined(host);
        assert_eq!(witness.log().matches("start").count(), 1);
        assert_eq!(witness.leftovers(), "");
        eventually("no token is left", || cluster.tokens_of("j") == 0);
    };
    let left = |_: &Run| {
        assert!(cluster.node(&host.name).is_none());
        assert!(!host.has("/etc/kubernetes/kubelet.conf"));
        assert_eq!(muster.run("hosts -o json").json(), serde_json::json!([]));
        witness.clear_log();
    };
    at_every_step(
        &muster,
        &[
            (format!("join {flags} {}", host.arg()), &joined),
            (format!("leave --yes {flags} {}", host.arg()), &left),
        ],
    );
}

#[test]
fn the_other_procedures_survive_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::light("stepped-light");
    let muster = Muster::on(&cluster);

    muster.write(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: stepped-, \
         labels: {stepped: ''}}}",
    );
    host.write("/var/log/pods/p/0.log", "once");
    let taken = |name: &str| {
        let content = muster.read(name);
        std::fs::remove_file(muster.path(name)).unwrap();
        content
    };
    let applied = |run: &Run| {
        let made = cluster.kubectl("delete configmaps -l stepped -o name");
        assert_has(
            &made,
            run.json()["tasks"][0]["objects"][0]["name"]
                .as_str()
                .unwrap(),
        );
    };
    at_every_step(
        &muster,
        &[
            ("apply -f map.yaml".into(), &applied),
            (
                format!("logs {} --out out {}", host.arg(), Muster::ssh_flags()),
                &|_| assert_eq!(taken("out/machines/stepped-light/pods/p/0.log"), "once\n"),
            ),
            (format!("hostkeys {}", host.address), &|run| {
                assert_has(&run.stdout, "ssh-ed25519")
            }),
            ("render --name stepped --secret".into(), &|_| {
                assert_eq!(
                    cluster.kubectl("delete secret stepped -o name"),
                    "secret/stepped"
                )
            }),
        ],
    );
}

#[test]
fn the_witness_sees_a_second_join_once_the_hosts_lock_is_taken_away() {
    needs_lab!();
    let cluster = Cluster::main();
    let witness = Witness::new("unlocked", 60);
    witness.host.fake("flock", "exit 0");
    let muster = Muster::on(&cluster);
    let _command = muster.start_join(&witness.host.arg());
    eventually("the witness sees two joins", || {
        witness.double_join(&cluster) == Some("two joins ran at once")
    });
}
