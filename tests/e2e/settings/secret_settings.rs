//! Secrets in `--set` and `--command` reach the host, and neither the store nor an event.

use crate::support::{Cluster, Fleet, Host, Muster, assert_has, assert_no_file_has, keadm_release};

const PASSWORD: &str = "s3cr3t-of-the-broker";

fn set_password() -> String {
    format!("--set modules.eventBus.mqttPassword={PASSWORD}")
}

#[test]
fn a_service_keeps_secret_settings_from_its_store_and_its_events() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent(
        "prod",
        &format!("--keadm-from {}", release.path().display()),
    );
    let host = Host::edge("discreet");
    let user = fleet.user();

    let join = format!("join {} {} -o jsonl", host.arg(), set_password());
    let planned = user.run(&format!("{join} --dry-run")).exits(0).text();
    assert_has(&planned, "modules.eventBus.mqttPassword=…");
    let joined = user.run(&join).exits(0).text();
    assert_has(&host.sh("cat /etc/kubeedge/config/edgecore.yaml"), PASSWORD);

    let render = format!("render --name later --command 'login {PASSWORD}' --out . -o jsonl");
    let rendered = user.run(&render).exits(0).text();
    assert_has(&user.read("later.yaml"), &format!("login {PASSWORD}"));

    assert!(![planned, joined, rendered].concat().contains(PASSWORD));
    assert_no_file_has(&fleet.admin.path(""), PASSWORD);

    let embedded = Muster::on(&cluster);
    let arguments = format!("--dry-run --keadm-from {}", release.path().display());
    embedded
        .join(&format!("{} {arguments} {}", host.arg(), set_password()))
        .exits(0);
    assert_no_file_has(&embedded.path(""), PASSWORD);
}
