//! Reads what OpenShift's two profiles need from the cluster.

use muster_cluster::kubeconfig::Standalone;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_render::{Pointer, Profile};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::Render;
use super::userdata::UserDataBuilder;
use crate::roles::cluster::{ClusterContext, cluster_failure};

const MACHINE_API_NAMESPACE: &str = "openshift-machine-api";
const BOOTSTRAPPER_NAMESPACE: &str = "openshift-machine-config-operator";
const BOOTSTRAPPER_SECRET: &str = "node-bootstrapper-token";

/// What a new kubelet's first kubeconfig is made from.
struct BootstrapCredential {
    server: String,
    ca: String,
    token: SecretString,
}

/// Returns the Ignition pointer that OpenShift keeps for a pool of machines.
pub(super) async fn find_pointer(render: &Render<'_>, pool: &str) -> Result<Pointer, Failure> {
    for name in [
        format!("{pool}-user-data-managed"),
        format!("{pool}-user-data"),
    ] {
        let user_data = secret(render.cluster, MACHINE_API_NAMESPACE, &name, "userData").await?;
        if let Some(pointer) = user_data.and_then(|text| parse_pointer(text.expose_secret())) {
            return Ok(pointer);
        }
    }

    let message =
        format!("the cluster has no usable Secret {MACHINE_API_NAMESPACE}/{pool}-user-data");
    let fix = match render.order.settings.openshift.config_server {
        Some(_) => "pass the config server's CA with --config-server-ca",
        None => "check --pool, or pass --config-server and --config-server-ca",
    };
    Err(Failure::new(Code::RENDER_INPUT, message, fix))
}

fn parse_pointer(user_data: &str) -> Option<Pointer> {
    let user_data: Value = serde_json::from_str(user_data).ok()?;
    let ignition = &user_data["ignition"];

    // Older versions of Ignition say `append` for `merge`.
    let source = ["merge", "append"]
        .into_iter()
        .find_map(|key| ignition["config"][key][0]["source"].as_str())?;
    let ca_url = ignition["security"]["tls"]["certificateAuthorities"][0]["source"].as_str()?;

    Some(Pointer {
        source: source.to_owned(),
        ca_url: ca_url.to_owned(),
    })
}

/// Returns the `openshift-legacy` profile, with a kubeconfig and a pull secret from the cluster.
pub(super) async fn legacy_profile(
    render: &mut Render<'_>,
    builder: &UserDataBuilder<'_>,
) -> Result<(Profile, Vec<Check>), Failure> {
    let pull_secret = pull_secret(render.cluster).await?;
    let mut credential = bootstrap_credential(render).await?;
    if let Some(api_server) = &render.order.settings.kubeadm.api_server {
        credential.server = format!("https://{api_server}");
    }

    let token = credential.token.expose_secret();
    let kubeconfig = Standalone::with_token(&credential.server, &credential.ca, token);
    let pull_secret = pull_secret.as_ref().map(ExposeSecret::expose_secret);
    builder.legacy_profile(&kubeconfig.text, &kubeconfig.ca, pull_secret)
}

/// Returns the pull secret in the agent's environment, or else the cluster's.
async fn pull_secret(cluster: &ClusterContext) -> Result<Option<SecretString>, Failure> {
    match std::env::var("OPENSHIFT_DOCKER_CFG") {
        Ok(text) => Ok(Some(text.into())),
        Err(_) => {
            secret(
                cluster,
                "openshift-config",
                "pull-secret",
                ".dockerconfigjson",
            )
            .await
        }
    }
}

/// Returns OpenShift's own bootstrap credential, or else a new token for a kubeadm cluster.
async fn bootstrap_credential(render: &mut Render<'_>) -> Result<BootstrapCredential, Failure> {
    let cluster = render.cluster;
    let read =
        |key: &'static str| secret(cluster, BOOTSTRAPPER_NAMESPACE, BOOTSTRAPPER_SECRET, key);
    let token = read("token").await?;
    let ca = read("ca.crt").await?;
    if let (Some(token), Some(ca)) = (token, ca) {
        return Ok(BootstrapCredential {
            server: cluster.api.server().to_owned(),
            ca: ca.expose_secret().to_owned(),
            token,
        });
    }

    let Some(info) = cluster.api.kubeadm_info().await.map_err(cluster_failure)? else {
        return Err(Failure::new(
            Code::RENDER_INPUT,
            "no bootstrap credential was found in the cluster",
            "pass --bootstrap-kubeconfig",
        ));
    };
    let (token, _) = render.mint_token().await?;
    Ok(BootstrapCredential {
        server: info.server,
        ca: info.pem,
        token,
    })
}

/// Returns one key of a Secret, if both exist.
async fn secret(
    cluster: &ClusterContext,
    namespace: &str,
    name: &str,
    key: &str,
) -> Result<Option<SecretString>, Failure> {
    let text = cluster.api.secret_text(namespace, name, &[key]).await;
    text.map_err(cluster_failure)
}
