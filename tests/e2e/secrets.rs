//! Secrets stay secret, and users' text stays text.

use crate::support::{
    Cluster, Fleet, Host, Muster, assert_has, assert_no_file_has, eventually, keadm_release,
    lab_file, output_of, sh,
};

const PASSWORD: &str = "m4rker 'pass\"word $(x)";

fn add_sudoer(host: &Host) {
    host.write("/root/password", &format!("ops:{PASSWORD}"));
    host.sh("useradd -m -G sudo ops && chpasswd </root/password");
}

/// Asserts that a secret is in none of the texts, and in no file of these users.
#[track_caller]
fn assert_nowhere(secret: &str, texts: &[String], users: &[&Muster]) {
    assert!(secret.len() >= 16, "{secret} is too short to search for");
    for text in texts {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
    for user in users {
        assert_no_file_has(&user.path(""), secret);
    }
}

#[test]
fn a_bootstrap_token_and_a_password_reach_no_output_log_or_store() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("leaky");
    let fleet = Fleet::start();

    add_sudoer(&host);
    host.before_kubeadm_join(
        "if [ ! -e /root/config ]; then
           cp -p \"${2#--config=}\" /root/config; ps -eo args >/root/processes
           mkdir -p /etc/kubernetes/pki; touch /etc/kubernetes/pki/ca.crt
           echo \"error: I leak $(cat /root/password) and $(grep -o '\"token\":\"[^\"]*' \
             /root/config)\"; exit 1
         fi",
    );
    let (cluster_agent, cluster_home) = fleet.cluster_agent(&cluster, "prod");
    let (site_agent, site_home) = fleet.agent(&format!(
        "--role site --site prod --known-hosts {}",
        lab_file("known_hosts")
    ));
    let user = fleet
        .user()
        .with("MUSTER_SSH_PASSWORD", PASSWORD)
        .with("MUSTER_LOG", "trace");

    let failed = user.run(&format!("join -o json leaky=ops@{}", host.address));
    let job = failed.job();
    let mut texts = vec![failed.text()];
    let failure = failed.fails_with("join.failed");
    assert_has(&failure, "I leak ops:[redacted] and");
    eventually("the token is deleted", || cluster.tokens_of(&job) == 0);
    assert_eq!(host.sh("stat -c %a /root/config"), "600");
    assert!(!host.has("/run/muster"));

    texts.push(
        user.run(&format!("join -o jsonl leaky=ops@{}", host.address))
            .exits(0)
            .text(),
    );
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join reset join");

    texts.extend([
        cluster_agent.stderr(),
        site_agent.stderr(),
        fleet.coordinator.as_ref().unwrap().stderr(),
    ]);
    texts.push(host.sh("cat /root/processes; journalctl -o cat"));
    let token = host.sh("grep -o '\"token\":\"[^\"]*' /root/config | cut -d. -f2");
    // The search can see into the store, since it finds the rest of the message.
    let store = fleet.admin.path("jetstream");
    assert_has(&sh(&format!("grep -rlF 'I leak' {store}")), "MUSTER_EVENTS");
    for secret in [token.as_str(), PASSWORD] {
        assert_nowhere(
            secret,
            &texts,
            &[&fleet.admin, &cluster_home, &site_home, &user],
        );
    }
}

#[test]
fn cloudcores_token_is_redacted_from_the_journal() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("bad-token");

    add_sudoer(&host);
    let real = cluster.edge_token();
    let marker = "MARKERsignatureThatCloudcoreRefuses";
    let forged = format!("{}.{marker}", real.rsplit_once('.').unwrap().0);
    cluster.add_edge_namespace("forged", &forged);
    let address = cluster.address();

    let muster = Muster::on(&cluster)
        .with("MUSTER_SSH_PASSWORD", PASSWORD)
        .with("MUSTER_LOG", "trace");
    let run = muster.run(&format!(
        "join -o json ops@{} --known-hosts {} --keadm-from {} --keadm-version v1.23.1 \
         --kubeedge-namespace forged --cloudcore {address}:10000",
        host.address,
        lab_file("known_hosts"),
        release.path().display()
    ));
    let texts = [run.text()];
    let failure = run.fails_with("join.failed");
    assert_has(&failure, "timed out waiting");
    assert_has(&failure, "[redacted]");
    assert_has(&host.sh("journalctl -u edgecore -o cat"), marker);
    for secret in [marker, PASSWORD] {
        assert_nowhere(secret, &texts, &[&muster]);
    }
}

#[test]
fn shell_syntax_in_a_name_label_or_host_path_is_refused() {
    let muster = Muster::new();
    for arguments in [
        "'a;id=h'",
        "'$(id)@h'",
        "'h`id`'",
        "h --label 'a=$(id)'",
        "h --label 'a;id=b'",
        "h --taint 'a=b|id:NoSchedule'",
        "h --cert-path '/etc/$(id)'",
        "h --runtime-endpoint '/run/a b;id'",
        "h --image-repository 'r&id'",
        "h --set 'a=b,c=`id`'",
        "h --cloudcore '$(id):1'",
        "h --keadm-version '1.20.0;id'",
    ] {
        muster
            .run(&format!("join {arguments}"))
            .exits(2)
            .stderr_has(" is not ");
    }
    assert!(!muster.home.path().join("state").exists());
}

#[test]
fn shell_syntax_in_local_paths_and_in_an_archive_stays_text() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("odd-paths");
    let odd = "a b;touch pwned $(touch pwned) '`touch pwned`";
    let muster = Muster::on(&cluster).with("ODD", odd);
    let repack = format!(
        "set -e; mkdir \"$ODD\" && cp {id} \"$ODD/id\" && cd \"$ODD\" && \
         name=$(basename {release}/keadm-*.tar.gz)
         mkdir \"$ODD\" && tar -xzf {release}/$name -C \"$ODD\" --strip-components 1 && \
           tar -czf $name \"$ODD\"
         sha512sum $name >checksum_$name.txt",
        id = lab_file("id"),
        release = release.path().display()
    );

    output_of(&mut muster.shell(&repack));
    let known_hosts = lab_file("known_hosts");
    muster
        .run(&format!(
            r#"join {} --known-hosts {known_hosts} --identity "$ODD/id" \
               --keadm-from "$ODD" --state-dir "$ODD/state""#,
            host.arg()
        ))
        .exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.sh("find / -xdev -name pwned"), "");
    assert_eq!(sh(&format!("find {} -name pwned", muster.path(""))), "");
}
