//! `muster reboot`, and the steps that it shares with `upgrade` and `patch`.

use serde_json::json;

use super::fixtures::{Install, Shop, TARGET};
use crate::support::{
    Cluster, Host, Muster, Run, assert_has, assert_no_file_has, eventually, lab_file, sh,
};

fn reboot(muster: &Muster, arguments: &str) -> Run {
    let flags = Muster::ssh_flags();
    muster.run(&format!(
        "reboot --yes --soak 0 -o json {flags} {arguments}"
    ))
}

pub(super) fn is_cordoned(cluster: &Cluster, host: &Host) -> bool {
    cluster.node(&host.name).unwrap()["spec"]["unschedulable"] == true
}

/// Asserts that the host is in another boot than `earlier`, and that its Node is Ready in that one.
#[track_caller]
fn assert_rebooted(cluster: &Cluster, host: &Host, earlier: &str) {
    let node = cluster.assert_joined(host);
    assert_ne!(host.boot_id(), earlier);
    assert_eq!(node["status"]["nodeInfo"]["bootID"], host.boot_id());
}

#[test]
fn only_hosts_that_need_it_are_rebooted_and_only_musters_cordon_is_lifted() {
    needs_lab!();
    let cluster = Cluster::own("rebooting");
    let muster = Muster::on(&cluster);
    let hosts = [
        Host::new("reboot-12"),
        Host::with_flags("reboot-13", &["--os", "debian13"]),
    ];
    let [bookworm, trixie] = &hosts;
    muster.join(&bookworm.arg()).exits(0);
    // Muster has no record of this one.
    trixie.sh(&format!(
        "systemctl enable kubelet; {}",
        cluster.join_command()
    ));
    eventually("the Node is Ready", || cluster.is_ready(&trixie.name));
    let boots = hosts.each_ref().map(Host::boot_id);
    let fingerprint = bookworm.fingerprint();

    let planned = reboot(&muster, "--all --dry-run").exits(0);
    planned.stdout_has("reboot the host");
    let skipped = reboot(&muster, "--all --if-required").exits(0);
    skipped.stdout_has("no reboot is required");
    assert_eq!(hosts.each_ref().map(Host::boot_id), boots);
    assert_eq!(bookworm.fingerprint(), fingerprint);

    bookworm.sh("touch /run/reboot-required; systemctl disable kubelet");
    let failure = reboot(&muster, "--all --if-required").fails_with("host.reboot");
    assert_has(&failure, "`systemctl enable kubelet.service`");
    assert_eq!(hosts.each_ref().map(Host::boot_id), boots);

    bookworm.sh("systemctl enable kubelet.service");
    trixie.sh("mkdir -p /boot; touch /boot/vmlinuz-9.9.9-amd64");
    cluster.kubectl("cordon reboot-13");
    reboot(&muster, "--all --if-required --site-concurrency 2").exits(0);
    assert_rebooted(&cluster, bookworm, &boots[0]);
    assert_rebooted(&cluster, trixie, &boots[1]);
    assert!(!is_cordoned(&cluster, bookworm) && is_cordoned(&cluster, trixie));

    cluster.kubectl("label node reboot-13 node-role.kubernetes.io/control-plane=");
    reboot(&muster, "reboot-13").fails_with("node.control_plane");
    let upgrade = muster.run("upgrade reboot-13 --to v1.34.3 --yes -o json");
    assert_has(
        &upgrade.fails_with("node.control_plane"),
        "must be upgraded first",
    );
}

