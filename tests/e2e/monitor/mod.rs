//! Following machines that join by other means, and approving their CSRs.

mod approval;
mod assisted;
mod matching;
mod stages;

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Muster, Run, eventually, sh};

/// The stages among a job's events, each with its CSR's purpose.
fn stages_in<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let name = |reached: &Value| {
        let stage = reached["stage"].as_str()?;
        Some(match reached["csr"]["purpose"].as_str() {
            Some(purpose) if stage.starts_with("csr_") => format!("{purpose}_{stage}"),
            _ => stage.to_owned(),
        })
    };
    events
        .into_iter()
        .filter_map(|event| name(&event["data"]["reached"]))
        .collect()
}

fn events_of(run: &Run) -> Vec<Value> {
    run.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Submits a monitor to a service.
fn detach(user: &Muster, arguments: &str) -> String {
    user.run(&format!("monitor --detach -o json {arguments}"))
        .exits(0)
        .job()
}

#[track_caller]
fn until_told(user: &Muster, job: &str, words: &str) -> String {
    let mut story = String::new();
    eventually(&format!("the job's events say {words:?}"), || {
        story = user.run(&format!("explain {job}")).exits(0).stdout;
        story.contains(words)
    });
    story
}

impl Host {
    fn join_by_hand(&self, command: &str) {
        self.sh(&format!("systemd-run -q {command}"));
    }
}

impl Cluster {
    /// A Node with no machine behind it.
    fn put_node(&self, name: &str, addresses: &[(&str, &str)], ready: Result<(), &str>) {
        let addresses: Vec<_> = addresses
            .iter()
            .map(|(kind, address)| json!({"type": kind, "address": address}))
            .collect();
        let condition = json!({"type": "Ready", "status": if ready.is_ok() { "True" } else { "False" }, "message": ready.err()});
        let pressure =
            json!({"type": "DiskPressure", "status": if ready.is_ok() { "False" } else { "True" }});
        let status = json!({"addresses": addresses, "conditions": [condition, pressure]});
        match self.node(name) {
            None => self.apply(
                &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}).to_string(),
            ),
            Some(_) => drop(self.kubectl(&format!(
                "patch node {name} --subresource status --type merge -p '{}'",
                json!({"status": status})
            ))),
        }
    }

    /// Waits for a CSR of this user that nobody has decided on, and returns its name.
    fn pending_csr_of(&self, user: &str) -> String {
        let mut name = String::new();
        eventually(&format!("{user} has a pending CSR"), || {
            name = self.kubectl(&format!(
                "get csr --no-headers 2>/dev/null | awk '$4 == \"{user}\" && $NF == \"Pending\" && !found++ {{ print $1 }}'"
            ));
            !name.is_empty()
        });
        name
    }

    fn csr_state(&self, name: &str) -> String {
        self.kubectl(&format!(
            "get csr {name} --no-headers | awk '{{ print $NF }}'"
        ))
    }
}

/// The user as whom a `kubeadm join` command signs in.
fn bootstrapper(command: &str) -> String {
    format!(
        "system:bootstrap:{}",
        &command.split("--token ").nth(1).unwrap()[..6]
    )
}

/// A CSR as an honest kubelet makes it, for a test to change.
#[derive(Clone)]
struct Csr {
    user: String,
    subject: String,
    names: String,
    spec: Value,
    /// A shell filter on the PEM.
    filter: String,
}

impl Csr {
    fn client(node: &str, user: &str) -> Self {
        let spec = json!({"signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"]});
        let subject = format!("/O=system:nodes/CN=system:node:{node}");
        Self {
            user: user.into(),
            subject,
            names: String::new(),
            spec,
            filter: "cat".into(),
        }
    }

    fn serving(node: &str, names: &str) -> Self {
        let spec = json!({"signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"]});
        Self {
            names: names.into(),
            spec,
            ..Self::client(node, &format!("system:node:{node}"))
        }
    }

    fn with(mut self, field: &str, value: Value) -> Self {
        self.spec[field] = value;
        self
    }

    /// Returns what kubectl said.
    fn submit(&self, cluster: &Cluster, name: &str) -> String {
        let Self {
            user,
            subject,
            names,
            filter,
            ..
        } = self;
        let extension = if names.is_empty() {
            String::new()
        } else {
            format!("-addext subjectAltName={names}")
        };
        let request = sh(&format!(
            "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null -subj {subject} {extension} | {filter} | base64 -w0"
        ));
        let spec = self.clone().with("request", request.into()).spec;
        let object = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec});
        let group = if user.starts_with("system:node:") {
            "system:nodes"
        } else {
            "system:bootstrappers:kubeadm:default-node-token"
        };
        cluster.kubectl(&format!(
            "create --validate=false --as {user} --as-group {group} -f - <<<'{object}' 2>&1 || true"
        ))
    }

    #[track_caller]
    fn create(&self, cluster: &Cluster, name: &str) {
        crate::support::assert_has(&self.submit(cluster, name), "created");
    }
}
