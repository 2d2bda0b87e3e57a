//! Only a CSR that passes every rule is approved.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Csr, bootstrapper, detach, events_of, stages_in, wait_for_event};
use crate::support::{Cluster, Fleet, Host, Muster, assert_has, eventually, sh, wait_for};

/// Returns the serial number of the kubelet's certificate. It is empty unless the certificate is
/// valid for the host's address and signed by the cluster's CA.
fn verified_serial(cluster: &Cluster, host: &Host) -> String {
    let ca = cluster.kubeconfig.replace("admin.conf", "pki/ca.crt");
    let address = &host.address;
    let client = format!(
        "openssl s_client -connect {address}:10250 -CAfile {ca} -verify_ip {address} \
         -verify_return_error"
    );
    sh(&format!(
        "{client} </dev/null 2>/dev/null | openssl x509 -noout -serial 2>/dev/null || true"
    ))
}

#[test]
fn a_join_with_approval_ends_with_a_certificate_that_verifies_and_its_renewals_go_on() {
    needs_lab!();
    let cluster = Cluster::own("self-signing").strict();
    let host = Host::new("certified");
    let fleet = Fleet::start();

    cluster.kubectl(
        "-n kube-system get configmap kubelet-config -o yaml | sed /serverTLSBootstrap/d | \
         kubectl replace -f -",
    );
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    host.hold_join();
    let job = user
        .run(&format!(
            "join --detach -o json --approve-csrs {}",
            host.arg()
        ))
        .exits(0)
        .job();
    host.wait_for_join();
    Csr::client("certified", &bootstrapper(&cluster.join_command())).create(&cluster, "impostor");
    wait_for_event(&user, &job, "impostor violates the rule requester");
    host.release_join();

    let stages = stages_in(&events_of(
        &user.run(&format!("watch {job} -o jsonl")).exits(0),
    ));
    for stage in [
        "client_csr_issued",
        "joined",
        "serving_csr_issued",
        "ready_csrs_pending",
    ] {
        assert!(stages.contains(&stage.into()), "{stages:?}");
    }

    eventually("the kubelet's certificate verifies", || {
        !verified_serial(&cluster, &host).is_empty()
    });
    let first = verified_serial(&cluster, &host);
    user.run(&format!("join {}", host.arg())).exits(0);

    host.sh("rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet");
    eventually("the certificate is renewed", || {
        let serial = verified_serial(&cluster, &host);
        !serial.is_empty() && serial != first
    });
    Csr::client("certified", "system:node:certified").create(&cluster, "client-renewal");
    eventually("the client certificate is renewed", || {
        cluster.csr_state("client-renewal") == "Approved,Issued"
    });

    host.sh("systemctl stop kubelet");
    cluster.put_node("certified", &[("InternalIP", "10.77.0.251")], Ok(()));
    Csr::serving("certified", "IP:10.77.0.251").create(&cluster, "claimed");
    let judged = || {
        Fleet::python_client(
            &fleet.url,
            &["replay", "muster.v1.events.prod._csrs.certified"],
        )
    };
    eventually("the rule is published", || {
        judged()
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["data"]["rule"] == "names")
    });
    assert_has(&judged().to_string(), r#""name":"client-renewal""#);
    user.run("csrs")
        .exits(0)
        .stdout_has("it requests 10.77.0.251, which Muster did not find");
    assert_eq!(
        ["claimed", "impostor"].map(|name| cluster.csr_state(name)),
        ["Pending"; 2]
    );
    cluster.api_server("stop");
}

