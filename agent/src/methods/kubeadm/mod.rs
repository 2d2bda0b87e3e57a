//! Kubernetes' kubeadm, which joins a worker node through the API server with a bootstrap token.

mod checks;
pub(super) mod cluster;
mod join;
mod node_ip;
mod override_check;
mod rehearsal;
mod reset;
mod resolver;
pub(super) mod rights;
pub(super) mod software;
pub(super) mod upgrade;
mod versions;
mod waivers;

use muster_cluster::certificate::Certificate;
use muster_cluster::survey::Permission;
use muster_messages::check::Check;
use muster_messages::cluster_op::{JoinEndpoint, KubeadmEndpoint};
use muster_messages::document::Problem;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{HostSettings, JoinSettings, Method};
use muster_messages::value::{HostPort, Release};
use muster_render::{KeadmDownload, Software};

use self::reset::RESET_COMMAND;
use super::interface::{
    Candidate, ClusterAddress, Conflict, Endpoint, JoinMethod, NewNode, Requirements, Reset,
};
use super::runtime::RuntimeChoice;
use crate::host::{Facts, Membership, Reply, Script, ServingCertificate};

/// The kubeadm join method.
pub(super) struct Kubeadm;

impl JoinMethod for Kubeadm {
    fn facts_script(&self) -> &'static str {
        include_str!("facts.sh")
    }

    fn membership(&self, reply: &Reply) -> Option<Membership> {
        let certificates = |key| Certificate::all_in(reply.list(key).join("\n").as_bytes());
        let own = certificates("kubeadm_own").into_iter().next()?;
        let name = own
            .common_name?
            .strip_prefix("system:node:")?
            .parse()
            .ok()?;
        let authorities = certificates("kubeadm_ca").into_iter();

        Some(Membership {
            method: Method::Kubeadm,
            name,
            ca_hashes: authorities.map(|ca| ca.key_hash).collect(),
            service_state: reply.text("kubeadm_service"),
            serving_certificate: match reply.get("kubeadm_serving") {
                Some("issued") => ServingCertificate::Issued,
                Some(_) => ServingCertificate::Awaited,
                None => ServingCertificate::SelfSigned,
            },
        })
    }

    fn config_path(&self) -> &'static str {
        "/etc/kubernetes/kubelet.conf"
    }

    fn service_config_path(&self) -> &'static str {
        "/var/lib/kubelet/config.yaml"
    }

    fn credential_path(&self, _: &JoinSettings) -> String {
        "/var/lib/kubelet/pki/kubelet-client-current.pem".to_owned()
    }

    fn runs_kubelet(&self) -> bool {
        true
    }

    fn version(&self, facts: &Facts, _: &JoinEndpoint) -> String {
        facts.system.version_of("kubeadm").to_owned()
    }

    fn permissions(&self, _: &JoinSettings) -> Vec<Permission> {
        vec![
            Permission::new("get", "configmaps")
                .within("kube-public")
                .named("cluster-info"),
            Permission::new("get", "configmaps")
                .within("kube-system")
                .named("kubeadm-config"),
            Permission::new("create", "secrets").within("kube-system"),
            Permission::new("delete", "secrets").within("kube-system"),
        ]
    }

    fn requirements(&self, _: Option<&JoinEndpoint>) -> Requirements {
        Requirements {
            tools: &["kubeadm", "kubelet"],
            extra_cgroup_controllers: &["pids"],
            programs_mib: 0,
            // A kubelet process is no conflict: before a join, kubeadm's own is in a crash loop.
            conflicts: &[Conflict::KubeletPort],
            runtime: RuntimeChoice::Cri,
            runs_network_add_on: true,
            install_provides_cni: false,
            address_flag: "--api-server",
        }
    }

    fn checks(&self, candidate: &Candidate<'_>) -> Vec<Check> {
        checks::before_join(candidate)
    }

    fn host_settings(&self, candidate: &Candidate<'_>) -> HostSettings {
        let mut settings = candidate.host.settings.clone();
        node_ip::fill_in(&mut settings, candidate);
        resolver::fill_in(&mut settings, candidate);
        settings
    }

    fn rehearsal(&self, node: &NewNode<'_>) -> Option<Script> {
        Some(rehearsal::script(node))
    }

    fn joined_checks(&self, membership: &Membership, settings: &JoinSettings) -> Vec<Check> {
        Vec::from_iter(checks::serving_certificate(membership, settings))
    }

    fn refuse_control_plane(&self, facts: &Facts) -> Result<(), Failure> {
        reset::refuse_control_plane(facts)
    }

    fn clear(&self, facts: &Facts, settings: &JoinSettings) -> Script {
        reset::script(facts, settings)
    }

    fn reset(&self, facts: &Facts) -> Reset {
        Reset {
            description: format!(
                "run {RESET_COMMAND}, keeping static pods and other files that no join created"
            ),
            script: reset::script_for_leave(facts),
        }
    }

    fn manual_reset(&self) -> String {
        format!("run `{RESET_COMMAND}`")
    }
}

impl Endpoint for KubeadmEndpoint {
    fn server(&self) -> &HostPort {
        &self.api_server
    }

    fn addresses(&self) -> Vec<ClusterAddress> {
        vec![ClusterAddress::required(self.api_server.clone())]
    }

    fn ca_hashes(&self) -> &[String] {
        &self.ca_key_hashes
    }

    fn problems(&self, _: &JoinSettings) -> Vec<Problem> {
        Vec::new()
    }

    fn host_problem(&self, host: &HostSettings, settings: &JoinSettings) -> Option<Problem> {
        join::conflict(host, settings)
    }

    fn software(&self, kubernetes: &str, _: Option<KeadmDownload>) -> Result<Software, Failure> {
        match kubernetes.parse::<Release>() {
            Ok(release) => Ok(Software::Kubelet(release.to_string())),
            Err(error) => Err(Failure::new(
                Code::VERSION_SKEW,
                format!("the API server's {error}"),
                "install the kubelet yourself",
            )),
        }
    }

    fn join(&self, node: &NewNode<'_>, token: &str) -> Script {
        join::script(self, node, token)
    }

    fn describe_join(&self, node: &NewNode<'_>) -> String {
        join::describe(self, node)
    }
}
