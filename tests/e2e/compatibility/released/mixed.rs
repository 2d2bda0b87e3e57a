//! Released and current programs in one service.

use std::path::Path;

use muster_messages::job::{Job, JobKind};
use serde_json::json;

use crate::render::keadm_from;
use crate::support::scripted::{JobAgents, ScriptedAgent};
use crate::support::{Cluster, Fleet, Host, Muster, Process};

/// The binary that each part of a service runs.
struct Versions<'a> {
    cli: &'a Path,
    cluster_agent: &'a Path,
    site_agent: &'a Path,
}

fn start_agent(fleet: &Fleet, program: &Path, arguments: &str) -> (Process, Muster) {
    fleet.agent_on(fleet.user().running(program), arguments)
}

/// Takes one host through every released kind of job, with the current coordinator.
fn run_every_released_kind(name: &str, versions: &Versions<'_>) {
    let cluster = Cluster::main();
    let host = Host::new(name);
    let fleet = Fleet::start();
    let cluster_role = format!(
        "--role cluster --cluster prod --kubeconfig {}",
        cluster.kubeconfig
    );
    let _cluster_agent = start_agent(&fleet, versions.cluster_agent, &cluster_role);
    let _site_agent = start_agent(&fleet, versions.site_agent, "--role site --site prod");
    let user = fleet.user().running(versions.cli);
    let run = |command: &str| user.run(command).exits(0);

    run(&format!("hostkeys {}", host.address)).stdout_has(&host.key_fingerprint());
    user.join(&format!("{} --dry-run", host.arg())).exits(0);
    let job = user.join(&host.arg()).exits(0).job();
    cluster.assert_joined(&host);
    assert_eq!(cluster.tokens_of(&job), 0);

    run(&format!("monitor {name}="));
    run(&format!("render --name {name}-next")).stdout_has("#cloud-config");
    run("nodes").stdout_has(name);
    let nodes = user.write("nodes.yaml", "{apiVersion: muster/v1, kind: Nodes}");
    run(&format!("submit -f {nodes}"));
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let manifest = user.write("object.json", &object.to_string());
    run(&format!("apply -f {manifest}")).stdout_has("created");
    run(&format!("logs {name} --out logs {}", Muster::ssh_flags()));
    assert!(user.succeeds("grep -rq kubelet logs"));

    run("hosts").stdout_has(name);
    run("agents").stdout_has("online");
    run("clusters").stdout_has("prod");
    run("jobs").stdout_has(&job);
    run(&format!("watch {job}"));
    run(&format!("explain {job}"));
    user.run("doctor").stdout_has("cluster prod");

    user.leave(name).exits(0);
    assert_eq!(cluster.node(name), None);
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
}

#[test]
fn the_released_cli_and_site_agent_work_with_the_current_coordinator_and_cluster_agent() {
    let released = released_binary!();
    needs_lab!();
    let versions = Versions {
        cli: &released,
        cluster_agent: &Muster::new().program,
        site_agent: &released,
    };
    run_every_released_kind("old-site", &versions);
}

#[test]
fn the_released_cluster_agent_works_with_the_current_coordinator_cli_and_site_agent() {
    let released = released_binary!();
    needs_lab!();
    let current = Muster::new().program;
    let versions = Versions {
        cli: &current,
        cluster_agent: &released,
        site_agent: &current,
    };
    run_every_released_kind("old-cluster", &versions);
}

#[test]
fn the_current_agent_clears_a_join_that_the_released_one_failed() {
    let released = released_binary!();
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("old-failure");
    host.before_kubeadm_join(
        "[ -e /root/once ] || { mkdir -p /etc/kubernetes/pki; \
         touch /etc/kubernetes/pki/ca.crt /root/once; exit 1; }",
    );

    let old_user = Muster::on(&cluster).running(&released);
    old_user.join(&host.arg()).fails_with("join.failed");
    Muster::on(&cluster).join(&host.arg()).exits(0);

    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join reset join");
}

