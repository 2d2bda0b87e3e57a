//! The lab's clusters and hosts.

use std::process::Command;
use std::sync::Arc;

use serde_json::Value;

use super::{eventually, output_of};

/// On the lab's network, and never given to a host.
pub(crate) const DEAD_ADDRESS: &str = "10.77.0.250";
const ETCD_DATA: &str = "/var/lib/etcd/member/snap/db";

#[track_caller]
pub(crate) fn lab(arguments: &[&str]) -> String {
    output_of(Command::new("lab").args(arguments))
}

pub(crate) fn lab_file(name: &str) -> String {
    format!("{}/{name}", std::env::var("MUSTER_LAB").unwrap())
}

/// A folder with one release of keadm: the stand-in for a `version`, and else the real one if the lab has it.
pub(crate) fn keadm_release(version: Option<&str>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    lab(&["keadm-release", folder.path().to_str().unwrap()]
        .into_iter()
        .chain(version)
        .collect::<Vec<_>>());
    folder
}

/// The URL of the lab's packages, images and proxy.
pub(crate) fn mirror() -> String {
    lab(&["mirror"])
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) kubeconfig: String,
    _owned: Option<Arc<Owned>>,
}

/// Removes a test's own cluster, since even an idle control plane takes CPU time from the tests that follow.
struct Owned(String);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = Command::new("lab").args(["drop-cluster", &self.0]).output();
    }
}

impl Cluster {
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

    /// Allows kubeadm alone.
    pub(crate) fn main() -> Self {
        Self::shared("main")
    }

    /// Allows kubeadm alone, and stays for the next test that names it.
    pub(crate) fn shared(name: &str) -> Self {
        Self::at(lab(&["cluster", name]))
    }

    /// Allows kubeadm alone, for a test that needs the whole cluster to itself.
    pub(crate) fn own(name: &str) -> Self {
        Self::owned("cluster", name)
    }

    /// Approves no CSR by itself.
    pub(crate) fn strict(self) -> Self {
        self.kubectl(
            "delete --ignore-not-found clusterrolebinding kubeadm:node-autoapprove-{bootstrap,certificate-rotation}",
        );
        self
    }

    /// `stop` or `start`.
    pub(crate) fn api_server(&self, action: &str) {
        lab(&["api", self.kubeconfig.rsplit('/').nth(1).unwrap(), action]);
    }

    /// A `kubeadm join` for a person to run, with a token of its own.
    pub(crate) fn join_command(&self) -> String {
        super::sh(&format!(
            "kubeadm --kubeconfig {} token create --print-join-command",
            self.kubeconfig
        ))
    }

    /// Allows both methods. Its cloudcore is the real one if the lab has it.
    pub(crate) fn edge() -> Self {
        Self::at(lab(&["kubeedge", "edge"]))
    }

    pub(crate) fn own_edge(name: &str) -> Self {
        Self::owned("kubeedge", name)
    }

    /// Its cloudcore is always the stand-in, for the releases of keadm that only the stand-in can play.
    pub(crate) fn with_stand_in() -> Self {
        Self::at(lab(&["kubeedge", "played", "--stand-in"]))
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &str) -> String {
        super::sh(&format!(
            "export KUBECONFIG={}; kubectl {arguments}",
            self.kubeconfig
        ))
    }

    pub(crate) fn apply(&self, manifest: &str) {
        self.kubectl(&format!("apply -f - <<'END'\n{manifest}\nEND"));
    }

    /// Where its API server and its cloudcore listen.
    pub(crate) fn address(&self) -> String {
        self.kubectl(
            "config view -o jsonpath='{.clusters[0].cluster.server}' | cut -d/ -f3 | cut -d: -f1",
        )
    }

    pub(crate) fn edge_token(&self) -> String {
        self.kubectl("-n kubeedge get secret tokensecret -o go-template='{{.data.tokendata | base64decode}}'")
    }

    /// A namespace that looks like cloudcore's, with this token.
    pub(crate) fn add_edge_namespace(&self, name: &str, token: &str) {
        self.kubectl(&format!("create namespace {name}; kubectl -n {name} create secret generic tokensecret --from-literal=tokendata={token}"));
    }

    /// The same cluster as a service account that has no role.
    pub(crate) fn as_nobody(&self, name: &str, folder: &str) -> Self {
        let kubeconfig = format!("{folder}/{name}.yaml");
        self.kubectl(&format!(
            "create serviceaccount {name}
             kubectl create clusterrole {name} --verb get --resource namespaces
             kubectl create clusterrolebinding {name} --clusterrole {name} --serviceaccount default:{name}
             token=$(kubectl create token {name}); kubectl config view --raw >{kubeconfig}; export KUBECONFIG={kubeconfig}
             kubectl config set-credentials {name} --token $token; kubectl config set-context --current --user {name}"
        ));
        Self::at(kubeconfig)
    }

