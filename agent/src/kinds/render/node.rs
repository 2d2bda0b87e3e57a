//! The profile of a machine that joins with kubeadm or keadm, by the scripts of a join over SSH.

use muster_messages::check::{Check, Outcome};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::JoinSettings;
use muster_render::Profile;
use secrecy::ExposeSecret;

use super::Render;
use crate::methods::cluster::{Discovery, TokenSource};
use crate::methods::{self, FirstBoot, programs};
use crate::roles::cluster::cluster_failure;

/// Finds the cluster's join endpoint and a token, and returns the profile that joins with them.
///
/// It also returns the warnings about that endpoint.
pub(super) async fn profile(
    render: &mut Render<'_>,
    settings: &JoinSettings,
) -> Result<(Profile, Vec<Check>), Failure> {
    let cluster = render.cluster;
    let method = settings.method.unwrap_or(methods::USER_DATA_DEFAULT);
    let discovery = Discovery::read(&cluster.api, settings, method).await?;
    let endpoint = discovery.endpoint();
    let host = render.order.settings.host_settings(&render.order.machine);

    let mut problems = methods::through(&endpoint).problems(settings);
    problems.extend(methods::through(&endpoint).host_problem(&host, settings));
    if let Some(problem) = problems.first() {
        let message = problem.to_string();
        return Err(Failure::new(
            Code::TASK_UNSUPPORTED,
            message,
            "correct that setting in the job",
        ));
    }

    let mut checks = discovery.first_boot_checks(&cluster.api).await;
    if let Some(failure) = checks.iter().find_map(Check::failure) {
        return Err(failure);
    }
    checks.retain(|check| check.outcome != Outcome::Passed);

    let download = programs::first_boot_download(&cluster.artifacts, settings, &endpoint).await?;
    let kubernetes = cluster.api.version().await.map_err(cluster_failure)?;

    let (token, expires) = match discovery.token_source()? {
        TokenSource::Shared { token, expires } => (token, expires),
        TokenSource::Bootstrap => render.mint_token().await?,
    };
    render.claim.redactor.hide(token.expose_secret());
    render.token_expires = Some(expires);

    let machine = &render.order.machine;
    let first_boot = FirstBoot {
        name: &machine.name,
        host,
        settings,
        waived: &render.claim.task.waive,
        endpoint,
        cluster_ca: discovery.cluster_ca(),
        kubernetes,
        download,
    };
    let node = first_boot.node(token.expose_secret(), expires)?;
    Ok((Profile::Node(Box::new(node)), checks))
}