#[test]
fn a_csr_that_breaks_one_rule_stays_pending_with_that_rule_named() {
    needs_lab!();
    let cluster = Cluster::shared("strict").strict();
    let fleet = Fleet::start();
    let _agent = fleet.cluster_agent(&cluster, "prod");
    let user = fleet.user();
    let client = Csr::client("ruled", "boot");
    let serving = Csr::serving(
        "ruled",
        "DNS:ruled,DNS:ruled.shop,IP:10.77.2.1,IP:fd77::2:1",
    );
    let names = |names: &str| Csr {
        names: names.into(),
        ..serving.clone()
    };

    client.create(&cluster, "window.client");
    // The job's time starts ten seconds before it, for clocks that differ.
    std::thread::sleep(std::time::Duration::from_secs(11));
    let job = detach(
        &user,
        "--cluster prod --until serving --approve-csrs \
         --bootstrapper boot ruled=10.77.2.1,ruled.shop,fd77::2:1",
    );

    // Each CSR's name starts with the rule that it breaks.
    let before_the_node = [
        (
            "subject.client",
            Csr {
                subject: "/O=system:nodes/O=admins/CN=system:node:ruled".into(),
                ..client.clone()
            },
        ),
        (
            "usages.client",
            client.clone().with(
                "usages",
                json!(["digital signature", "client auth", "server auth"]),
            ),
        ),
        (
            "lifetime.client",
            client
                .clone()
                .with("expirationSeconds", json!(368 * 86_400)),
        ),
        (
            "requester.client",
            Csr {
                user: "boot2".into(),
                ..client.clone()
            },
        ),
        (
            "names.client",
            Csr {
                names: "DNS:ruled".into(),
                ..client.clone()
            },
        ),
    ];
    for (name, csr) in &before_the_node {
        csr.create(&cluster, name);
    }
    // The API server itself refuses a request whose key has not signed it.
    let forged = "openssl req -outform DER | sed s/:nodes/:nodez/ | openssl req -inform DER";
    let forged = Csr {
        filter: forged.into(),
        ..client.clone()
    };
    assert_has(
        &forged.submit(&cluster, "signature.client"),
        "verification failure",
    );
    client.create(&cluster, "honest-client");
    wait_for_event(&user, &job, "honest-client is issued");

    cluster.put_node(
        "ruled",
        &[("InternalIP", "10.77.2.1"), ("InternalIP", "10.77.2.9")],
        Ok(()),
    );
    wait_for_event(&user, &job, "the Node ruled has joined");
    let after_the_node = [
        (
            "format.serving",
            Csr {
                filter: "sed '1i note'".into(),
                ..serving.clone()
            },
        ),
        ("node.client", client.clone()),
        (
            "subject.serving",
            Csr {
                subject: "/CN=system:node:ruled".into(),
                ..serving.clone()
            },
        ),
        (
            "usages.serving",
            serving.clone().with(
                "usages",
                json!(["digital signature", "server auth", "client auth"]),
            ),
        ),
        (
            "requester.serving",
            Csr {
                user: "boot".into(),
                ..serving.clone()
            },
        ),
        ("names.claimed", names("IP:10.77.2.1,IP:10.77.2.9")),
        ("names.prefix", names("DNS:ruled-2")),
        ("names.email", names("DNS:ruled,email:a@b.example")),
        ("names.uri", names("DNS:ruled,URI:spiffe://a")),
        ("names.none", names("")),
    ];
    for (name, csr) in &after_the_node {
        csr.create(&cluster, name);
    }
    wait_for_event(&user, &job, "names.none violates");
    let unreadable = Csr {
        filter: "sed '1i note'".into(),
        ..client.clone()
    };
    unreadable.create(&cluster, "unreadable");
    let listed = wait_for("the agent has seen the unreadable CSR", || {
        let listed = user.run("csrs").exits(0).stdout;
        listed.contains("\nunreadable").then_some(listed)
    });
    assert_has(&listed, "it was requested by boot2, not by boot");
    assert_has(
        listed
            .lines()
            .find(|line| line.starts_with("unreadable"))
            .unwrap(),
        " format ",
    );
    serving.create(&cluster, "honest-serving");

    let mut first_rules = BTreeMap::new();
    for event in events_of(&user.run(&format!("watch {job} -o jsonl")).exits(0)) {
        let csr = &event["data"]["reached"]["csr"];
        if let Some(name) = csr["name"].as_str()
            && let Some(rule) = csr["rule"].as_str()
        {
            first_rules
                .entry(name.to_owned())
                .or_insert(rule.to_owned());
        }
    }
    let held = before_the_node
        .iter()
        .chain(&after_the_node)
        .map(|(name, _)| *name)
        .chain(["window.client"]);
    assert_eq!(
        first_rules,
        held.map(|name| (name.to_owned(), name.split('.').next().unwrap().to_owned()))
            .collect()
    );
    for name in first_rules.keys() {
        assert_eq!(cluster.csr_state(name), "Pending", "{name}");
    }
}

#[test]
fn nothing_is_approved_unasked_or_after_a_cancel() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("unasked");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let cancelled = detach(
        &user,
        &format!(
            "--cluster prod --approve-csrs --until serving unasked={}",
            host.address
        ),
    );

    fleet.wait_for_state(&cancelled, "running");
    user.run(&format!("cancel {cancelled}")).exits(0);
    user.run(&format!("join {}", host.arg())).exits(0);
    let pending = cluster.pending_csr_of("system:node:unasked");
    let timed_out = user.run(&format!(
        "monitor -o json --until serving --timeout 20s {}",
        host.address
    ));
    let failure = timed_out.fails_with("task.expired");
    assert_has(&failure, &format!("kubectl certificate approve {pending}"));
    user.run("csrs")
        .exits(0)
        .stdout_has("automatic approval is not enabled");

    assert_eq!(
        Muster::on(&cluster)
            .join(&format!("{} --approve-csrs", host.arg()))
            .exits(0)
            .json()["tasks"][0]["changed"],
        false
    );
    assert_eq!(cluster.csr_state(&pending), "Approved,Issued");

    // The certificate that was issued before does not count, and Ready does not end a job that has
    // a CSR to approve.
    let flags = Muster::ssh_flags();
    let address = &host.address;
    for command in [
        format!("join --approve-csrs {flags} unasked=root@{address}"),
        format!("monitor --approve-csrs --until ready unasked={address}"),
    ] {
        host.sh("sleep 1; rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet");
        let pending = cluster.pending_csr_of("system:node:unasked");
        Muster::on(&cluster).run(&command).exits(0);
        assert_has(&cluster.csr_state(&pending), "Approved");
        eventually("the kubelet has it", || {
            host.has("/var/lib/kubelet/pki/kubelet-server-current.pem")
        });
    }
}
