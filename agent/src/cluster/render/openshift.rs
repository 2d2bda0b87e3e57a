//! What OpenShift's profiles take from the cluster.

use muster_cluster::kubeconfig::Standalone;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_render::{Pointer, Profile};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::Render;
use crate::Press;
use crate::cluster::failure;

impl Render<'_> {
    /// From the pointer that OpenShift keeps for the pool, which may be in an older version of Ignition.
    pub(super) async fn pointer(&self, pool: &str) -> Result<Pointer, Failure> {
        for name in [
            format!("{pool}-user-data-managed"),
            format!("{pool}-user-data"),
        ] {
            let Some(text) = self
                .secret("openshift-machine-api", &name, "userData")
                .await?
            else {
                continue;
            };
            let ignition = serde_json::from_str::<Value>(text.expose_secret()).unwrap_or_default()
                ["ignition"]
                .take();
            let source = ["merge", "append"]
                .into_iter()
                .find_map(|key| ignition["config"][key][0]["source"].as_str());
            if let Some((source, ca_url)) = source
                .zip(ignition["security"]["tls"]["certificateAuthorities"][0]["source"].as_str())
            {
                return Ok(Pointer {
                    source: source.to_owned(),
                    ca_url: ca_url.to_owned(),
                });
            }
        }
        let message =
            format!("the cluster has no usable Secret openshift-machine-api/{pool}-user-data");
        let fix = match self.order.settings.openshift.config_server {
            Some(_) => "give the server's CA with --config-server-ca",
            None => "check --pool, or give --config-server and --config-server-ca",
        };
        Err(Failure::new(Code::RENDER_INPUT, message, fix))
    }

    pub(super) async fn legacy(
        &mut self,
        press: &Press<'_>,
    ) -> Result<(Profile, Vec<Check>), Failure> {
        const BOOTSTRAPPER: (&str, &str) = (
            "openshift-machine-config-operator",
            "node-bootstrapper-token",
        );
        let cluster = &self.role.cluster;
        let pull_secret = match std::env::var("OPENSHIFT_DOCKER_CFG") {
            Ok(text) => Some(text.into()),
            Err(_) => {
                self.secret("openshift-config", "pull-secret", ".dockerconfigjson")
                    .await?
            }
        };
        let own = self
            .secret(BOOTSTRAPPER.0, BOOTSTRAPPER.1, "token")
            .await?
            .zip(
                self.secret(BOOTSTRAPPER.0, BOOTSTRAPPER.1, "ca.crt")
                    .await?,
            );
        let (server, ca, token) = match (own, cluster.kubeadm_info().await) {
            (Some((token, ca)), _) => (
                cluster.server().to_owned(),
                ca.expose_secret().to_owned(),
                token,
            ),
            (None, Ok(Some(info))) => (info.server, info.pem, self.mint().await?.0),
            (None, Ok(None)) => {
                return Err(Failure::new(
                    Code::RENDER_INPUT,
                    "the cluster has no bootstrap credential to offer",
                    "give --bootstrap-kubeconfig",
                ));
            }
            (None, Err(error)) => return Err(failure(error)),
        };
        let server = self
            .order
            .settings
            .kubeadm
            .api_server
            .as_ref()
            .map_or(server, |given| format!("https://{given}"));
        let Standalone { text, ca, .. } =
            Standalone::with_token(&server, &ca, token.expose_secret());
        press.legacy(
            &text,
            &ca,
            pull_secret.as_ref().map(ExposeSecret::expose_secret),
        )
    }

    async fn secret(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Option<SecretString>, Failure> {
        self.role
            .cluster
            .secret_text(namespace, name, &[key])
            .await
            .map_err(failure)
    }
}
