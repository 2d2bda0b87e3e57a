//! A Cluster API workload cluster, from its kubeconfig Secret.

use std::time::Duration;

use kube::Config;
use kube::api::DynamicObject;
use kube::config::Kubeconfig;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;

use super::local::{explain, select};
use crate::{Cluster, ConfigOrigin, Error, docker};

pub(crate) const GROUP: &str = "cluster.x-k8s.io";

pub(super) async fn load(
    management: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Config, Error> {
    let cluster = management.workload_object(namespace, name).await?;
    let secret = format!("{name}-kubeconfig");
    let origin = format!("the Secret {namespace}/{secret}");
    let text = management
        .secret_text(namespace, &secret, &["value"])
        .await?;
    let text = text.ok_or_else(|| Error::NotReady(format!("{origin} has no kubeconfig yet")))?;
    let mut config = read(text.expose_secret())
        .map_err(|cause| Error::config(ConfigOrigin::Secret, origin, cause))?;

    // The cluster may well be reachable without leave to read its infrastructure.
    if management
        .is_docker_based(&cluster)
        .await
        .unwrap_or_default()
        && config.proxy_url.is_none()
        && !answers(&config).await
        && let Some(published) = docker::published_api(name).await
    {
        config
            .tls_server_name
            .get_or_insert_with(|| host(&config.cluster_url).to_owned());
        config.cluster_url = published;
    }
    Ok(config)
}

/// Whoever can write the Secret must not get to run a program or read a file here.
fn read(text: &str) -> Result<Config, String> {
    let kubeconfig = Kubeconfig::from_yaml(text).map_err(|error| explain(&error))?;
    let users = kubeconfig
        .auth_infos
        .iter()
        .flat_map(|named| &named.auth_info)
        .flat_map(|user| {
            [
                ("exec", user.exec.is_some()),
                ("auth-provider", user.auth_provider.is_some()),
                ("tokenFile", user.token_file.is_some()),
                ("client-certificate", user.client_certificate.is_some()),
                ("client-key", user.client_key.is_some()),
            ]
        });
    let clusters = kubeconfig.clusters.iter().flat_map(|named| &named.cluster);
    let authorities = clusters.map(|cluster| {
        (
            "certificate-authority",
            cluster.certificate_authority.is_some(),
        )
    });
    match users.chain(authorities).find(|(_, is_set)| *is_set) {
        Some((field, _)) => Err(format!(
            "its {field} would use a program or a file on this machine; if you trust it, save it and use it as a kubeconfig"
        )),
        None => Ok(select(kubeconfig)?.1),
    }
}

fn host(url: &http::Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

async fn answers(Config { cluster_url, .. }: &Config) -> bool {
    let connecting = TcpStream::connect((host(cluster_url), cluster_url.port_u16().unwrap_or(443)));
    matches!(
        tokio::time::timeout(Duration::from_secs(1), connecting).await,
        Ok(Ok(_))
    )
}

impl Cluster {
    pub(crate) async fn workload_object(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<DynamicObject, Error> {
        let found = self.find(GROUP, "Cluster", Some(namespace), name).await?;
        found.ok_or_else(|| {
            Error::Absent(format!(
                "{} has no Cluster API cluster {namespace}/{name}",
                self.server()
            ))
        })
    }

    pub(crate) async fn is_docker_based(&self, cluster: &DynamicObject) -> Result<bool, Error> {
        let reference = &cluster.data["spec"]["infrastructureRef"];
        let (Some("DevCluster"), Some(name)) =
            (reference["kind"].as_str(), reference["name"].as_str())
        else {
            return Ok(reference["kind"] == "DockerCluster");
        };
        let (group, namespace) = (
            format!("infrastructure.{GROUP}"),
            cluster.metadata.namespace.as_deref(),
        );
        let found = self.find(&group, "DevCluster", namespace, name).await?;
        Ok(found.is_some_and(|found| !found.data["spec"]["backend"]["docker"].is_null()))
    }
}

#[cfg(test)]
mod tests {
    use super::read;

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "{{clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1', {cluster}}}}}], users: [{{name: u, user: {{{user}}}}}],
              contexts: [{{name: x, context: {{cluster: c, user: u}}}}], current-context: x}}"
        )
    }

    #[test]
    fn a_secret_may_name_no_program_and_no_file() {
        assert!(read(&kubeconfig("", "token: t")).is_ok());
        for user in [
            "exec: {command: id}",
            "auth-provider: {name: gcp, config: {}}",
            "tokenFile: /t",
            "client-key: /k",
        ] {
            let field = user.split(':').next().unwrap();
            assert!(
                read(&kubeconfig("", user))
                    .unwrap_err()
                    .starts_with(&format!("its {field} would"))
            );
        }
        assert!(
            read(&kubeconfig("certificate-authority: /ca", ""))
                .unwrap_err()
                .contains("would use")
        );
        assert!(
            read(&kubeconfig("", "").replace("current-context: x", ""))
                .unwrap_err()
                .contains("no current-context")
        );
    }
}
