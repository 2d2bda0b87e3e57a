//! `muster logs`, over SSH.

use super::management::{ApiVersion, Crds, Management};
use crate::support::{Cluster, DEAD_ADDRESS, Fleet, Host, Muster, assert_has, output_of, sh};

const TOKEN: &str = "abcdef.0123456789abcdef";

#[test]
fn a_workload_clusters_logs_arrive_with_one_host_down_and_no_machine_pool_crd() {
    needs_lab!();
    collect_a_workload_clusters_logs(Crds::Minimal);
}

#[test]
fn a_workload_clusters_logs_arrive_with_the_published_crds() {
    needs_lab!();
    collect_a_workload_clusters_logs(Crds::Published);
}

fn collect_a_workload_clusters_logs(crds: Crds) {
    let Some(management) = Management::start("logged", ApiVersion::V1Beta2, crds) else {
        return;
    };
    let host = Host::new(&crds.unique("logged"));
    let muster = Muster::on(&management.cluster);

    management.add_workload("east", "SomeCluster", &Cluster::main().kubeconfig);
    management.add_machine("east", "up", &host.address);
    management.add_machine("east", "down", DEAD_ADDRESS);
    management.add_machine("west", "foreign", &host.address);
    host.write(
        "/var/log/pods/shop_till_1/app/0.log",
        &format!("joining with {TOKEN}"),
    );
    host.sh(
        "logger a-line-in-the-journal; journalctl --sync; echo x >/var/log/pods/$'a\\n..\\n..'",
    );

    muster
        .run(&format!(
            "logs --workload shops/east --out out --user root {}",
            Muster::ssh_flags()
        ))
        .exits(1);
    let file = |name: &str| muster.read(&format!("out/{name}"));
    assert_has(&file("machines/up/journal.log"), "a-line-in-the-journal");
    assert_has(&file("machines/up/containerd.log"), "containerd");
    assert_has(&file("machines/up/kubelet-version.txt"), "Kubernetes v1.");

    let pod = file("machines/up/pods/shop_till_1/app/0.log");
    assert!(pod.starts_with("joining with "), "{pod}");
    assert!(!pod.contains(TOKEN), "{pod}");
    assert_has(&file("resources/machines.yaml"), "name: down");
    for gap in ["machines/down: ", "ssh.unreachable", "machine-pools.yaml"] {
        assert_has(&file("missing.txt"), gap);
    }
    assert_eq!(
        sh(&format!("cd {}; echo * out/machines/*", muster.path(""))),
        "out state out/machines/up"
    );

    host.sh("seq -f '%0400g' 300 | systemd-cat; sleep 1; logger the-newest; journalctl --sync");
    for span in ["", "--since 1h"] {
        muster
            .run(&format!(
                "logs up=root@{} --out out --max-size 64KiB {span} {}",
                host.address,
                Muster::ssh_flags()
            ))
            .exits(0);
        assert_has(&file("machines/up/journal.log"), "the-newest");
    }
}

#[test]
fn collecting_nothing_is_a_failure() {
    needs_lab!();
    let run = Muster::new().run(&format!(
        "logs root@{DEAD_ADDRESS} --out out -o json {}",
        Muster::ssh_flags()
    ));
    run.fails_with("ssh.unreachable");
}

#[test]
#[ignore = "slow"]
fn a_log_of_200_mb_is_streamed_and_can_be_capped() {
    needs_lab!();
    let host = Host::light("verbose");
    let fleet = Fleet::start();
    host.sh("mkdir -p /var/log/pods/p; seq -f '%099g' 2000000 >/var/log/pods/p/0.log");
    let (agent, _home) = fleet.site_agent("default", "");
    let user = fleet.user();

    // Returns the peak memory of the CLI, the agent and the coordinator, in MB.
    let collect = |flags: &str| {
        let script = format!(
            "python -c 'import resource as r, subprocess as s, sys; \
             s.run(sys.argv[1:], stdout=2, check=True)
print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss // 1000)' muster logs {} --out out {flags}",
            host.arg()
        );
        let cli = output_of(&mut user.shell(&script)).parse::<u64>().unwrap();
        [
            cli,
            agent.peak_memory(),
            fleet.coordinator.as_ref().unwrap().peak_memory(),
        ]
    };
    let log = user.path("out/machines/verbose/pods/p/0.log");

    let before = collect("--max-size 1MiB");
    assert!(std::fs::metadata(&log).unwrap().len() <= 1 << 20);
    assert_has(&user.read("out/missing.txt"), "pods/p/0.log");

    let after = collect("");
    assert_eq!(
        sh(&format!("sha256sum <{log}")),
        host.sh("sha256sum </var/log/pods/p/0.log")
    );
    assert!(
        before
            .iter()
            .zip(after)
            .all(|(before, after)| after < before + 50),
        "from {before:?} to {after:?} MB"
    );
}

#[test]
fn a_job_file_that_names_its_cluster_gets_objects_with_no_key_in_them() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("keyed");
    let muster = Muster::on(&cluster);

    muster.join(&host.arg()).exits(0);
    let mark = |end| format!("-----{end} PRIVATE KEY-----");
    let key = format!("{}\n{}\n{}", mark("BEGIN"), "QUJD".repeat(16), mark("END"));
    cluster.kubectl(&format!("annotate node keyed 'note={key}'"));
    muster.write(
        "job",
        "{apiVersion: muster/v1, kind: Logs, cluster: prod, hosts: [{name: keyed, \
         address: keyed}]}",
    );
    let job = muster
        .run(&format!("submit -f job -o json {}", Muster::ssh_flags()))
        .job();
    muster.run(&format!("logs --job {job} --out out"));
    let objects = sh(&format!("cat {}", muster.path("out/resources/nodes/*")));
    assert_has(&objects, "note:");
    assert!(!objects.contains("QUJD"), "{objects}");
}
