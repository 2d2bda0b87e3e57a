//! `--node-ip`, `--kubelet-arg`, `--ignore-preflight-errors`, and waivers that reach kubeadm.

use super::internal_ips;
use crate::support::{Cluster, Host, Muster, assert_has, eventually, keadm_release};

#[test]
fn settings_and_waivers_reach_kubeadm_and_the_kubelet() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let host = Host::new("tuned");
    host.sh("echo 0 >/proc/sys/net/ipv4/ip_forward; rm $(command -v losetup)");

    let ignoring = muster.join(&format!(
        "{} --dry-run --ignore-preflight-errors all",
        host.arg()
    ));
    assert!(
        ignoring
            .checks(0, "waived")
            .contains(&"host.ip_forward".to_owned())
    );
    ignoring
        .exits(0)
        .stdout_has("ignoring all of kubeadm's checks");

    let ipv6 = host.ipv6_address();
    muster.write(
        "hosts.csv",
        &format!(
            "name,address,user,node-ip,kubelet-args\n\
             tuned,{0},root,{ipv6} {0},max-pods=33 provider-id=lab://tuned",
            host.address
        ),
    );
    muster
        .join(
            "-i hosts.csv --waive host.ip_forward --ignore-preflight-errors FileExisting-losetup \
             --kubelet-arg max-pods=9 --kubelet-arg 'eviction-hard=memory.available<7Mi'",
        )
        .exits(0);

    let node = cluster.assert_joined(&host);
    assert_eq!(internal_ips(&node), [&ipv6, &host.address]);
    assert_eq!(node["status"]["capacity"]["pods"], "33");
    assert_eq!(node["spec"]["providerID"], "lab://tuned");
    assert_has(
        &host.sh("tr '\\0' ' ' </proc/$(systemctl show kubelet -P MainPID)/cmdline"),
        "--eviction-hard=memory.available<7Mi",
    );

    let output = host.sh("cat /var/lib/muster/output");
    assert_has(
        &output,
        "[WARNING FileContent--proc-sys-net-ipv4-ip_forward]",
    );
    assert_has(&output, "[WARNING FileExisting-losetup]");
}

#[test]
fn edgecore_gets_the_node_ip_and_the_equivalents_of_kubelet_arguments() {
    needs_lab!();
    let cluster = Cluster::edge();
    let muster = Muster::on(&cluster);
    let release = keadm_release(None);
    let host = Host::edge("tuned-edge");
    let arguments = format!(
        "{} --node-ip {} --kubelet-arg max-pods=33 --keadm-from {}",
        host.arg(),
        host.ipv6_address(),
        release.path().display()
    );

    muster.join(&arguments).exits(0);
    assert_eq!(
        cluster.assert_joined(&host)["status"]["capacity"]["pods"],
        "33"
    );
    eventually("the Node has the given address", || {
        internal_ips(&cluster.node(&host.name).unwrap()) == [host.ipv6_address()]
    });
}

#[test]
fn settings_that_cannot_work_are_refused_before_anything_starts() {
    let muster = Muster::new();

    for (arguments, advice) in [
        ("join a b --node-ip 10.0.0.1", "its own nodeIp"),
        ("render --name a b --node-ip 10.0.0.1", "its own nodeIp"),
        ("join a --node-ip 127.0.1.1", "loopback"),
        ("join a --kubelet-arg --node-labels=a=b", "use --label"),
        ("join a --kubelet-arg v=1 --kubelet-arg v=2", "has v twice"),
        (
            "join a --method keadm --kubelet-arg cloud-provider=external",
            "use --set",
        ),
        (
            "render --name a --profile openshift --kubelet-arg v=1",
            "does not use this",
        ),
        ("join a --set 'a.b={fd00::1}'", "as a map"),
    ] {
        muster.run(arguments).exits(2).stderr_has(advice);
    }
}