#[test]
#[ignore = "slow"]
fn a_blocked_drain_a_refused_shutdown_and_a_failed_check_are_retried_with_one_reboot() {
    needs_lab!();
    let cluster = Cluster::own("retrying");
    let muster = Muster::on(&cluster);
    let host = Host::new("reboot-once");
    muster.join(&host.arg()).exits(0);
    let first_boot = host.boot_id();
    let retry = |job: &str| muster.run(&format!("retry {job} -o json"));

    run_pod_that_may_not_be_evicted(&cluster);
    host.fake(
        "systemctl",
        r#"case $* in *reboot) echo "Operation inhibited" >&2; exit 1 ;; esac"#,
    );
    let check = "--check 'cat /root/approved'";
    let blocked = reboot(
        &muster,
        &format!("reboot-once --drain-timeout 1h --reboot-timeout 45s {check}"),
    );
    let job = blocked.job();
    assert_has(&blocked.fails_with("drain.blocked"), "--no-drain");
    assert_eq!(
        cluster.kubectl("get events --field-selector reason=NodeNotSchedulable -o name"),
        ""
    );

    cluster.kubectl("delete pdb web");
    let refused = reboot(&muster, "reboot-once --no-drain --reboot-timeout 3s");
    assert_has(&refused.fails_with("reboot.failed"), "Operation inhibited");
    assert_eq!(host.boot_id(), first_boot);

    host.sh("rm /usr/local/bin/systemctl");
    let unchecked = retry(&job);
    let job = unchecked.job();
    assert_has(&unchecked.fails_with("node.check_failed"), "No such file");
    assert_rebooted(&cluster, &host, &first_boot);
    assert!(!is_cordoned(&cluster, &host));

    let second_boot = host.boot_id();
    let exec = format!(
        "exec {} reboot-once -- sh -c 'touch /root/approved'",
        Muster::ssh_flags()
    );
    muster.run(&exec).exits(0);
    retry(&job).exits(0);
    assert_eq!(host.boot_id(), second_boot);

    // The Node still shows Ready after each of these.
    let no_runtime = "reboot-once --check 'systemctl stop containerd; exit 1'";
    reboot(&muster, no_runtime).fails_with("node.check_failed");
    assert!(is_cordoned(&cluster, &host));

    host.sh("systemctl start containerd");
    let no_kubelet = "reboot-once --no-drain --check 'systemctl stop kubelet'";
    let failure = reboot(&muster, no_kubelet).fails_with("node.unhealthy");
    assert_has(&failure, "`muster logs reboot-once --out logs`");
    muster
        .run(&format!(
            "logs reboot-once --out logs {}",
            Muster::ssh_flags()
        ))
        .exits(0);
}

fn run_pod_that_may_not_be_evicted(cluster: &Cluster) {
    let selector = json!({"matchLabels": {"app": "web"}});
    let pod = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "containers": [{"name": "web", "image": "lab.invalid/pause:stand-in"}],
        },
    });
    let items = json!([
        {
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {"selector": selector, "template": pod},
        },
        {
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
            "spec": {"selector": selector, "minAvailable": 1},
        },
    ]);

    cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    cluster.kubectl("wait pdb/web --for=jsonpath={.status.currentHealthy}=1 --timeout 3m");
}

#[test]
#[ignore = "slow"]
fn the_agents_own_host_goes_last_and_two_jobs_never_overlap_on_a_node() {
    needs_deployment!();
    let mut shop = Shop::open("corner");
    let hosts = shop.join(&[
        ("corner-1", TARGET, Install::Binaries),
        ("corner-2", TARGET, Install::Binaries),
    ]);
    move_agent_to(&mut shop, &hosts[0]);
    let boots: Vec<_> = hosts.iter().map(Host::boot_id).collect();

    // A reboot by the other job would interrupt this, or put another boot ID between its two lines.
    let note = "cat /proc/sys/kernel/random/boot_id >>/root/checks";
    let flags = format!("--yes --soak 1s -o json --check ': hunter2; {note}; sleep 2; {note}'");
    let whole_site = shop.start(&format!("reboot --site corner {flags}"));
    let one_node = shop.start(&format!("reboot corner-2 {flags}"));
    one_node.wait().exits(0);
    whole_site.wait().exits(0);

    for (host, boot) in hosts.iter().zip(&boots) {
        assert_rebooted(&shop.cluster, host, boot);
        assert!(!is_cordoned(&shop.cluster, host));
    }
    let lines_per_boot = |host: &Host| host.sh("uniq -c /root/checks | awk '{ print $1 }' | xargs");
    assert_eq!(lines_per_boot(&hosts[0]), "2");
    assert_eq!(lines_per_boot(&hosts[1]), "2 2");

    let first_check = |host: &Host| host.sh("stat -c %W /root/checks").parse::<u64>().unwrap();
    assert!(first_check(&hosts[1]) < first_check(&hosts[0]));
    assert_no_file_has(&shop.deployment.admin.path(""), "hunter2");
}

/// Replaces the site's agent with one that systemd runs on `host`.
fn move_agent_to(shop: &mut Shop, host: &Host) {
    let sheet = format!(
        "site,name,ip\n{},{},{}\n",
        shop.name, host.name, host.address
    );
    let sheet = shop.deployment.admin.write("sites.csv", &sheet);
    shop.deployment
        .enroll(&format!("-i {sheet} --identity {}", lab_file("id")));

    shop.site.agent = None;
    shop.deployment.wait_for_agents(1);
    let installer = shop.deployment.file(&format!("sites/{}", shop.name));
    let home = lab_file(&format!("hosts/{}/root/root/", host.name));
    sh(&format!("cp -r {installer} {home}"));
    host.sh(&format!("sh /root/{}/install.sh", shop.name));
    shop.deployment.wait_for_agents(2);
}
