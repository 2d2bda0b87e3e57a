//! Clusters that another manages, and what is done across clusters: apply and logs.

mod apply;
mod docker;
mod kubeconfigs;
mod logs;
mod managed;

use crate::support::{Cluster, Muster, eventually, public_file};

/// The releases of Cluster API whose CRDs are used, each with the version that it stores.
const V1BETA1: (&str, &str) = ("capi-v1.9.11", "v1beta1");
const V1BETA2: (&str, &str) = ("capi-v1.14.0", "v1beta2");

/// An API server with Cluster API's CRDs, and no controller.
struct Management {
    cluster: Cluster,
    version: &'static str,
}

impl Management {
    fn start(name: &str, (release, version): (&str, &'static str), kinds: &[&str]) -> Option<Self> {
        let files: Vec<_> = kinds
            .iter()
            .map(|kind| format!("crds/{release}/cluster.x-k8s.io_{kind}.yaml"))
            .collect();
        Some(Self {
            cluster: with_crds(name, &files)?,
            version,
        })
    }

    /// The cluster `shops/NAME`.
    fn add_workload(&self, name: &str, infrastructure: &str, kubeconfig: &str) {
        let reference = self.reference(infrastructure, name);
        self.add(
            "Cluster",
            name,
            &format!("{{infrastructureRef: {reference}}}"),
        );
        self.set_kubeconfig(name, kubeconfig);
    }

    fn set_kubeconfig(&self, name: &str, file: &str) {
        self.cluster.kubectl(&format!(
            "-n shops create secret generic {name}-kubeconfig --from-file value={file} --dry-run=client -o yaml | kubectl apply -f -"
        ));
    }

    fn add_machine(&self, cluster: &str, name: &str, address: &str) {
        let reference = self.reference("SomeMachine", name);
        let spec = format!(
            "{{clusterName: {cluster}, bootstrap: {{dataSecretName: x}}, infrastructureRef: {reference}}}"
        );
        self.add("Machine", name, &spec);
        let status = format!(
            r#"{{"status": {{"addresses": [{{"type": "InternalIP", "address": "{address}"}}]}}}}"#
        );
        self.cluster.kubectl(&format!(
            "-n shops patch machine {name} --subresource status --type merge -p '{status}'"
        ));
    }

    fn add(&self, kind: &str, name: &str, spec: &str) {
        let version = self.version;
        self.cluster.apply(&format!(
            "apiVersion: cluster.x-k8s.io/{version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: shops}}\nspec: {spec}"
        ));
    }

    fn reference(&self, kind: &str, name: &str) -> String {
        let group = match self.version {
            "v1beta1" => "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1",
            _ => "apiGroup: infrastructure.cluster.x-k8s.io",
        };
        format!("{{{group}, kind: {kind}, name: {name}}}")
    }
}

fn with_crds(name: &str, files: &[String]) -> Option<Cluster> {
    let crds = files
        .iter()
        .map(|file| public_file(file))
        .collect::<Option<Vec<_>>>()?;
    let (cluster, scratch) = (Cluster::own(name), Muster::new());
    let file = scratch.write("crds.yaml", &crds.join("\n---\n"));
    cluster.kubectl(&format!(
        "apply --server-side -f {file}; kubectl create namespace shops"
    ));
    // `kubectl wait` fails at once on a CRD that has no conditions yet.
    let established = "wait --for condition=Established crd --all >&2 && echo yes || true";
    eventually("the CRDs are established", || {
        cluster.kubectl(established) == "yes"
    });
    Some(cluster)
}
