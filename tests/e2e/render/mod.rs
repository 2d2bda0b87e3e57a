//! User-data, and the preparation that it shares with `join --install`.

mod boot;
mod forms;
mod legacy;
mod prepare;
mod quoting;
mod secret;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Muster, eventually, lab_file, mirror, output_of, sh};

/// An authorized key with quotes and a backslash, which must reach the host unchanged.
const KEY: &str = concat!(
    r#"from="10.0.0.1" ssh-ed25519 "#,
    r"AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl CORP\user",
);

/// Parses a file as cloud-init does, with a YAML 1.1 parser.
fn parsed(file: &str) -> Value {
    let convert =
        "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1], 'rb'))))";
    serde_json::from_str(&output_of(
        Command::new("python").args(["-c", convert, file]),
    ))
    .unwrap()
}

#[track_caller]
fn file_in<'a>(user_data: &'a Value, path: &str) -> &'a Value {
    let mut files = user_data["write_files"].as_array().unwrap().iter();
    files
        .find(|file| file["path"].as_str().unwrap().ends_with(path))
        .unwrap_or_else(|| panic!("there is no {path}"))
}

fn text_in(user_data: &Value, path: &str) -> String {
    file_in(user_data, path)["content"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Returns the flags with which a bare host finds its packages and images.
fn mirrors() -> String {
    let mirror = mirror();
    format!(
        "--package-mirror {mirror} --registry-mirror registry.k8s.io={mirror} \
         --registry-mirror docker.io={mirror}"
    )
}

/// Publishes keadm on the mirror, and returns the flag that finds it.
pub(crate) fn keadm_from(directory: &str) -> String {
    let mirror = mirror();
    sh(&format!(
        "lab keadm-release {}/{directory}",
        lab_file("mirror")
    ));
    format!("--keadm-from {mirror}/{directory}")
}

/// Returns the flags that render the legacy profile offline, from the inputs of its published
/// samples.
fn legacy_flags(muster: &Muster) -> String {
    let kubeconfig = json!({
        "clusters": [
            {
                "name": "",
                "cluster": {
                    "server": "https://server:443",
                    "certificate-authority-data": "bXktY2VydA==",
                },
            },
        ],
        "users": [{"name": "", "user": {"token": "my-token"}}],
    });

    muster.write("bootstrap.yaml", &kubeconfig.to_string());
    muster.write("cloud.conf", "dummy-cloud-config");
    muster.write(
        "pull.json",
        r#"{"registry": {"user": "user", "pass": "pss"}}"#,
    );
    "--profile openshift-legacy --bootstrap-kubeconfig bootstrap.yaml --cloud-config cloud.conf \
     --pull-secret pull.json"
        .to_owned()
}

impl Cluster {
    /// Runs a pod on the host. Unlike a Ready Node, that proves the pause image, the cgroup driver
    /// and the CNI plugins.
    fn run_pod_on(&self, host: &Host) {
        let spec = json!({
            "nodeName": host.name,
            "automountServiceAccountToken": false,
            "containers": [{"name": "sleep", "image": "registry.k8s.io/pause:1"}],
        });
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": host.name},
            "spec": spec,
        });
        self.apply(&pod.to_string());
        eventually("a pod runs", || {
            self.kubectl(&format!(
                "get pod {} -o jsonpath={{.status.phase}}",
                host.name
            )) == "Running"
        });
    }
}
