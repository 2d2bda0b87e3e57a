//! Input that would take all memory or all time is refused, under a cap on memory.

use muster_messages::refusal::Refusal;
use muster_messages::wire;
use rustix::process::Signal;

use crate::support::{Cluster, Fleet, Host, Muster, Process, Run, assert_has, eventually, sh};

/// Runs `muster` with at most 400 MB of data memory.
fn capped(muster: &Muster, arguments: &str) -> Run {
    Process::start(&mut muster.shell(&format!(
        "ulimit -d 400000; TOKIO_WORKER_THREADS=2 exec muster {arguments}"
    )))
    .wait()
}

/// Returns YAML whose aliases expand to 10 to the power of `levels` copies of `leaf`.
fn alias_bomb(leaf: &str, levels: usize) -> String {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    format!(
        "a0: &a0 {leaf}\n{}hosts: *a{levels}\n",
        (1..=levels).map(level).collect::<String>()
    )
}

#[test]
#[ignore = "slow"]
fn documents_that_explode() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let fleet = Fleet::start();
    for text in [
        alias_bomb("x", 12),
        alias_bomb(&"x".repeat(100_000), 5),
        format!("a: {}", "[".repeat(100_000)),
    ] {
        muster.write("bomb.yaml", &text);
        for command in ["validate -f", "inventory -i", "apply -f"] {
            capped(&muster, &format!("{command} bomb.yaml"))
                .exits(2)
                .stderr_has("bomb.yaml: ");
        }
        for request in ["submit", "status", "upload"] {
            let reply = fleet.python_request(request, &text);
            assert_eq!(reply["body"]["error"]["code"], "request.invalid");
        }
    }
    assert!(fleet.coordinator.unwrap().peak_memory() < 400);
    capped(&muster, "validate -f /dev/zero")
        .exits(2)
        .stderr_has("64 MiB");
}

#[test]
fn templates_that_never_end_or_never_stop_growing() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let endless =
        "{% for a in range(end=99999) %}{% for b in range(end=99999) %}{% endfor %}{% endfor %}";
    let growing = "{% set_global s = 'xx' %}\
                   {% for a in range(end=60) %}{% set_global s = s ~ s %}{% endfor %}";
    for template in [endless, growing] {
        muster.write("own.tera", template);
        let failure = capped(
            &muster,
            "render --name bomb --template own.tera --secret -o json",
        )
        .fails_with("render.template");
        assert_has(&failure, "2 s of CPU time or 256 MiB of memory");
    }
}

#[test]
fn a_host_that_never_stops_talking() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let host = Host::light("babbling");
    host.fake("journalctl", r#"case "$*" in *kubelet*) exec yes ;; esac"#);
    capped(
        &muster,
        &format!(
            "logs {} --out out --max-size 2MiB {}",
            host.arg(),
            Muster::ssh_flags()
        ),
    )
    .exits(0);
    assert_has(&muster.read("out/missing.txt"), "kubelet.log");

    host.write("/root/.bashrc", "yes");
    capped(
        &muster,
        &format!("join -o json {} {}", host.arg(), Muster::ssh_flags()),
    )
    .fails_with("ssh.auth");
}

#[test]
fn archives_that_explode_or_escape() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let host = Host::new("bombed");
    sh(&format!(
        "cd {}; mkdir images; truncate -s 600M manifest.json; touch escaped
        tar -cP --transform s,escaped,../../escaped, escaped manifest.json | \
          gzip -1 >images/a.tgz; rm escaped; cd images; sha256sum a.tgz >SHA256SUMS",
        muster.path("")
    ));
    capped(
        &muster,
        &format!(
            "join --images-from images -o json {} {}",
            host.arg(),
            Muster::ssh_flags()
        ),
    )
    .fails_with("images.archive");
    assert_eq!(sh(&format!("find {} -name escaped", muster.path(""))), "");
}

#[test]
fn garbage_on_every_subject_blocks_nothing() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let _agent = fleet.cluster_agent(&cluster, "prod");
    let user = fleet.user();

    user.write(
        "job.yaml",
        "{apiVersion: muster/v1, kind: Nodes, selector: none, idempotencyKey: k}",
    );
    let job = muster_messages::value::JobId::for_key(&"k".parse().unwrap());
    let own = [
        "tasks.cluster.prod.shared.x",
        "calls.cluster.prod",
        "heartbeats.site.a",
        "tickets.prod.shared.site.a",
        "examinations.prod.shared",
        "renewals.prod",
        "metrics.prod.n",
    ];
    let subjects = own.iter().map(|rest| format!("muster.v1.{rest}")).chain([
        format!("muster.v1.events.prod.{job}.x"),
        "$KV.MUSTER_STATE.job.x".into(),
    ]);
    let mut rng = fastrand::Rng::with_seed(1);
    fleet.with_bus(async |bus| {
        for subject in subjects.collect::<Vec<_>>().iter().cycle().take(450) {
            // The first byte is the format's version, so that the rest reaches the decoder.
            let mut garbage = vec![1];
            garbage.extend((0..rng.usize(..40)).map(|_| rng.u8(..)));
            bus.client()
                .publish(subject.clone(), garbage.into())
                .await
                .unwrap();
        }
        bus.flush().await;
    });
    user.run("submit -f job.yaml").exits(0);
    user.run(&format!("explain {job}")).exits(0);
    let set_aside = || {
        user.run("refused")
            .exits(0)
            .stdout
            .matches("muster.v1.tasks.cluster.prod.shared.x")
            .count()
    };
    eventually("the latest garbage of the queue is set aside", || {
        set_aside() == 10
    });
    assert!(!fleet.coordinator.unwrap().stderr().contains("panicked"));
}

#[test]
fn refusals_keep_their_order_and_outlive_a_coordinator_that_stops_at_once() {
    let mut fleet = Fleet::start();
    let coordinator = fleet.coordinator.take().unwrap();
    let user = fleet.user();
    let report = |numbers: std::ops::Range<u8>| {
        fleet.with_bus(async |bus| {
            for number in numbers {
                let refusal = Refusal::new(
                    jiff::Timestamp::now(),
                    "agent",
                    &number.to_string(),
                    "why",
                    b"",
                );
                bus.client()
                    .publish("muster.v1.calls.site.a", wire::encode(&refusal).into())
                    .await
                    .unwrap();
            }
            // A round trip, so that the server has routed them all.
            bus.jetstream().query_account().await.unwrap();
        });
    };
    let listed = || -> String {
        let all = user.run("refused -o json").exits(0).json();
        all.as_array()
            .unwrap()
            .iter()
            .map(|one| one["subject"].as_str().unwrap())
            .collect()
    };
    report(0..1);
    eventually("the first is stored", || listed() == "0");
    report(1..10);
    coordinator.signal(Signal::TERM).exits(0);
    let _coordinator = fleet.start_coordinator();
    assert_eq!(listed(), "9876543210");
}
