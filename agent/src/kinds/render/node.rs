//! The profile of a machine that joins with kubeadm or keadm, by the scripts of a join over SSH.

use jiff::Timestamp;
use muster_messages::cluster_op::{JoinEndpoint, KeadmEndpoint};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};
use muster_render::{KeadmDownload, Profile};
use secrecy::ExposeSecret;

use super::Render;
use crate::kinds::join::FirstBoot;
use crate::methods::endpoint;
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// Finds the cluster's join endpoint and a token, and returns the profile that joins with them.
pub(super) async fn profile(
    render: &mut Render<'_>,
    settings: &JoinSettings,
) -> Result<Profile, Failure> {
    let cluster = render.cluster;
    let method = settings.method.unwrap_or(Method::Kubeadm);
    let found = endpoint::find(&cluster.api, settings, method).await?;

    let keadm = match &found.entrance {
        JoinEndpoint::Keadm(endpoint) => Some(keadm_download(cluster, settings, endpoint).await?),
        JoinEndpoint::Kubeadm(_) => None,
    };
    let kubernetes = cluster.api.version().await.map_err(cluster_failure)?;

    let (token, expires) = match found.edge {
        Some((_, token)) => {
            endpoint::check_expiry(&token, settings.kubeedge_namespace(), Timestamp::now())?;
            (token.text, token.expires)
        }
        None => render.mint_token().await?,
    };
    render.claim.redactor.hide(token.expose_secret());
    render.token_expires = Some(expires);

    let machine = &render.order.machine;
    let first_boot = FirstBoot {
        name: &machine.name,
        host: render.order.settings.host_settings(machine),
        settings,
        entrance: found.entrance,
        kubernetes,
        keadm,
    };
    let node = first_boot.node(token.expose_secret(), expires)?;
    Ok(Profile::Node(Box::new(node)))
}

/// Returns where the machine downloads keadm, if that version supports the job's settings.
async fn keadm_download(
    cluster: &ClusterContext,
    settings: &JoinSettings,
    endpoint: &KeadmEndpoint,
) -> Result<KeadmDownload, Failure> {
    let version = &endpoint.version;
    if let Some(problem) = settings.keadm.problems_with(version).first() {
        let message = problem.to_string();
        return Err(Failure::new(
            Code::TASK_UNSUPPORTED,
            message,
            "change the job",
        ));
    }

    let mirror = settings.keadm.from.as_deref();
    cluster.artifacts.keadm_download(mirror, version).await
}
