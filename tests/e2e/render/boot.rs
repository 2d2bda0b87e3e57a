//! Hosts that boot user-data through cloud-init.

use serde_json::json;

use super::{KEY, keadm_from, mirrors};
use crate::support::{Cluster, Fleet, Host, Muster, assert_has, eventually, lab_file, mirror, sh};

const FIRST_BOOT: &str = "/var/lib/muster/first-boot";

/// Boots a host with the user-data that `muster render --out out` has written for it.
fn boot(muster: &Muster, name: &str, flags: &[&str]) -> Host {
    let user_data = muster.path(&format!("out/{name}.yaml"));
    Host::with_flags(name, &[flags, &["--user-data", &user_data]].concat())
}

impl Host {
    fn first_boot_result(&self) -> String {
        eventually("the set-up ends", || {
            self.has(&format!("{FIRST_BOOT}/result"))
        });
        self.sh(&format!("cat {FIRST_BOOT}/result"))
    }

    #[track_caller]
    fn assert_set_up(&self, cluster: &Cluster) -> serde_json::Value {
        assert_has(
            &(self.first_boot_result() + &self.sh("journalctl -u muster-first-boot -o cat")),
            "the join has ended",
        );
        eventually("the Node is Ready", || cluster.is_ready(&self.name));
        assert_eq!(self.logins(), 0);
        cluster.assert_joined(self)
    }

    fn assert_a_reboot_runs_nothing(&self) {
        self.reboot();
        let state = "cloud-init status --wait >/dev/null; \
             systemctl show muster-first-boot -P ExecMainPID -P ActiveState | xargs";
        assert_eq!(self.sh(state), "0 inactive");
    }
}

#[test]
fn a_host_boots_into_the_cluster_with_all_its_settings_and_only_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster).with("KEY", KEY);
    sh(&format!(
        "cd {}; head -c 999 /dev/urandom >blob; chmod 640 blob",
        muster.path("")
    ));
    let render = muster
        .start(
            r#"render --name booted --no-install --out out --monitor \
               --label ring=no --taint only=us:NoSchedule \
               --ssh-key "$KEY" --file /etc/shop/blob=blob \
               --command 'echo "it'\''s $0" >>/root/ran' \
               --address 10.77.0.254/24 --gateway 10.77.0.1 --dns 10.77.0.1"#,
        )
        .wait_for_log("waiting for the machine");
    assert_eq!(
        sh(&format!(
            "stat -c %a {0} {0}/booted.yaml | xargs",
            muster.path("out")
        )),
        "700 600"
    );
    let host = boot(&muster, "booted", &[]);
    render.wait().exits(0).stdout_has("is Ready");

    let node = host.assert_set_up(&cluster);
    assert_eq!(node["metadata"]["labels"]["ring"], "no");
    assert_eq!(
        node["spec"]["taints"][0],
        json!({"key": "only", "value": "us", "effect": "NoSchedule"})
    );
    assert_has(&host.sh("ip -4 address show eth0"), "10.77.0.254/24");
    assert_has(&host.sh("cat ~debian/.ssh/authorized_keys"), KEY);
    assert_eq!(
        host.sh("sha256sum </etc/shop/blob"),
        sh(&format!("sha256sum <{}", muster.path("blob")))
    );
    assert_eq!(host.sh("stat -c %a /etc/shop/blob"), "640");

    let token = sh(&format!(
        "grep -oE '[a-z0-9]{{6}}\\.[a-z0-9]{{16}}' {}",
        muster.path("out/booted.yaml")
    ));
    let readable = format!(
        "find /etc /var/lib/cloud /var/lib/muster /var/log /run -type f -perm /077 -exec grep -lF \
         {token} {{}} + || true"
    );
    assert_eq!(host.sh(&readable), "");

    host.assert_a_reboot_runs_nothing();
    assert_eq!(host.sh("cat /root/ran"), "it's sh");
}

#[test]
#[ignore = "slow"]
fn a_bare_host_installs_what_it_lacks_through_a_proxy() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let outside = "--package-mirror http://packages.invalid \
         --registry-mirror registry.k8s.io=http://images.invalid";

    muster
        .run(&format!(
            "render --name unpacked --out out {outside} --proxy {}",
            mirror()
        ))
        .exits(0);
    let host = boot(&muster, "unpacked", &["--bare"]);
    let node = host.assert_set_up(&cluster);
    assert_eq!(
        node["status"]["nodeInfo"]["kubeletVersion"],
        sh("kubeadm version -o short")
    );
    assert_eq!(host.sh("apt-mark showhold | xargs"), "kubeadm kubelet");
    cluster.run_pod_on(&host);
}

