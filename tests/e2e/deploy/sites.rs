//! Sites behind real NAT, set up from what `enroll` makes.

use super::{Deployment, serve};
use crate::support::{
    Cluster, Host, Process, assert_has, eventually, keadm_release, lab, lab_file, mirror, sh,
};

#[test]
fn two_sites_with_the_same_addresses_join_with_software_from_head_office_and_one_waits_until_it_is_back()
 {
    needs_deployment!();
    let (cluster, deployment, software) =
        (Cluster::edge(), Deployment::start(), keadm_release(None));
    let (admin, folder, releases) = (
        &deployment.admin,
        software.path().display(),
        format!("{}/for-sites", mirror()),
    );
    sh(&format!(
        "cd {folder}; lab edge-image edge.tar; sha256sum edge.tar >SHA256SUMS; ln -s $PWD {}",
        lab_file("mirror/for-sites")
    ));
    let head_office = format!(
        "agent --stats-via off --kubeconfig {} --images-from {folder}",
        cluster.kubeconfig
    );
    let _running = (
        deployment.coordinator(),
        serve(&deployment.enroll("--cluster prod"), &head_office),
    );

    let sheet = admin.write(
        "shops.csv",
        "Shop;Hostname;IP;User\nEast;east-till;192.168.1.21;root\nWest;west-till;192.168.1.21;root\n",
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
    assert!(
        limited.contains("10.1.1.0/24,10.1.2.0/24") && !limited.contains("south"),
        "{limited}"
    );
    let web = "mkdir web; ln deployment/sites/west/muster web/; exec python -um http.server -b 10.77.0.1 -d web 18080 >&2";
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
        assert_has(
            &scanned,
            &till.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2"),
        );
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
    assert_has(
        &operator.run(&format!("jobs {job}")).stdout,
        "offline, with 1 target waiting: site west",
    );

    lab(&["link", "site:west", "up"]);
    let story = operator.run(&format!("watch {job}")).exits(0).stderr;
    assert_eq!(
        (
            story.matches("fetching edge.tar from head office").count(),
            story.matches("fetching keadm-").count()
        ),
        (2, 2),
        "{story}"
    );
    tills
        .iter()
        .for_each(|till| drop(cluster.assert_joined(till)));
}
