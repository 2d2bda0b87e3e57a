//! Every step of each procedure is repeated, and its process is ended before and after it.

use std::cell::{Cell, RefCell};

use super::witness::Witness;
use crate::maintenance::fixtures::{OLD_PATCH, TARGET, source_flags};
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
                // A sync that has done part of its work would make another job, which the first blocks.
                if command.starts_with("sync") {
                    let job = muster.run("jobs -o json").json()[0]["job"].take();
                    muster.run(&format!("resume {}", job.as_str().unwrap()));
                }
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
#[ignore = "slow"]
fn a_join_and_a_leave_survive_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::own("stepped");
    let witness = Witness::of(Host::new("stepped"), 0);
    let muster = Muster::on(&cluster);
    let host = &witness.host;
    let flags = Muster::ssh_flags();
    let joined = |_: &Run| {
        cluster.assert_joined(host);
        assert_eq!(witness.count("start"), 1);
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
#[ignore = "slow"]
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
    let witness = Witness::of(Host::new("unlocked"), 60);
    witness.host.fake("flock", "exit 0");
    let muster = Muster::on(&cluster);
    let _command = muster.start_join(&witness.host.arg());
    eventually("the witness sees two joins", || {
        witness.repetition(&cluster) == Some("two joins ran at once")
    });
}

#[test]
fn a_sync_survives_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("stepped-sync");
    let muster = Muster::on(&cluster);
    muster
        .join(&format!("{} --label turn-0=x", host.arg()))
        .exits(0);

    let turn = Cell::new(0);
    let declare_next = || {
        turn.set(turn.get() + 1);
        let row = format!("{},{},turn-{}=x", host.name, host.address, turn.get());
        muster.write("hosts.csv", &format!("name,ip,labels\n{row}\n"));
    };
    let synced = |_: &Run| {
        let node = cluster.node(&host.name).unwrap();
        let keys = node["metadata"]["labels"].as_object().unwrap().keys();
        let own: Vec<_> = keys.filter(|key| key.starts_with("turn-")).collect();
        assert_eq!(own, [&format!("turn-{}", turn.get())]);
        declare_next();
    };

    declare_next();
    let flags = Muster::ssh_flags();
    let sync = format!("sync -i hosts.csv --limit stepped-sync --yes --user root {flags}");
    at_every_step(&muster, &[(sync, &synced)]);
}

#[test]
#[ignore = "slow"]
fn a_reboot_happens_once_and_leaves_no_cordon_with_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::own("stepped-reboot");
    let host = Host::new("stepped-reboot");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    host.write(
        "/etc/systemd/system/count-boots.service",
        "[Unit]\nBefore=kubelet.service\n\
         [Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo boot >>/var/boots'\n\
         [Install]\nWantedBy=multi-user.target\n",
    );
    host.sh("systemctl enable count-boots");

    // With a key, the command that is given again gets its job even if that has just ended.
    muster.write("key", "first");
    let rebooted = |run: &Run| {
        assert_eq!(host.sh("cat /var/boots; rm /var/boots"), "boot");
        let node = cluster.assert_joined(&host);
        assert_eq!(node["status"]["nodeInfo"]["bootID"], host.boot_id());
        assert_ne!(node["spec"]["unschedulable"], true);
        muster.write("key", &run.job());
    };
    let flags = Muster::ssh_flags();
    let reboot = format!(
        "reboot {} --yes --soak 0 --idempotency-key $(cat key) {flags}",
        host.name
    );
    at_every_step(&muster, &[(reboot, &rebooted)]);
}

#[test]
#[ignore = "slow"]
fn an_upgrade_installs_once_and_leaves_no_cordon_with_a_fault_at_every_step() {
    needs_lab!();
    let cluster = Cluster::own("stepped-upgrade");
    let host = Host::with_flags("stepped-upgrade", &["--kubernetes", OLD_PATCH]);
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    let witness = Witness::of(host, 0);
    let host = &witness.host;
    host.sh("rm /usr/local/bin/kubeadm; mkdir /root/old; cp /usr/bin/kube{adm,let} /root/old");

    let version = || cluster.assert_joined(host)["status"]["nodeInfo"]["kubeletVersion"].take();
    muster.write("key", "first");
    let upgraded = |run: &Run| {
        assert_eq!(version(), TARGET);
        assert_eq!(witness.log(), "upgrade");
        assert_eq!(witness.leftovers(), "");
        assert_ne!(cluster.assert_joined(host)["spec"]["unschedulable"], true);

        host.sh("cp --remove-destination /root/old/* /usr/bin");
        cluster.restart_kubelet(host);
        assert_eq!(version(), OLD_PATCH);
        witness.clear_log();
        muster.write("key", &run.job());
    };
    let upgrade = format!(
        "upgrade {} --yes --to {TARGET} --soak 0 --idempotency-key $(cat key) {} {}",
        host.name,
        source_flags(),
        Muster::ssh_flags()
    );
    at_every_step(&muster, &[(upgrade, &upgraded)]);
}

#[test]
#[ignore = "slow"]
fn a_replacement_joins_once_and_keeps_its_labels_with_a_fault_at_every_step() {
    needs_lab!();
    const NAME: &str = "stepped-replace";
    let cluster = Cluster::own(NAME);
    let muster = Muster::on(&cluster);
    let first = Witness::of(Host::new(NAME), 0);
    let join = format!("{} --label ring=1", first.host.arg());
    muster.join(&join).exits(0);

    let current = RefCell::new(Some(first));
    let reinstall = || {
        current.take();
        cluster.mark_silent(NAME);
        let witness = Witness::of(Host::new(NAME), 0);
        muster.write("host", &witness.host.arg());
        current.replace(Some(witness));
    };
    let replaced = |_: &Run| {
        let witness = current.take().unwrap();
        let node = cluster.assert_joined(&witness.host);
        assert_eq!(node["metadata"]["labels"]["ring"], "1");
        assert_eq!(witness.count("start"), 1);
        drop(witness);
        reinstall();
    };

    reinstall();
    let replace = format!("replace $(cat host) --yes {}", Muster::ssh_flags());
    at_every_step(&muster, &[(replace, &replaced)]);
}
