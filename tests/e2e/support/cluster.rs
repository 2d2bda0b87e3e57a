//! The lab's clusters.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Host, eventually, lab, sh};

/// A cluster with a real control plane, driven with `kubectl`.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) kubeconfig: String,
    _owned: Option<Arc<Owned>>,
}

/// Removes the named cluster when dropped. Even an idle control plane slows the tests that follow.
struct Owned(String);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = Command::new("lab").args(["drop-cluster", &self.0]).output();
    }
}

impl Cluster {
    /// Refers to the cluster of a kubeconfig file.
    pub(crate) fn at(kubeconfig: String) -> Self {
        Self {
            kubeconfig,
            _owned: None,
        }
    }

    fn owned(kind: &str, name: &str) -> Self {
        Self {
            kubeconfig: lab(&[kind, name]),
            _owned: Some(Arc::new(Owned(name.into()))),
        }
    }

    /// Returns the kubeadm cluster that most tests share.
    pub(crate) fn main() -> Self {
        Self::shared("main")
    }

    /// Returns a kubeadm cluster that stays for the next test that names it.
    pub(crate) fn shared(name: &str) -> Self {
        Self::at(lab(&["cluster", name]))
    }

    /// Starts a kubeadm cluster for one test, and removes it afterward.
    pub(crate) fn own(name: &str) -> Self {
        Self::owned("cluster", name)
    }

    /// Turns off the cluster's automatic approval of CSRs.
    pub(crate) fn strict(self) -> Self {
        self.kubectl(
            "delete --ignore-not-found clusterrolebinding \
             kubeadm:node-autoapprove-{bootstrap,certificate-rotation}",
        );
        self
    }

    /// Stops or starts the API server. `action` is `stop` or `start`.
    pub(crate) fn api_server(&self, action: &str) {
        let name = self.kubeconfig.rsplit('/').nth(1).unwrap();
        lab(&["api", name, action]);
    }

    /// Returns a `kubeadm join` command with a new token, for a join without Muster.
    pub(crate) fn join_command(&self) -> String {
        sh(&format!(
            "kubeadm --kubeconfig {} token create --print-join-command",
            self.kubeconfig
        ))
    }

    /// Returns the shared cluster for both kubeadm and keadm. Its cloudcore is the real one if the
    /// lab has it.
    pub(crate) fn edge() -> Self {
        Self::at(lab(&["kubeedge", "edge"]))
    }

    /// Starts a cluster like [`Cluster::edge`] for one test, and removes it afterward.
    pub(crate) fn own_edge(name: &str) -> Self {
        Self::owned("kubeedge", name)
    }

    /// Returns a cluster whose cloudcore is always the stand-in. It is for the releases of keadm
    /// that only the stand-in simulates.
    pub(crate) fn with_stand_in() -> Self {
        Self::at(lab(&["kubeedge", "stand-in", "--stand-in"]))
    }

    /// Runs `kubectl`, which must succeed. The arguments may go on as a bash script.
    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        sh(&format!(
            "export KUBECONFIG={}; kubectl {arguments}",
            self.kubeconfig
        ))
    }

    /// Runs `kubectl patch`. `arguments` names the object, and may have further flags.
    #[track_caller]
    pub(crate) fn patch(&self, arguments: &str, patch: &Value) {
        self.kubectl(&format!("patch {arguments} -p '{patch}'"));
    }

    pub(crate) fn apply(&self, manifest: &str) {
        self.kubectl(&format!("apply -f - <<'END'\n{manifest}\nEND"));
    }

    /// Returns the IP address on which the API server and cloudcore listen.
    pub(crate) fn address(&self) -> String {
        self.kubectl(
            "config view -o jsonpath='{.clusters[0].cluster.server}' | cut -d/ -f3 | cut -d: -f1",
        )
    }

    /// Returns cloudcore's join token.
    pub(crate) fn edge_token(&self) -> String {
        self.kubectl(
            "-n kubeedge get secret tokensecret \
             -o go-template='{{.data.tokendata | base64decode}}'",
        )
    }

    /// Creates a namespace that looks like cloudcore's, with this token.
    pub(crate) fn add_edge_namespace(&self, name: &str, token: &str) {
        self.kubectl(&format!(
            "create namespace {name}
             kubectl -n {name} create secret generic tokensecret --from-literal=tokendata={token}"
        ));
    }

    /// Creates a service account with the role cluster-admin, and returns a token of it.
    pub(crate) fn admin_token(&self, name: &str) -> String {
        self.kubectl(&format!(
            "create serviceaccount {name} >&2
             kubectl create clusterrolebinding {name} --clusterrole cluster-admin \
               --serviceaccount default:{name} >&2
             kubectl create token {name}"
        ))
    }

    /// Returns this cluster as a new service account sees it, which may only get namespaces. Its
    /// kubeconfig is written to `directory`.
    pub(crate) fn unprivileged(&self, name: &str, directory: &str) -> Self {
        let kubeconfig = format!("{directory}/{name}.yaml");
        self.kubectl(&format!(
            "create serviceaccount {name}
             kubectl create clusterrole {name} --verb get --resource namespaces
             kubectl create clusterrolebinding {name} --clusterrole {name} \
               --serviceaccount default:{name}
             token=$(kubectl create token {name})
             kubectl config view --raw >{kubeconfig}
             export KUBECONFIG={kubeconfig}
             kubectl config set-credentials {name} --token $token
             kubectl config set-context --current --user {name}"
        ));
        Self::at(kubeconfig)
    }

    pub(crate) fn node(&self, name: &str) -> Option<Value> {
        let node = self.kubectl(&format!("get node {name} --ignore-not-found -o json"));
        serde_json::from_str(&node).ok()
    }

    pub(crate) fn is_ready(&self, name: &str) -> bool {
        let conditions = self
            .node(name)
            .and_then(|node| node["status"]["conditions"].as_array().cloned());
        conditions
            .into_iter()
            .flatten()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    }

    /// Marks the Node of a stopped kubelet as the node controller would, which takes it a minute.
    pub(crate) fn mark_silent(&self, node: &str) {
        let condition =
            json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"});
        self.patch(
            &format!("node {node} --subresource status"),
            &json!({"status": {"conditions": [condition]}}),
        );
    }

    /// Restarts a host's kubelet, and waits until the new process reports Ready.
    ///
    /// A kubelet that has just started may first report NotReady, so the old status must not count.
    pub(crate) fn restart_kubelet(&self, host: &Host) {
        host.sh("systemctl daemon-reload; systemctl stop kubelet");
        self.mark_silent(&host.name);
        host.sh("systemctl start kubelet");
        eventually("the restarted kubelet is Ready", || {
            self.is_ready(&host.name)
        });
    }

    /// Asserts that the cluster has a Ready Node with this host's machine id, and returns it.
    #[track_caller]
    pub(crate) fn assert_joined(&self, host: &Host) -> Value {
        assert!(self.is_ready(&host.name), "{} is not Ready", host.name);
        let node = self.node(&host.name).unwrap();
        assert_eq!(
            node["status"]["nodeInfo"]["machineID"],
            host.sh("cat /etc/machine-id")
        );
        node
    }

    /// Counts the bootstrap tokens that Muster has created for a job and not deleted.
    pub(crate) fn tokens_of(&self, job: &str) -> usize {
        let template = r#"{{range .items}}{{.data.description | base64decode}}{{"\n"}}{{end}}"#;
        let selector = "-l app.kubernetes.io/managed-by=muster";
        let descriptions = self.kubectl(&format!(
            "-n kube-system get secrets {selector} -o go-template='{template}'"
        ));
        descriptions.matches(job).count()
    }
}
