//! Which Node and which CSRs are a machine's, and whether its kubelet runs.

use serde_json::json;

use super::{Csr, detach, events_of, stages_in, wait_for_event};
use crate::support::{Cluster, Fleet, Host, Muster, Process, assert_has, public_path};

/// Starts `muster` with the file `hosts` in its home as /etc/hosts.
fn with_own_dns(muster: &Muster, arguments: &str) -> Process {
    Process::start(&mut muster.shell(&format!(
        "exec unshare --mount sh -c 'mount --bind hosts /etc/hosts && exec muster {arguments}'"
    )))
}

#[test]
fn a_late_ptr_record_finds_the_machines_csrs_and_no_others() {
    needs_lab!();
    let cluster = Cluster::shared("strict").strict();
    let host = Host::light("resolved");
    let muster = Muster::on(&cluster);

    muster.write("hosts", "127.0.0.1 localhost\n");
    let monitor = with_own_dns(&muster, &format!("monitor {}", host.address))
        .wait_for_log("waiting for the machine");
    for node in ["worker-10", "worker-1.b.example", "worker-1"] {
        Csr::client(node, "boot").create(&cluster, &format!("of-{node}-x"));
    }
    Csr::client("worker-1", "boot")
        .with("signerName", json!("example.com/other"))
        .create(&cluster, "other-signer");
    muster.write(
        "hosts",
        &format!("127.0.0.1 localhost\n{} Worker-1.a.example\n", host.address),
    );
    let monitor = monitor.wait_for_log("the client CSR of-worker-1-x is pending");

    cluster.kubectl("certificate deny of-worker-1-x");
    Csr::client("worker-1", "boot")
        .with("usages", json!(["code signing"]))
        .create(&cluster, "unsignable");
    cluster.kubectl("certificate approve unsignable");
    cluster.put_node(
        "worker-1",
        &[("InternalIP", &host.address)],
        Err("starting"),
    );
    Csr::client("worker-1", "system:node:worker-1").create(&cluster, "renewed");
    let monitor = monitor.wait_for_logs(&[
        "of-worker-1-x is denied",
        "unsignable has failed",
        "renewal_csr_pending",
    ]);
    cluster.put_node("worker-1", &[("InternalIP", &host.address)], Ok(()));
    let progress = monitor.wait().exits(0).stderr;
    assert!(!progress.contains("worker-10"), "{progress}");
    assert!(!progress.contains("b.example"), "{progress}");
    assert!(!progress.contains("other-signer"), "{progress}");
}

/// Asserts that a monitor finds `csr`, which is for the Node `node`, by a PTR record that has the
/// host's full name.
fn assert_found_by_full_name(node: &str, csr: &Csr) {
    let cluster = Cluster::shared("strict").strict();
    let host = Host::light(node);
    let muster = Muster::on(&cluster);
    let address = &host.address;
    muster.write(
        "hosts",
        &format!("127.0.0.1 localhost\n{address} {node}.ostest.test.metalkube.org\n"),
    );

    csr.create(&cluster, &format!("from-{node}"));
    with_own_dns(&muster, &format!("monitor {address}"))
        .wait_for_log(&format!("the client CSR from-{node} is pending"));
}

#[test]
fn a_request_is_found_by_its_hosts_full_name() {
    needs_lab!();
    assert_found_by_full_name("short-name", &Csr::client("short-name", "boot"));
}

#[test]
fn a_request_from_openshift_is_found_by_its_hosts_full_name() {
    needs_lab!();
    let Some(request) = public_path("csr/extraworker-0.csr.pem") else {
        return;
    };
    let csr = Csr {
        filter: format!("{{ cat >/dev/null; cat {}; }}", request.display()),
        ..Csr::client("unused", "boot")
    };
    assert_found_by_full_name("extraworker-0", &csr);
}

#[test]
fn addresses_are_compared_as_parsed_and_a_shared_one_needs_a_name() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    // With no agent at the site, nothing is probed.
    let _agent = fleet.cluster_agent(&cluster, "prod");
    let user = fleet.user();
    let job = detach(
        &user,
        "--cluster prod fd77::fa 10.77.1.2 10.77.1.3 shop-b=10.77.1.4",
    );

    cluster.put_node("spelled", &[("InternalIP", "fd77:0:0::00FA")], Ok(()));
    cluster.put_node("outside", &[("ExternalIP", "10.77.1.2")], Ok(()));
    cluster.put_node("near-miss", &[("InternalIP", "10.77.1.30")], Ok(()));
    cluster.put_node("twin-a", &[("InternalIP", "10.77.1.3")], Err("starting"));
    cluster.put_node("twin-b", &[("InternalIP", "10.77.1.3")], Ok(()));
    cluster.put_node("shop-a", &[("InternalIP", "10.77.1.4")], Ok(()));
    wait_for_event(
        &user,
        &job,
        "the address is ambiguous: the Nodes twin-a, twin-b all have 10.77.1.3",
    );
    wait_for_event(
        &user,
        &job,
        "10.77.1.4 belongs to shop-a, not to a Node with the given name",
    );

    cluster.put_node("shop-b", &[("InternalIP", "10.77.1.4")], Ok(()));
    cluster.kubectl("delete node twin-a");
    let status = user.run(&format!("watch -o json {job}")).exits(0).json();
    let nodes: Vec<_> = status["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["node"].as_str().unwrap())
        .collect();
    assert_eq!(nodes, ["spelled", "outside", "twin-b", "shop-b"]);
}

#[test]
fn any_tls_answer_is_a_running_kubelet() {
    needs_lab!();
    let cluster = Cluster::main();
    let tls = Host::new("speaks-tls");
    let plain = Host::new("speaks-http");
    let real = Host::new("no-certificate");

    tls.sh(
        "cd /root; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout \
         key -out cert -subj /CN=other 2>/dev/null
            systemd-run -q -d openssl s_server -www -accept 10250 -cert cert -key key",
    );
    plain.sh("systemd-run -q busybox httpd -f -p 10250");
    // This kubelet has no serving certificate, and answers with an alert. Its Node is in another
    // cluster.
    Muster::on(&Cluster::edge())
        .join(&format!("{} --method kubeadm", real.arg()))
        .exits(0);
    let ipv6 = tls.ipv6_address();

    let muster = Muster::on(&cluster).with("HTTP_PROXY", "http://10.77.0.250:1");
    let run = muster
        .run(&format!(
            "monitor -o jsonl --timeout 20s {ipv6} {} {}",
            real.address, plain.address
        ))
        .exits(1);
    let events = events_of(&run);
    let stages = [0, 1, 2].map(|index| {
        stages_in(
            events
                .iter()
                .filter(|event| event["data"]["index"] == index),
        )
        .join(" ")
    });
    assert_eq!(stages, ["kubelet_running", "kubelet_running", ""]);

    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "--allow 10.77.0.250");
    let user = fleet.user();
    let job = detach(&user, &format!("--cluster prod {}", real.address));
    let explanation = wait_for_event(&user, &job, "is not probed");
    assert_has(&explanation, "site.address_refused");
    assert!(!explanation.contains("kubelet_running"), "{explanation}");
}
