//! Cluster API's workload clusters, each reached through its kubeconfig Secret.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::Config;
use kube::api::DynamicObject;
use kube::config::Kubeconfig;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;

use crate::handle::ConfigLoader;
use crate::source::{NamedConfig, describe_without_content, resolve_current_context};
use crate::text::bare_host;
use crate::{Cluster, ConfigOrigin, Error, Filter, docker};

pub(crate) const CLUSTER_API_GROUP: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

impl Cluster {
    /// Connects to a workload cluster of this Cluster API management cluster.
    ///
    /// The new handle has this one's settings, and shuts down with it.
    pub async fn workload(&self, namespace: &str, name: &str) -> Result<Self, Error> {
        let loader = WorkloadLoader {
            management: self.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        };
        Self::open(loader, self.settings.inherit()).await
    }

    /// Lists the namespace and name of each cluster that [`Cluster::workload`] can be asked for.
    pub async fn workloads(&self) -> Result<Vec<(String, String)>, Error> {
        let clusters = self
            .list(CLUSTER_API_GROUP, "Cluster", &Filter::default())
            .await?;
        let clusters = clusters.unwrap_or_default().into_iter();
        Ok(clusters
            .filter_map(|cluster| cluster.metadata.namespace.zip(cluster.metadata.name))
            .collect())
    }

    /// Reads a workload cluster's Cluster object.
    pub(crate) async fn workload_object(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<DynamicObject, Error> {
        let found = self
            .find(CLUSTER_API_GROUP, "Cluster", Some(namespace), name)
            .await?;
        found.ok_or_else(|| {
            let server = self.server();
            Error::Absent(format!(
                "{server} has no Cluster API cluster {namespace}/{name}"
            ))
        })
    }

    /// Returns whether the machines of a workload cluster are Docker containers.
    pub(crate) async fn is_docker_based(&self, cluster: &DynamicObject) -> Result<bool, Error> {
        let reference = &cluster.data["spec"]["infrastructureRef"];
        let namespace = cluster.metadata.namespace.as_deref();

        match (reference["kind"].as_str(), reference["name"].as_str()) {
            (Some("DockerCluster"), _) => Ok(true),
            (Some(kind @ "DevCluster"), Some(name)) => {
                let found = self
                    .find(INFRASTRUCTURE_GROUP, kind, namespace, name)
                    .await?;
                Ok(found.is_some_and(|found| !found.data["spec"]["backend"]["docker"].is_null()))
            }
            _ => Ok(false),
        }
    }
}

struct WorkloadLoader {
    management: Cluster,
    namespace: String,
    name: String,
}

impl ConfigLoader for WorkloadLoader {
    fn load(&self) -> BoxFuture<'_, Result<NamedConfig, Error>> {
        Box::pin(async {
            let Self {
                management,
                namespace,
                name,
            } = self;
            let cluster = management.workload_object(namespace, name).await?;
            let mut config = self.read_secret().await?;

            // The cluster may well be reachable without permission to read its infrastructure.
            let is_docker_based = management.is_docker_based(&cluster).await.unwrap_or(false);
            if is_docker_based {
                use_published_port_if_needed(&mut config, name).await;
            }

            let name = format!("{namespace}/{name}");
            Ok(NamedConfig { name, config })
        })
    }

    fn is_local(&self) -> bool {
        false
    }
}

impl WorkloadLoader {
    async fn read_secret(&self) -> Result<Config, Error> {
        let Self {
            management,
            namespace,
            name,
        } = self;
        let secret = format!("{name}-kubeconfig");
        let description = format!("the Secret {namespace}/{secret}");

        let Some(text) = management
            .secret_text(namespace, &secret, &["value"])
            .await?
        else {
            return Err(Error::NotReady(format!(
                "{description} has no kubeconfig yet"
            )));
        };
        parse_untrusted(text.expose_secret())
            .map_err(|cause| Error::config(ConfigOrigin::Secret, description, cause))
    }
}

/// Parses a kubeconfig from a Secret, whose writer must not get to run a program or read a file on
/// this machine.
fn parse_untrusted(text: &str) -> Result<Config, String> {
    let kubeconfig =
        Kubeconfig::from_yaml(text).map_err(|error| describe_without_content(&error))?;

    if let Some(field) = field_with_local_access(&kubeconfig) {
        return Err(format!(
            "its {field} would run a program or read a file on this machine; if you trust it, \
             save it to a file and use that as the kubeconfig"
        ));
    }
    Ok(resolve_current_context(kubeconfig)?.config)
}

/// Returns the first field that names a program or a file.
fn field_with_local_access(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    for user in kubeconfig
        .auth_infos
        .iter()
        .flat_map(|entry| &entry.auth_info)
    {
        if user.exec.is_some() {
            return Some("exec");
        }
        if user.auth_provider.is_some() {
            return Some("auth-provider");
        }
        if user.token_file.is_some() {
            return Some("tokenFile");
        }
        if user.client_certificate.is_some() {
            return Some("client-certificate");
        }
        if user.client_key.is_some() {
            return Some("client-key");
        }
    }

    for cluster in kubeconfig.clusters.iter().flat_map(|entry| &entry.cluster) {
        if cluster.certificate_authority.is_some() {
            return Some("certificate-authority");
        }
    }
    None
}

/// Points `config` at the port that Docker publishes, if the container's own address can't be
/// reached from this machine. The certificate is still checked against that address.
async fn use_published_port_if_needed(config: &mut Config, cluster: &str) {
    let host = bare_host(&config.cluster_url)
        .unwrap_or_default()
        .to_owned();
    let port = config.cluster_url.port_u16().unwrap_or(443);
    if config.proxy_url.is_some() || accepts_connections(&host, port).await {
        return;
    }

    if let Some(published) = docker::published_api_url(cluster).await {
        config.tls_server_name.get_or_insert(host);
        config.cluster_url = published;
    }
}

async fn accepts_connections(host: &str, port: u16) -> bool {
    let connection = tokio::time::timeout(PROBE_TIMEOUT, TcpStream::connect((host, port))).await;
    matches!(connection, Ok(Ok(_)))
}

#[cfg(test)]
mod tests {
    use super::parse_untrusted;

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
             current-context: x\n"
        )
    }

    #[test]
    fn a_secret_may_name_no_program_and_no_file() {
        assert!(parse_untrusted(&kubeconfig("", "token: t")).is_ok());

        for user in [
            "exec: {command: id}",
            "auth-provider: {name: gcp, config: {}}",
            "tokenFile: /t",
            "client-key: /k",
        ] {
            let field = user.split(':').next().unwrap();
            let error = parse_untrusted(&kubeconfig("", user)).unwrap_err();
            assert!(error.starts_with(&format!("its {field} would")));
        }

        let error = parse_untrusted(&kubeconfig("certificate-authority: /ca", "")).unwrap_err();
        assert!(error.contains("would run a program"));
    }

    #[test]
    fn a_secret_must_have_a_current_context() {
        let text = kubeconfig("", "").replace("current-context: x", "");
        assert!(
            parse_untrusted(&text)
                .unwrap_err()
                .contains("no current-context")
        );
    }
}
