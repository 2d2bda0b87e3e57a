//! Sites behind real NAT, set up from what `enroll` makes.

use super::{Deployment, serve};
use crate::support::{
    Cluster, Host, Process, assert_has, eventually, keadm_release, lab, lab_file, mirror, sh,
};

#[test]
#[ignore = "slow"]
fn two_sites_with_the_same_addresses_get_artifacts_through_the_cluster_agent_across_an_outage() {
    needs_deployment!();
    let cluster = Cluster::edge();
    let deployment = Deployment::start();
    let software = keadm_release(None);
    let admin = &deployment.admin;
    let directory = software.path().display();
    let releases = format!("{}/for-sites", mirror());

    sh(&format!(
        "cd {directory}; lab edge-image edge.tar; sha256sum edge.tar >SHA256SUMS; ln -s $PWD {}",
        lab_file("mirror/for-sites")
    ));
    let agent_command = format!(
        "agent --stats-via off --kubeconfig {} --images-from {directory}",
        cluster.kubeconfig
    );
    let _coordinator = deployment.coordinator();
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent_command);

    let sheet = admin.write(
        "shops.csv",
        "Shop;Hostname;IP;User\nEast;east-till;192.168.1.21;root\n\
         West;west-till;192.168.1.21;root\n",
    );
    let sites = deployment.enroll(&format!(
        "-i {sheet} --identity {} --binary-url http://10.77.0.1:18080/muster",
        lab_file("id")
    ));
    assert_eq!(sites.matches("192.168.1.0/24").count(), 2, "{sites}");

    let two = admin.write(
        "two.csv",
        "site,name,ip\nnorth,a,10.1.1.1\nnorth,b,10.1.2.1\nsouth,c,10.1.3.1\n",
    );
    let limited = deployment.enroll(&format!("-i {two} --limit a"));
    assert_has(&limited, "10.1.1.0/24,10.1.2.0/24");
    assert!(!limited.contains("south"), "{limited}");
    let web = "mkdir web; ln deployment/sites/west/muster web/; \
         exec python -um http.server -b 10.77.0.1 -d web 18080 >&2";
    let _web = Process::start(&mut admin.shell(web)).wait_for_log("Serving");

    let tills = ["east", "west"].map(|site| {
        lab(&["site", site]);
        Host::with_flags(&format!("{site}-till"), &["--at", &format!("{site}:21")])
    });
    let east = Host::with_flags("east-box", &["--at", "east:2"]);
    sh(&format!(
        "cp -r {} {}",
        deployment.file("sites/east"),
        lab_file("hosts/east-box/root/root/")
    ));
    east.sh("sh /root/east/install.sh");
    let _west = Host::with_flags(
        "west-box",
        &[
            "--at",
            "west:2",
            "--user-data",
            &deployment.file("sites/west/cloud-init.yaml"),
        ],
    );
    deployment.wait_for_agents(3);
    assert_eq!(
        east.sh(&format!(
            "curl -sm 5 {releases}/SHA256SUMS || echo no route"
        )),
        "no route"
    );

    let operator = deployment.operator();
    let scanned = operator
        .run(&format!("hostkeys -i {sheet}"))
        .exits(0)
        .stdout;
    for till in &tills {
        assert_has(&scanned, &till.key_fingerprint());
    }

    lab(&["link", "site:west", "down"]);
    deployment.wait_for_agents(2);
    let flags = format!("--method keadm --keadm-from {releases} --canary 1site --max-failures 0");
    let job = operator
        .run(&format!("join -i {sheet} {flags} --detach -o json"))
        .exits(0)
        .job();
    let states = || operator.run(&format!("jobs {job} -o json")).json()["counts"].to_string();
    eventually("east has joined and west waits", || {
        assert!(
            !states().contains("failed"),
            "{}",
            operator.run(&format!("explain {job}")).text()
        );
        states() == r#"{"waiting":1,"succeeded":1}"#
    });
    operator
        .run(&format!("jobs {job}"))
        .stdout_has("offline, with 1 target waiting: site west");

    lab(&["link", "site:west", "up"]);
    let progress = operator.run(&format!("watch {job}")).exits(0).stderr;
    assert_eq!(
        progress
            .matches("downloading edge.tar through the cluster agent")
            .count(),
        2,
        "{progress}"
    );
    assert_eq!(
        progress.matches("downloading keadm-").count(),
        2,
        "{progress}"
    );
    for till in &tills {
        cluster.assert_joined(till);
    }
}