    pub(crate) fn node(&self, name: &str) -> Option<Value> {
        serde_json::from_str(&self.kubectl(&format!("get node {name} --ignore-not-found -o json")))
            .ok()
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

    /// Asks the cluster, not Muster, whether this very machine is a Ready Node.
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

    pub(crate) fn tokens_of(&self, job: &str) -> usize {
        let template = r#"{{range .items}}{{.data.description | base64decode}}{{"\n"}}{{end}}"#;
        let selector = "-l app.kubernetes.io/managed-by=muster";
        self.kubectl(&format!(
            "-n kube-system get secrets {selector} -o go-template='{template}'"
        ))
        .matches(job)
        .count()
    }
}

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) address: String,
}

impl Host {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            address: lab(&["host", name]),
        }
    }

    /// With KubeEdge's installation image.
    pub(crate) fn edge(name: &str) -> Self {
        Self {
            name: name.into(),
            address: lab(&["edge-host", name]),
        }
    }

    /// With no runtime and no Kubernetes.
    pub(crate) fn bare(name: &str) -> Self {
        Self::with_flags(name, &["--bare"])
    }

    pub(crate) fn with_flags(name: &str, flags: &[&str]) -> Self {
        Self {
            name: name.into(),
            address: lab(&[&["host", name], flags].concat()),
        }
    }

    /// Runs only sshd.
    pub(crate) fn light(name: &str) -> Self {
        Self {
            name: name.into(),
            address: lab(&["host", name, "--light"]),
        }
    }

    /// As an argument of `muster join`.
    pub(crate) fn arg(&self) -> String {
        format!("{}=root@{}", self.name, self.address)
    }

    /// Runs a script as root, unseen by sshd.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        lab(&["on", &self.name, "bash", "-euc", script])
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.sh(&format!("if [ -e {path} ]; then echo yes; fi")) == "yes"
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        lab(&[
            "on",
            &self.name,
            "sh",
            "-c",
            r#"mkdir -p "$(dirname "$0")" && printf '%s\n' "$1" >"$0""#,
            path,
            content,
        ]);
    }

    /// Stands in for a program, for what a lab host can't really be: another CPU, or a machine with its own clock.
    pub(crate) fn fake(&self, program: &str, script: &str) {
        let path = format!("/usr/local/bin/{program}");
        self.write(
            &path,
            &format!("#!/bin/sh\n{script}\nexec /usr/bin/{program} \"$@\""),
        );
        self.sh(&format!("chmod +x {path}"));
    }

    /// Has `script` run ahead of each `kubeadm join`, and logs every join and reset to /var/log/kubeadm-runs.
    pub(crate) fn before_kubeadm_join(&self, script: &str) {
        let wrapper = format!(
            "#!/bin/bash\ncase $1 in join | reset) echo \"$*\" >>/var/log/kubeadm-runs ;; esac\n\
             if [ \"$1\" = join ]; then\n{script}\nfi\nexec /usr/bin/kubeadm \"$@\""
        );
        self.write("/usr/local/bin/kubeadm", &wrapper);
        self.sh("chmod +x /usr/local/bin/kubeadm");
    }

    /// Makes `kubeadm join` stop at its start until [`Host::release_join`].
    pub(crate) fn hold_join(&self) {
        self.before_kubeadm_join("until [ -e /run/go-on ]; do sleep 0.1; done");
    }

    pub(crate) fn wait_for_join(&self) {
        eventually("the join starts", || self.has("/var/log/kubeadm-runs"));
    }

    pub(crate) fn release_join(&self) {
        self.sh("touch /run/go-on");
    }

    /// `join` or `reset`, for each time that kubeadm ran.
    /// Gives the host the data directory of an etcd that kubeadm did not set up.
    pub(crate) fn add_etcd_data(&self) {
        self.write(ETCD_DATA, "precious");
    }

    #[track_caller]
    pub(crate) fn assert_etcd_data_is_kept(&self) {
        assert_eq!(self.sh(&format!("cat {ETCD_DATA}")), "precious");
    }

    pub(crate) fn kubeadm_runs(&self) -> String {
        self.sh("cut -d' ' -f1 /var/log/kubeadm-runs | xargs")
    }

    /// Differs if a file of the join or of Muster was touched, or the node's service restarted.
    pub(crate) fn fingerprint(&self) -> String {
        self.sh("find /etc/kubernetes /etc/kubeedge /usr/local/bin /var/lib/muster -printf '%p %s %C@\\n' 2>/dev/null | sort
                 systemctl show kubelet edgecore -p MainPID")
    }

    pub(crate) fn logins(&self) -> usize {
        self.sh("journalctl --sync; journalctl -t sshd -o cat")
            .matches("Accepted ")
            .count()
    }

    pub(crate) fn reboot(&self) {
        lab(&["reboot", &self.name]);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = Command::new("lab").args(["drop", &self.name]).output();
    }
}
