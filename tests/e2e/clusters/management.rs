//! API servers that have the CRDs of Cluster API or Karmada, and none of their controllers.

use serde_json::{Value, json};

use crate::support::{Cluster, Muster, eventually, public_file};

/// Where a test's CRDs come from.
#[derive(Clone, Copy)]
pub(super) enum Crds {
    /// The small ones in `crds/`, which are always there.
    Minimal,
    /// The full ones that the project publishes. The test is skipped without them.
    Published,
}

impl Crds {
    /// Returns a name for a cluster, host or account that differs between the two variants of a
    /// test, since they may run at the same time.
    pub(super) fn unique(self, name: &str) -> String {
        match self {
            Self::Minimal => name.to_owned(),
            Self::Published => format!("{name}-full"),
        }
    }
}

/// A version of Cluster API's resources.
#[derive(Clone, Copy)]
pub(super) enum ApiVersion {
    V1Beta1,
    V1Beta2,
}

impl ApiVersion {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::V1Beta1 => "v1beta1",
            Self::V1Beta2 => "v1beta2",
        }
    }

    fn minimal_crds(self) -> &'static str {
        match self {
            Self::V1Beta1 => include_str!("crds/cluster-api-v1beta1.yaml"),
            Self::V1Beta2 => include_str!("crds/cluster-api-v1beta2.yaml"),
        }
    }

    /// Reads the CRDs of Cluster and Machine from a release that stores this version.
    fn published_crds(self) -> Option<String> {
        let release = match self {
            Self::V1Beta1 => "capi-v1.9.11",
            Self::V1Beta2 => "capi-v1.14.0",
        };
        let clusters = public_file(&format!("crds/{release}/cluster.x-k8s.io_clusters.yaml"))?;
        let machines = public_file(&format!("crds/{release}/cluster.x-k8s.io_machines.yaml"))?;
        Some(format!("{clusters}\n---\n{machines}"))
    }
}

/// A Cluster API management cluster. Its objects are in the namespace `shops`.
pub(super) struct Management {
    pub(super) cluster: Cluster,
    version: ApiVersion,
}

impl Management {
    /// Starts a cluster for one test. Returns `None` if published CRDs are wanted and missing.
    pub(super) fn start(name: &str, version: ApiVersion, crds: Crds) -> Option<Self> {
        let manifests = match crds {
            Crds::Minimal => version.minimal_crds().to_owned(),
            Crds::Published => version.published_crds()?,
        };
        Some(Self {
            cluster: start_with_crds(&crds.unique(name), &manifests),
            version,
        })
    }

    /// Adds the workload cluster `shops/NAME`, with an infrastructure object of this kind.
    pub(super) fn add_workload(&self, name: &str, infrastructure_kind: &str, kubeconfig: &str) {
        let spec = json!({"infrastructureRef": self.reference(infrastructure_kind, name)});
        self.add("Cluster", name, spec);
        self.set_kubeconfig(name, kubeconfig);
    }

    /// Stores a file as the kubeconfig Secret of a workload cluster.
    pub(super) fn set_kubeconfig(&self, name: &str, file: &str) {
        self.cluster.kubectl(&format!(
            "-n shops create secret generic {name}-kubeconfig --from-file value={file} \
             --dry-run=client -o yaml | kubectl apply -f -"
        ));
    }

    /// Adds a Machine with this address to a workload cluster.
    pub(super) fn add_machine(&self, cluster: &str, name: &str, address: &str) {
        let spec = json!({
            "clusterName": cluster,
            "bootstrap": {"dataSecretName": "x"},
            "infrastructureRef": self.reference("SomeMachine", name),
        });
        self.add("Machine", name, spec);

        let patch = json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        let machine = format!("-n shops machine {name} --subresource status --type merge");
        self.cluster.patch(&machine, &patch);
    }

    fn add(&self, kind: &str, name: &str, spec: Value) {
        let object = json!({
            "apiVersion": format!("cluster.x-k8s.io/{}", self.version.name()),
            "kind": kind,
            "metadata": {"name": name, "namespace": "shops"},
            "spec": spec,
        });
        self.cluster.apply(&object.to_string());
    }

    fn reference(&self, kind: &str, name: &str) -> Value {
        const GROUP: &str = "infrastructure.cluster.x-k8s.io";
        match self.version {
            ApiVersion::V1Beta1 => {
                json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": kind, "name": name})
            }
            ApiVersion::V1Beta2 => json!({"apiGroup": GROUP, "kind": kind, "name": name}),
        }
    }
}

/// Starts a Karmada control plane for one test. Returns `None` if the published CRD is wanted and
/// missing.
pub(super) fn start_karmada(crds: Crds) -> Option<Cluster> {
    let manifests = match crds {
        Crds::Minimal => include_str!("crds/karmada.yaml").to_owned(),
        Crds::Published => public_file("crds/karmada/cluster.karmada.io_clusters.yaml")?,
    };
    Some(start_with_crds(&crds.unique("karmada"), &manifests))
}

fn start_with_crds(name: &str, manifests: &str) -> Cluster {
    let cluster = Cluster::own(name);
    let scratch = Muster::new();
    let file = scratch.write("crds.yaml", manifests);
    cluster.kubectl(&format!("apply --server-side -f {file}"));
    cluster.kubectl("create namespace shops");

    // `kubectl wait` fails at once on a CRD that has no conditions yet.
    let established = "wait --for condition=Established crd --all >&2 && echo yes || true";
    eventually("the CRDs are established", || {
        cluster.kubectl(established) == "yes"
    });
    cluster
}
