//! A node that has joined can be reached, runs pods, and comes back after a reboot.

use super::{assert_says, run_pod};
use crate::support::{Cluster, Host, Muster, assert_has, eventually, keadm_release};

#[test]
fn an_untidy_host_becomes_a_node_that_works_and_comes_back_after_a_reboot() {
    needs_lab!();
    let cluster = Cluster::own("from-ubuntu");
    let host = Host::new("vagrant");
    cluster.kubectl(
        "-n kube-system get configmap kubelet-config -o yaml |
         sed 's|^    kind: KubeletConfiguration|&\\n    resolvConf: /run/systemd/resolve/resolv.conf|' |
         kubectl replace -f -",
    );
    host.sh(
        "ip link add nat0 type veth peer name nat1; ip address add 10.0.2.15/24 dev nat0
         ip link set nat0 up; ip link set nat1 up; ip route replace default via 10.0.2.2 dev nat0
         printf '127.0.0.1 localhost\\n127.0.1.1 vagrant\\n' >/etc/hosts
         echo https_proxy=http://127.0.0.1:9 >>/etc/environment
         echo renamed-at-boot >/etc/hostname
         systemctl --quiet disable containerd",
    );

    let run = Muster::on(&cluster).join(&host.arg()).exits(0);

    assert!(
        !run.checks(0, "warning")
            .contains(&"host.node_ip".to_owned())
    );
    let node = cluster.assert_joined(&host);
    assert_eq!(node["status"]["addresses"][0]["address"], host.address);
    run_pod(&cluster, &host);

    host.reboot();
    let boot = host.sh("cat /proc/sys/kernel/random/boot_id");
    eventually("the Node is Ready in the new boot", || {
        let node = cluster.node(&host.name).unwrap();
        node["status"]["nodeInfo"]["bootID"] == boot && cluster.is_ready(&host.name)
    });
}

#[test]
fn a_kubelet_that_the_api_server_cannot_reach_is_a_warning() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("walled-in");
    let muster = Muster::on(&cluster);
    host.sh("iptables -A INPUT -i eth0 -p tcp --dport 1000:20000 --syn -j REJECT --reject-with icmp-host-prohibited");

    let absent = muster.join(&format!("{} --node-ip 10.77.0.250", host.arg()));
    assert_has(&absent.fails_with("host.node_ip"), &host.address);
    let run = muster.join(&format!("{} --node-ip {}", host.arg(), host.address));

    assert_says(&run.exits(0), "warning", "host.node_ip", "no route to host");
    cluster.assert_joined(&host);
}

#[test]
#[ignore = "slow"]
fn a_service_that_crashes_after_its_join_command_has_ended_is_named_early() {
    needs_lab!();
    let release = keadm_release(None);
    let host = Host::edge("late-crash");
    host.sh("rm /dev/kmsg");

    let from = format!("--keadm-from {}", release.path().display());
    let run = Muster::on(&Cluster::edge()).join(&format!("{} {from}", host.arg()));

    let message = &run.exits(1).json()["tasks"][0]["failure"]["message"];
    assert_has(message.as_str().unwrap(), "/dev/kmsg");
}

#[test]
#[ignore = "slow"]
fn a_webhook_that_keeps_the_node_out_is_named_early() {
    needs_lab!();
    let cluster = Cluster::own("guarded");
    let host = Host::new("unwelcome");
    let muster = Muster::on(&cluster);
    cluster.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
          metadata: {name: gate}, webhooks: [{name: gate.example.test, sideEffects: None,
          admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: gone}},
          rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [nodes]}]}]}",
    );

    let dry_run = format!("--dry-run {}", host.arg());
    let failure = muster.join(&dry_run).fails_with("node.never_registered");
    assert_has(&failure, "gate.example.test");

    let run = muster.join(&host.arg()).exits(1);
    let message = &run.json()["tasks"][0]["failure"]["message"];
    assert_has(message.as_str().unwrap(), "gate.example.test");

    cluster.kubectl("delete validatingwebhookconfiguration gate");
    muster.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);

    // This policy allows the real Node, and denies the sample.
    cluster.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
          metadata: {name: names}, spec: {matchConstraints: {resourceRules: [{apiGroups: [''],
          apiVersions: [v1], operations: [CREATE], resources: [nodes]}]},
          validations: [{expression: \"object.metadata.name.startsWith('un')\"}]}}",
    );
    cluster.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
          metadata: {name: names}, spec: {policyName: names, validationActions: [Deny]}}",
    );
    eventually("the policy is in force", || {
        let report = muster.run("doctor --method kubeadm").exits(0);
        report.text().contains("refuses a sample Node")
    });
}
