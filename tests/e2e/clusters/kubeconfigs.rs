//! Kubeconfigs load as they do in kubectl.

use crate::support::{Cluster, Muster, assert_has, output_of, public_path, utf16};

/// Returns a kubeconfig whose only context, `shop`, has these fields in its cluster.
fn kubeconfig(cluster: &str) -> String {
    format!(
        "clusters: [{{name: shop, cluster: {{{cluster}}}}}]\n\
         contexts: [{{name: shop, context: {{cluster: shop}}}}]\n\
         current-context: shop\n"
    )
}

#[test]
fn unusual_kubeconfigs_lead_where_kubectl_goes_or_fail_with_the_cause() {
    // Nothing listens on port 1. The CA is "junk" in base64.
    let no_scheme = kubeconfig("server: '127.0.0.1:1'");
    let other_name = kubeconfig("server: 'https://127.0.0.1:1', tls-server-name: api.example");
    let bad_ca = kubeconfig("server: 'https://127.0.0.1:1', certificate-authority-data: anVuaw==");
    let cases = [
        (no_scheme.into_bytes(), "", 3, "http://127.0.0.1:1"),
        (other_name.into_bytes(), "", 3, "https://127.0.0.1:1"),
        (utf16(&bad_ca), "", 2, "no PEM-encoded certificate"),
        (utf16(&bad_ca), "--context other", 2, "contexts are [shop]"),
        (bad_ca.into_bytes(), "", 2, "no PEM-encoded certificate"),
    ];

    for (content, flags, status, cause) in cases {
        let muster = Muster::new();
        std::fs::write(muster.path("config"), content).unwrap();
        let run = muster.run(&format!("clusters --kubeconfig config {flags}"));
        run.exits(status).stderr_has(cause);
    }
}

#[test]
fn other_projects_kubeconfigs_lead_where_kubectl_goes_or_fail_with_the_cause() {
    needs_lab!();
    let cases = [
        ("java-https", "", 3, "http://localhost:443"),
        ("java-tls-server-name", "", 3, "https://192.168.1.1:6443"),
        ("kube-rs-utf8", "", 2, "no PEM-encoded certificate"),
        ("kube-rs-utf16le", "", 2, "no PEM-encoded certificate"),
        (
            "kube-rs-utf16le",
            "--context other",
            2,
            "its contexts are [k3d-promstack]",
        ),
    ];
    for (name, flags, status, words) in cases {
        let Some(file) = public_path(&format!("kubeconfig/{name}.yaml")) else {
            continue;
        };
        let run = Muster::new().run(&format!("clusters --kubeconfig {} {flags}", file.display()));
        run.exits(status).stderr_has(words);
    }
}

#[test]
fn merged_files_relative_paths_and_exec_plugins_work_as_in_kubectl() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::new().with("KUBECONFIG", "absent:a/config:b/config");
    let token = cluster.admin_token("plugged");

    muster.write(
        "a/ca.crt",
        &std::fs::read_to_string(cluster.kubeconfig.replace("admin.conf", "pki/ca.crt")).unwrap(),
    );
    muster.write(
        "a/config",
        "current-context: lab\nclusters: [{name: lab, cluster: {server: 'https://10.77.0.1:6443', \
         certificate-authority: ca.crt}}]",
    );
    muster.write(
        "b/config",
        "current-context: other\nclusters: [{name: lab, \
         cluster: {server: 'https://10.77.0.250'}}]\n\
        contexts: [{name: lab, context: {cluster: lab, user: plugged}}]\n\
        users: [{name: plugged, user: {exec: {apiVersion: client.authentication.k8s.io/v1, \
        command: ./plugin, interactiveMode: Never}}}]",
    );
    let credential = serde_json::json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token},
    });
    muster.write(
        "b/plugin",
        &format!("#!/bin/sh\necho '{credential}'\nexit ${{FAULT:-0}}"),
    );

    let uid =
        output_of(&mut muster.shell(
            "chmod +x b/plugin; kubectl get namespace kube-system -o jsonpath={.metadata.uid}",
        ));
    assert_eq!(
        muster.run("clusters -o json").exits(0).json()[0]["uid"],
        uid
    );
    let failed = muster.with("FAULT", "7").run("clusters").exits(2).text();
    assert_has(&failed, "exec plugin failed");
    assert!(!failed.contains(&token), "{failed}");
}