#[test]
fn the_released_cli_lists_its_own_kinds_after_a_job_of_every_kind() {
    let released = released_binary!();
    let fleet = Fleet::start();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let api = fleet.api();
    let user = fleet.user().running(&released);

    let jobs: Vec<_> = JobKind::ALL
        .iter()
        .map(|kind| (kind, api.submit(json!(Job::example(kind).unwrap()))))
        .collect();

    let list = user.run("jobs").exits(0).stdout;
    for (kind, job) in jobs {
        assert_eq!(list.contains(&job), kind.is_in_first_release(), "{kind}");
        if !kind.is_in_first_release() {
            user.run(&format!("watch {job}")).stderr_has("upgrade");
        }
    }
}

#[test]
fn the_released_store_cli_and_agent_work_after_a_job_of_every_kind_has_run() {
    let released = released_binary!();
    let current = Muster::new().program;
    let mut fleet = Fleet::start_server(Muster::new().running(&released));
    let old_coordinator = fleet.start_coordinator();
    let _old_site = start_agent(
        &fleet,
        &released,
        "--role site --site old --allow 127.0.0.1",
    );
    let old_user = fleet.user().running(&released);
    let scan = || {
        let run = old_user.run("hostkeys 192.0.2.1 --site old -o json");
        assert_eq!(
            run.json()["tasks"][0]["failure"]["code"],
            "site.address_refused"
        );
        run.job()
    };
    let first = scan();
    let before = old_user.run(&format!("jobs {first} -o json")).json();

    drop(old_coordinator);
    fleet.admin.program = current;
    fleet.coordinator = Some(fleet.start_coordinator());
    let api = fleet.api();
    for kind in JobKind::ALL {
        let job = &Job::example(kind).unwrap();
        let site = ScriptedAgent::site(&job.targets()[0].site).start(&fleet);
        let cluster = ScriptedAgent::cluster(&job.cluster()).start(&fleet);
        let id = api.submit(json!(job));
        JobAgents {
            id: &id,
            job,
            site: &site,
            cluster: &cluster,
        }
        .succeed();
        assert_eq!(api.wait_for_end(&id)["state"], "succeeded", "{kind}");
        site.stop();
        cluster.stop();
    }

    scan();
    assert_eq!(
        old_user.run(&format!("jobs {first} -o json")).json(),
        before
    );
    let listed = old_user.run("jobs -o json").exits(0).json();
    let released_kinds = JobKind::ALL
        .iter()
        .filter(|kind| kind.is_in_first_release());
    assert_eq!(listed.as_array().unwrap().len(), released_kinds.count() + 2);
    for command in ["hosts", "agents", "refused"] {
        old_user.run(command).exits(0);
    }
}

#[test]
fn a_released_agent_is_given_the_released_kinds_and_no_other() {
    let released = released_binary!();
    let fleet = Fleet::start();
    let api = fleet.api();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let only_loopback = "--role site --site default --name elder --allow 127.0.0.1";
    let _site = start_agent(&fleet, &released, only_loopback);

    // The agent shows that it has read the task by refusing the address.
    let scan = api.submit(json!(Job::example(&JobKind::HostKeys).unwrap()));
    let failure = &api.wait_for_end(&scan)["tasks"][0]["failure"];
    assert_eq!(failure["code"], "site.address_refused");

    for kind in JobKind::ALL {
        let job = Job::example(kind).unwrap();
        if !kind.is_in_first_release() && job.spec().placement(0).unwrap().runs_at_site {
            let waiting = api.wait_for_task(&api.submit(json!(job)), 0, "waiting");
            assert!(waiting["message"].as_str().unwrap().contains("elder"));
        }
    }
}

/// A cloud limits the size of user-data, so any growth could break a job that used to fit.
#[test]
fn user_data_is_no_larger_than_the_first_releases() {
    let released = released_binary!();
    needs_lab!();
    let cluster = Cluster::edge();

    for flags in [
        "--profile kubeadm".to_owned(),
        format!("--profile keadm {}", keadm_from("for-sizes")),
    ] {
        let size = |user: Muster| {
            let run = user.run(&format!("render --name sized {flags}"));
            run.exits(0).stdout.len()
        };
        let before = size(Muster::on(&cluster).running(&released));
        let now = size(Muster::on(&cluster));
        assert!(now <= before, "{flags}: {before} bytes have become {now}");
    }
}
