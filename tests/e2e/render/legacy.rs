//! The profile for OpenShift 4.1 and 4.2, which needs no cluster.

use std::process::Command;

use serde_json::{Value, json};

use super::{KEY, legacy_flags, parsed, text_in};
use crate::support::{Muster, assert_has, output_of, public_file, repository};

const VERSIONS: [&str; 2] = ["v4.1.7", "v4.2.0"];
const SECRET_FILES: [&str; 3] = [
    "/etc/kubernetes/cloud-config",
    "/etc/kubernetes/kubeconfig",
    "/var/lib/kubelet/config.json",
];

/// Returns what user-data does, whatever its layout and comments.
fn digest(muster: &Muster, user_data: &str) -> Value {
    let script = repository().join("tests/e2e/render/legacy_digest.py");
    let file = muster.write("digested", user_data);
    serde_json::from_str(&output_of(Command::new("python").arg(script).arg(file))).unwrap()
}

/// Changes a sample's digest in each way that `docs/guides/openshift.md` lists as a difference.
fn with_our_differences(mut sample: Value, ours: &Value) -> Value {
    for secret in SECRET_FILES {
        sample["modes"][secret] = "0600".into();
    }
    sample["modes"]["/opt/bin/setup"] = "0700".into();
    sample["runcmd"] = json!([
        "systemctl enable setup.service",
        "systemctl start --no-block setup.service"
    ]);
    let files = &mut sample["files"];

    files["/opt/bin/supervise.sh"] = ours["files"]["/opt/bin/supervise.sh"].clone();
    files["/etc/systemd/system/setup.service"]["[Unit]ConditionPathExists"] =
        json!(["!/var/lib/setup.ended"]);
    files["/etc/systemd/system/setup.service"]["[Service]StandardError"] =
        json!(["journal+console"]);
    let commands = files["/opt/bin/setup"]["commands"].to_string();
    let commands = commands
        .replace(r#""yum install"#, r#""rpm -q cri-o","yum install"#)
        .replace(" -ti ", " ")
        .replace(
            r#"host/usr/bin/hyperkube""#,
            r#"host/usr/bin/hyperkube.new","mv -f /usr/bin/hyperkube.new /usr/bin/hyperkube""#,
        )
        .replace("--now cri-o", "--now crio");
    files["/opt/bin/setup"]["commands"] = serde_json::from_str(&commands).unwrap();
    sample
}

/// Renders with the inputs of the published samples, and returns the digest of the result.
fn render_like_the_samples(muster: &Muster, version: &str) -> Value {
    let inputs = format!(
        "--name my-aws-node --version {version} --cloud-provider aws --dns 8.8.8.8 --dns 1.2.3.4"
    );
    let run = muster
        .run(&format!("render {} {inputs}", legacy_flags(muster)))
        .exits(0);
    assert_has(
        &run.stderr,
        "warning: the CA is not a PEM-encoded certificate",
    );
    assert_has(&run.stderr, "warning: the pull secret has no auths");
    assert!(!muster.home.path().join("state").exists());
    digest(muster, &run.stdout)
}

#[test]
fn it_writes_its_inputs_to_private_files_and_starts_the_kubelet() {
    for version in VERSIONS {
        let ours = render_like_the_samples(&Muster::new(), version);
        let files = &ours["files"];
        assert_eq!(files.as_object().unwrap().len(), 16);

        assert_eq!(files["/etc/kubernetes/cloud-config"], "dummy-cloud-config");
        assert_has(&files["/etc/kubernetes/kubeconfig"].to_string(), "my-token");
        for path in SECRET_FILES {
            assert_eq!(ours["modes"][path], "0600", "{path}");
        }
        let kubelet = &files["/etc/kubernetes/kubelet.conf"];
        assert_eq!(kubelet["clusterDNS"], json!(["8.8.8.8", "1.2.3.4"]));
        let commands = files["/opt/bin/setup"]["commands"].to_string();
        assert_has(&commands, "--now crio");
        assert_has(&commands, "--now kubelet");
    }
}

#[test]
fn it_does_what_the_published_samples_do() {
    let muster = Muster::new();
    for version in VERSIONS {
        let Some(sample) = public_file(&format!("userdata-golden/aws-{version}.golden.yaml"))
        else {
            continue;
        };
        let ours = render_like_the_samples(&muster, version);
        assert_eq!(ours, with_our_differences(digest(&muster, &sample), &ours));
    }
}

#[test]
fn the_provider_and_the_flags_change_what_they_should() {
    let muster = Muster::new().with("KEY", KEY);
    let render = |flags: &str| {
        let run = muster.run(&format!(
            "render {} --name no --version 4.1.0 {flags}",
            legacy_flags(&muster)
        ));
        digest(&muster, &run.exits(0).stdout)
    };
    let vsphere = render(r#"--cloud-provider vsphere --upgrade --ssh-key "$KEY""#);
    assert_eq!(vsphere["hostname"], "no");
    assert_eq!(vsphere["ssh_authorized_keys"], json!([KEY]));
    assert_eq!(vsphere["package_upgrade"], true);
    assert_eq!(vsphere["package_reboot_if_required"], true);
    for part in [
        "hostnamectl set-hostname no",
        "open-vm-tools",
        "enable --now vmtoolsd.service",
        "provider=vsphere",
    ] {
        assert_has(&vsphere.to_string(), part);
    }

    let plain = render("--keep-selinux --keep-firewalld").to_string();
    for part in [
        "setenforce",
        "firewalld",
        "--cloud-",
        "clusterDNS",
        "vm-tools",
        "package_upgrade",
        "authorized_keys",
    ] {
        assert!(!plain.contains(part), "{part} is in {plain}");
    }
}

#[test]
fn a_kubeconfig_gives_only_its_current_context_with_its_files_inlined() {
    let muster = Muster::new().with("OPENSHIFT_DOCKER_CFG", r#"{"auths": {}}"#);
    muster.write("kube/ca.crt", "  the CA\nof b");
    muster.write(
        "kube/config",
        "clusters: [{name: a, cluster: {server: 'https://a'}}, {name: b, \
         cluster: {server: 'https://b', certificate-authority: ca.crt}}]
users: [{name: admin, user: {token: of-admin}}, {name: node, user: {token: of-node}}]
contexts: [{name: c, context: {cluster: b, user: node}}]
current-context: c",
    );
    let render = "render --profile openshift-legacy --name n --version 4.2.1 \
         --bootstrap-kubeconfig kube/config";
    let written = muster
        .run(&format!("{render} --out . -o json"))
        .exits(0)
        .json();
    assert_eq!(
        written,
        serde_json::json!([{"name": "n", "file": "./n.yaml"}])
    );

    let user_data = parsed(&muster.path("n.yaml"));
    assert_eq!(text_in(&user_data, "ca.crt"), "  the CA\nof b");
    assert_eq!(text_in(&user_data, "config.json"), r#"{"auths": {}}"#);
    let kubeconfig = text_in(&user_data, "kubeconfig");
    assert!(kubeconfig.contains("of-node"));
    assert!(kubeconfig.contains("https://b"));
    assert!(!kubeconfig.contains("admin"));
}

#[test]
fn what_would_not_work_is_refused() {
    let muster = Muster::new();
    let flags = legacy_flags(&muster);
    for (more, words) in [
        ("--name 'a; reboot' --version 4.1.0", "is not a Node name"),
        ("--name a", "missing; set the OpenShift version"),
        ("--name a --version v1.29.3", "only OpenShift 4.1 and 4.2"),
        (
            "--name a --version 4.1.0 --address 10.0.0.2/8",
            "does not use this",
        ),
        (
            "--name a --version 4.1.0 --proxy http://proxy",
            "does not use this",
        ),
        (
            "--name a --version 4.1.0 --cloud-provider amazon",
            "is not a cloud provider",
        ),
        ("--name a b --version 4.1.0", "pass --out"),
    ] {
        muster
            .run(&format!("render {flags} {more}"))
            .exits(2)
            .stderr_has(words);
    }

    muster.write("pull.json", " ");
    muster
        .run(&format!("render {flags} --name a --version 4.1.0"))
        .exits(2)
        .stderr_has("not a JSON object");
}