#[test]
fn an_edge_node_refuses_a_damaged_keadm_gives_up_and_joins_once_that_is_fixed() {
    needs_lab!();
    let cluster = Cluster::edge();
    let muster = Muster::on(&cluster);
    muster.write("hurry.conf", "[Service]\nEnvironment='MUSTER_PAUSES=1 1'\n");
    let rendered = muster.run(&format!(
        "render --profile keadm --name edge-booted --out out --label ring=on {} {} \
         --file /etc/systemd/system/muster-first-boot.service.d/hurry.conf=hurry.conf",
        mirrors(),
        keadm_from("for-boot")
    ));
    rendered.exits(0).stdout_has("its token expires at 20");
    let archive = format!("{}/for-boot/keadm-*.gz", lab_file("mirror"));
    sh(&format!("echo >>{archive}"));

    let host = boot(&muster, "edge-booted", &["--bare"]);
    assert_has(&host.first_boot_result(), "GAVE UP");
    let journal = host.sh("journalctl --sync; journalctl -u muster-first-boot -o cat");
    assert_eq!(
        journal.matches("does not match its checksum").count(),
        3,
        "{journal}"
    );
    assert!(!host.has("/usr/local/bin/keadm"));
    host.assert_a_reboot_runs_nothing();

    sh(&format!("truncate -s -1 {archive}"));
    host.sh(&format!(
        "rm {FIRST_BOOT}/result; systemctl restart muster-first-boot"
    ));
    assert_eq!(
        host.assert_set_up(&cluster)["metadata"]["labels"]["ring"],
        "on"
    );
}

#[test]
fn a_second_try_keeps_the_users_files_and_a_node_is_not_joined_again() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    muster.write("pull.json", "{}");
    muster.write("etcd.db", "precious");
    muster.write(
        "kubeadm",
        "#!/bin/sh\n[ $1 != join ] || ! mkdir /root/failed || exit 1\n\
         echo $1 >>/root/runs; exec /usr/bin/kubeadm \"$@\"",
    );
    let files = "--file /var/lib/kubelet/config.json=pull.json \
                 --file /usr/local/bin/kubeadm=kubeadm \
                 --file /var/lib/etcd/member/snap/db=etcd.db";

    muster
        .run(&format!(
            "render --name retried --no-install --out out {files} \
             --command 'chmod +x /usr/local/bin/kubeadm'"
        ))
        .exits(0);
    let host = boot(&muster, "retried", &[]);
    host.assert_set_up(&cluster);
    assert_eq!(
        host.sh("cat /root/runs /var/lib/kubelet/config.json | xargs"),
        "reset join {}"
    );
    host.assert_etcd_data_is_kept();

    muster
        .run(&format!(
            "render --name again --profile keadm --out out {} --kubeconfig {}",
            keadm_from("for-again"),
            Cluster::edge().kubeconfig
        ))
        .exits(0);
    let other = super::parsed(&muster.path("out/again.yaml"));
    host.write(
        &format!("{FIRST_BOOT}/run.sh"),
        &super::text_in(&other, "run.sh"),
    );
    host.sh(&format!(
        "rm {FIRST_BOOT}/result; systemctl restart muster-first-boot || true"
    ));
    assert_has(
        &host.first_boot_result(),
        "a node already, since it has /etc/kubernetes/kubelet.conf",
    );
}

#[test]
fn a_machine_from_user_data_belongs_to_its_site() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let user = fleet.user();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("kiosks", "");
    let sheet = user.write(
        "kiosks.csv",
        "name,address,site,labels\nkiosk-1,10.0.0.1,kiosks,ring=kiosk\nelsewhere,10.0.0.1,depot,\n",
    );

    // Only the first machine is told its site. The second learns it from the monitor.
    user.run(&format!(
        "render -i {sheet} --site kiosks --no-install --out out"
    ))
    .exits(0);
    user.run("render kiosk-2 --no-install --out out").exits(0);
    assert!(!user.succeeds("test -e out/elsewhere.yaml"));
    let hosts = ["kiosk-1", "kiosk-2"].map(|name| boot(&user, name, &[]));
    user.run(&format!(
        "monitor --site kiosks kiosk-2={}",
        hosts[1].address
    ))
    .exits(0);

    for host in &hosts {
        let node = host.assert_set_up(&cluster);
        assert_eq!(node["metadata"]["labels"]["muster/site"], "kiosks");
    }

    // User-data that is never used moves no node, and a leave of the site forgets it.
    user.run("render kiosk-1 --site depot --no-install --out spare")
        .exits(0);
    user.run("render kiosk-3 --site kiosks --no-install --out spare")
        .exits(0);
    let listed = user
        .run("nodes --site 'kiosk*' -l ring=kiosk -o json")
        .exits(0)
        .json();
    let [only] = listed["nodes"].as_array().unwrap().as_slice() else {
        panic!("{listed}");
    };
    assert_eq!([&only["name"], &only["site"]], ["kiosk-1", "kiosks"]);

    // The cluster's default site has no agent, so these work only through the right one.
    let ssh = "--user root --timeout 3m";
    let addresses = format!("{} {}", hosts[0].address, hosts[1].address);
    user.run(&format!("hostkeys --site kiosks {addresses}"))
        .exits(0);
    user.run(&format!("logs kiosk-2 --out logs {ssh}")).exits(0);
    assert!(user.succeeds("test -s logs/machines/kiosk-2/kubelet.log"));
    let key = lab_file("id");
    user.run(&format!("leave --site kiosks --yes --identity {key} {ssh}"))
        .exits(0);
    for host in &hosts {
        assert!(cluster.node(&host.name).is_none() && !host.has("/etc/kubernetes/kubelet.conf"));
    }
    user.run("nodes kiosk-3")
        .exits(2)
        .stderr_has("no node named kiosk-3");
}
