//! The Helm chart, with real pods.

use super::Deployment;
use crate::support::{
    Cluster, Host, Muster, Process, assert_has, eventually, lab_file, mirror, output_of,
    repository, sh,
};

fn helm(arguments: &str) -> String {
    sh(&format!(
        "cd {}; helm {arguments} muster deploy/helm/muster --namespace muster",
        repository().display()
    ))
}

/// Opens a page of the chart's console as the manual says: with a forwarded port, and the link in its log.
fn assert_console_shows(cluster: &Cluster, path: &str, text: &str) {
    let user = Muster::on(cluster);
    let console = "-n muster deployment/muster-console";
    let forward =
        Process::start(&mut user.shell(&format!("exec kubectl port-forward {console} 8642")));
    eventually("the port is forwarded", || {
        forward.stdout().contains("Forwarding")
    });

    let page = output_of(&mut user.shell(&format!(
        "curl -fsS -c cookies $(kubectl logs {console} | grep ^http | tail -n 1) && curl -fsS -b cookies 127.0.0.1:8642{path}"
    )));
    assert_has(&page, text);
    assert_has(&page, "viewer");
}

#[test]
fn it_renders_the_same_each_time_with_no_secret_and_the_manifests_follow_it() {
    needs_lab!();
    let plain = sh(&format!("{}/scripts/manifests", repository().display()));
    let manifests = repository().join("deploy/kubernetes/muster.yaml");
    let committed = std::fs::read_to_string(manifests).unwrap();
    assert_eq!(plain, committed.trim(), "see scripts/manifests");
    assert!(!plain.contains("kind: Secret"));
    assert!(!plain.contains("nodes/proxy"));
    assert!(!plain.contains("eviction"));

    let everything = "template --set serviceMonitor.enabled=true,serviceMonitor.labels.release=p,\
                      prometheusRule.enabled=true \
        --set features.statsProxy=true,features.openshift=true,features.renderNamespaces={a},\
        nodeAgent.sshSecret=s";
    let all = helm(everything);
    let scratch = Muster::new();
    assert_eq!(all, helm(everything));

    let rules = "import sys, yaml; \
                 objects = yaml.safe_load_all(sys.stdin); \
                 rule = next(o for o in objects if o['kind'] == 'PrometheusRule'); \
                 print(yaml.dump(rule['spec']))";
    let checked = sh(&format!(
        r#"python -c "{rules}" <{} | promtool check rules"#,
        scratch.write("all.yaml", &all)
    ));
    assert_has(&checked, "SUCCESS");
    assert!(all.contains("kind: ServiceMonitor"));
    assert!(all.contains("nodes/proxy"));
}

#[test]
fn its_pods_publish_samples_and_join_hosts_under_its_own_roles() {
    needs_deployment!();
    let cluster = Cluster::own_edge("helm");
    let deployment = Deployment::start();
    let worker = Host::new("helm-worker");
    let edge = Host::edge("helm-edge");
    let new_host = Host::new("helm-new");

    Muster::on(&cluster)
        .join(&format!("{} --method kubeadm --approve-csrs", worker.arg()))
        .exits(0);
    let image = deployment.admin.path("image.tar");
    let mirror = mirror();
    sh(&format!(
        "lab image {image} docker.io/library/muster:0.2.0 {}",
        deployment.admin.program.display()
    ));
    sh(&format!(
        "lab keadm-release {}/for-helm",
        lab_file("mirror")
    ));
    for host in [&worker, &edge] {
        sh(&format!(
            "lab on {} ctr -n k8s.io images import - <{image}",
            host.name
        ));
    }
    // What a network add-on and kube-proxy would do.
    worker.sh(&format!(
        "iptables -t nat -A POSTROUTING -s 10.244.0.0/16 -j MASQUERADE
         iptables -t nat -A PREROUTING -d 10.96.0.1 -p tcp -j DNAT --to {}:6443",
        cluster.address()
    ));

    let secret = |name: &str, files: String| {
        cluster.kubectl(&format!("-n muster create secret generic {name} {files}"))
    };
    let creds = |file: String| format!("--from-file muster.creds={file}");
    cluster.kubectl("create namespace muster; kubectl create namespace machines");
    secret(
        "muster-coordinator",
        creds(deployment.file("coordinator/coordinator.creds")),
    );
    secret(
        "muster-cluster-agent",
        creds(deployment.enroll("--cluster prod --site prod")),
    );
    secret(
        "muster-node-agent",
        creds(deployment.enroll("--cluster prod --nodes")),
    );
    secret(
        "muster-console",
        creds(deployment.enroll("--operator console --role viewer")),
    );
    secret(
        "ssh",
        format!(
            "--from-file id_ed25519={} --from-file {}",
            lab_file("id"),
            lab_file("known_hosts")
        ),
    );
    let features = "features.keadmNamespace=kubeedge,features.approveCsrs=true,features.leave=true,\
         features.renderNamespaces={machines}";
    // The tests' build is not optimized, and its code counts as memory.
    let memory = "nodeAgent.resources.limits.memory=256Mi";
    helm(&format!(
        "install --kubeconfig {} --set console.enabled=true,clusterAgent.sshSecret=ssh,{memory},{features}",
        cluster.kubeconfig
    ));
    deployment.wait_for_agents(2);

    let operator = deployment.operator();
    operator
        .run(&format!(
            "join {} --method kubeadm --approve-csrs",
            new_host.arg()
        ))
        .exits(0);
    cluster.assert_joined(&new_host);

    operator
        .run(&format!(
            "join {} --keadm-from {mirror}/for-helm",
            edge.arg()
        ))
        .exits(0);
    cluster.assert_joined(&edge);

    eventually(
        "both DaemonSets report, and the cluster agent reads the rest",
        || {
            let list = operator.run("nodes -o json").exits(0).json();
            let routes: Vec<_> = list["nodes"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|node| node["memory"]["used"].is_f64())
                .map(|node| node["via"].as_str().unwrap())
                .collect();
            list["warnings"][0].is_null() && routes == ["node", "direct", "node"]
        },
    );
    for command in [
        "doctor --method kubeadm",
        "csrs",
        "render --name m --secret --namespace machines",
        "leave helm-new --yes",
    ] {
        operator.run(command).exits(0);
    }
    cluster.kubectl(
        "-n muster wait --for condition=Ready --timeout 150s pods \
             --field-selector spec.nodeName!=helm-new",
    );
    assert_console_shows(&cluster, "/nodes", "helm-edge");
    for (account, right) in [
        ("cluster-agent", "get nodes --subresource proxy"),
        ("cluster-agent", "get secrets -n kube-system"),
        ("node-agent", "list nodes"),
    ] {
        assert_eq!(
            cluster.kubectl(&format!(
                "auth can-i {right} --as system:serviceaccount:muster:muster-{account} || true"
            )),
            "no"
        );
    }
}
