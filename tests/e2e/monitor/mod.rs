//! Following machines that join by other means, and approving their CSRs.

mod approval;
mod assisted;
mod matching;
mod stages;

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Muster, Run, assert_has, sh, wait_for};

/// Returns the stages among a job's events, each with its CSR's purpose.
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

/// Submits a monitor to a service, and returns the job's id.
fn detach(user: &Muster, arguments: &str) -> String {
    user.run(&format!("monitor --detach -o json {arguments}"))
        .exits(0)
        .job()
}

/// Waits until `muster explain` shows `text` for a job, and returns all that it shows.
#[track_caller]
fn wait_for_event(user: &Muster, job: &str, text: &str) -> String {
    wait_for(&format!("the job's events say {text:?}"), || {
        let explanation = user.run(&format!("explain {job}")).exits(0).stdout;
        explanation.contains(text).then_some(explanation)
    })
}

impl Host {
    fn join_by_hand(&self, command: &str) {
        self.sh(&format!("systemd-run -q {command}"));
    }
}

impl Cluster {
    /// Creates or updates a Node with no machine behind it. `Err` makes it not Ready, with that
    /// message.
    fn put_node(&self, name: &str, addresses: &[(&str, &str)], ready: Result<(), &str>) {
        let addresses: Vec<_> = addresses
            .iter()
            .map(|(kind, address)| json!({"type": kind, "address": address}))
            .collect();
        let condition = json!({
            "type": "Ready",
            "status": if ready.is_ok() { "True" } else { "False" },
            "message": ready.err(),
        });
        let pressure =
            json!({"type": "DiskPressure", "status": if ready.is_ok() { "False" } else { "True" }});
        let status = json!({"addresses": addresses, "conditions": [condition, pressure]});

        if self.node(name).is_some() {
            let node = format!("node {name} --subresource status --type merge");
            self.patch(&node, &json!({"status": status}));
        } else {
            let node = json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name},
                "status": status,
            });
            self.apply(&node.to_string());
        }
    }

    /// Waits for a CSR of this user that nobody has decided on, and returns its name.
    fn pending_csr_of(&self, user: &str) -> String {
        wait_for(&format!("{user} has a pending CSR"), || {
            let name = self.kubectl(&format!(
                "get csr --no-headers 2>/dev/null | \
                 awk '$4 == \"{user}\" && $NF == \"Pending\" && !found++ {{ print $1 }}'"
            ));
            if name.is_empty() { None } else { Some(name) }
        })
    }

    fn csr_state(&self, name: &str) -> String {
        self.kubectl(&format!(
            "get csr {name} --no-headers | awk '{{ print $NF }}'"
        ))
    }
}

/// Returns the user that a `kubeadm join` command authenticates as.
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
        let spec = json!({
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        });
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
        let spec = json!({
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
        });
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

    /// Tries to create the CSR as its user, and returns kubectl's output.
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
            "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null \
             -subj {subject} {extension} | {filter} | base64 -w0"
        ));
        let spec = self.clone().with("request", request.into()).spec;
        let object = json!({
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "metadata": {"name": name},
            "spec": spec,
        });
        let group = if user.starts_with("system:node:") {
            "system:nodes"
        } else {
            "system:bootstrappers:kubeadm:default-node-token"
        };
        cluster.kubectl(&format!(
            "create --validate=false --as {user} --as-group {group} -f - <<<'{object}' 2>&1 || \
             true"
        ))
    }

    #[track_caller]
    fn create(&self, cluster: &Cluster, name: &str) {
        assert_has(&self.submit(cluster, name), "created");
    }
}
