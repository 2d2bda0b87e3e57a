//! KubeEdge's keadm, which joins an edge node through cloudcore with cloudcore's own token.

mod checks;
pub(super) mod cloudcore;
pub(super) mod cluster;
mod command;
pub(super) mod install;
mod join;
mod release;
mod reset;
pub(super) mod upgrade;

use muster_cluster::certificate::Certificate;
use muster_cluster::survey::Permission;
use muster_messages::check::Check;
use muster_messages::cluster_op::{JoinEndpoint, KeadmEndpoint};
use muster_messages::document::Problem;
use muster_messages::failure::Failure;
use muster_messages::job::{HostSettings, JoinSettings, Method};
use muster_messages::value::{HostPort, KeadmVersion};
use muster_render::{KeadmDownload, Software};

use super::interface::{
    Candidate, ClusterAddress, Conflict, Endpoint, JoinMethod, NewNode, Requirements, Reset,
};
use super::runtime::RuntimeChoice;
use crate::host::{Facts, Membership, Reply, Script, ServingCertificate};

/// edgecore's configuration, which `keadm join` writes.
const CONFIG_FILE: &str = "/etc/kubeedge/config/edgecore.yaml";

/// The keadm join method.
pub(super) struct Keadm;

impl JoinMethod for Keadm {
    fn facts_script(&self) -> &'static str {
        concat!(include_str!("config.sh"), include_str!("facts.sh"))
    }

    fn membership(&self, reply: &Reply) -> Option<Membership> {
        let certificates = |key| Certificate::all_in(reply.list(key).join("\n").as_bytes());
        if certificates("keadm_own").is_empty() {
            return None;
        }
        // Older releases leave the Node's name out of its certificate.
        let name = reply.get("keadm_name").or(reply.get("hostname"))?;
        let authorities = certificates("keadm_ca").into_iter();

        Some(Membership {
            method: Method::Keadm,
            name: name.to_lowercase().parse().ok()?,
            ca_hashes: authorities.map(|ca| ca.hash).collect(),
            service_state: reply.text("keadm_service"),
            serving_certificate: ServingCertificate::SelfSigned,
        })
    }

    fn config_path(&self) -> &'static str {
        CONFIG_FILE
    }

    fn service_config_path(&self) -> &'static str {
        self.config_path()
    }

    fn credential_path(&self, settings: &JoinSettings) -> String {
        let directory = settings.keadm.cert_path.as_deref();
        format!("{}/server.crt", directory.unwrap_or("/etc/kubeedge/certs"))
    }

    fn runs_kubelet(&self) -> bool {
        false
    }

    fn version(&self, facts: &Facts, endpoint: &JoinEndpoint) -> String {
        match version_to_install(Some(endpoint)) {
            Some(version) => version.to_string(),
            None => facts.system.version_of("keadm").to_owned(),
        }
    }

    fn permissions(&self, settings: &JoinSettings) -> Vec<Permission> {
        let read_token = Permission::new("get", "secrets")
            .within(settings.kubeedge_namespace())
            .named("tokensecret");
        vec![read_token]
    }

    fn requirements(&self, endpoint: Option<&JoinEndpoint>) -> Requirements {
        let version = version_to_install(endpoint);
        let refuses_kube_proxy = version.is_some_and(|version| version.minor() <= 18);

        Requirements {
            // keadm itself calls bash and pidof. The others unpack it.
            tools: &["bash", "gzip", "pidof", "sha256sum", "tar"],
            extra_cgroup_controllers: &[],
            // For keadm and edgecore.
            programs_mib: 400,
            conflicts: if refuses_kube_proxy {
                &[
                    Conflict::Program("kubelet"),
                    Conflict::Program("kube-proxy"),
                ]
            } else {
                &[Conflict::Program("kubelet")]
            },
            runtime: version.map_or(RuntimeChoice::Cri, release::runtime_choice),
            runs_network_add_on: false,
            install_provides_cni: true,
            address_flag: "--cloudcore",
        }
    }

    fn checks(&self, candidate: &Candidate<'_>) -> Vec<Check> {
        let version = version_to_install(candidate.cluster.entrance.as_ref());
        checks::before_join(candidate, version)
    }

    fn joined_checks(&self, _: &Membership, _: &JoinSettings) -> Vec<Check> {
        Vec::new()
    }

    fn refuse_control_plane(&self, facts: &Facts) -> Result<(), Failure> {
        reset::refuse_cloudcore(facts)
    }

    fn clear(&self, _: &Facts, _: &JoinSettings) -> Script {
        reset::remove_files()
    }

    fn reset(&self, facts: &Facts) -> Reset {
        reset::for_host(&facts.system)
    }

    fn manual_reset(&self) -> String {
        "stop edgecore and remove /etc/kubeedge".to_owned()
    }
}

impl Endpoint for KeadmEndpoint {
    fn server(&self) -> &HostPort {
        &self.cloudcore
    }

    fn addresses(&self) -> Vec<ClusterAddress> {
        let at_port = |port| HostPort {
            host: self.cloudcore.host.clone(),
            port,
        };

        let mut addresses = vec![
            ClusterAddress::required(self.cloudcore.clone()),
            ClusterAddress::required(at_port(self.cert_port)),
        ];
        if let Some(port) = self.tunnel_port {
            addresses.push(ClusterAddress {
                address: at_port(port),
                only_for: Some("logs and stats"),
            });
        }
        addresses
    }

    fn ca_hashes(&self) -> &[String] {
        std::slice::from_ref(&self.ca_hash)
    }

    fn problems(&self, settings: &JoinSettings) -> Vec<Problem> {
        settings.keadm.problems_with(&self.version)
    }

    fn host_problem(&self, host: &HostSettings, _: &JoinSettings) -> Option<Problem> {
        host.problem_with_keadm(&self.version)
    }

    fn software(&self, _: &str, download: Option<KeadmDownload>) -> Result<Software, Failure> {
        Ok(Software::Edgecore(download))
    }

    fn join(&self, node: &NewNode<'_>, token: &str) -> Script {
        join::script(self, node, token)
    }

    fn describe_join(&self, node: &NewNode<'_>) -> String {
        join::describe(self, node)
    }
}

/// Returns the release of KubeEdge that hosts get, if the endpoint is known and is keadm's.
fn version_to_install(endpoint: Option<&JoinEndpoint>) -> Option<&KeadmVersion> {
    match endpoint {
        Some(JoinEndpoint::Keadm(endpoint)) => Some(&endpoint.version),
        _ => None,
    }
}
