//! Makes one machine's user-data, from what the cluster has and a token of its own.

mod openshift;

use jiff::Timestamp;
use muster_messages::call::Report;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method, Profile as Wanted};
use muster_messages::task::RenderOrder;
use muster_messages::ticket::{Entrance, RenderInputs};
use muster_messages::value::{KeadmVersion, Period};
use muster_render::{KeadmDownload, Profile};
use secrecy::{ExposeSecret, SecretString};
use serde_bytes::Bytes;

use super::{ClusterRole, entrance, failure};
use crate::Press;
use crate::claim::{Claim, Stop};
use crate::depot::published;
use crate::join::FirstBoot;
use crate::shared_state::Fresh;

const TOKEN_LIFE: Period = Period::minutes(24 * 60);
/// Encrypted and in base64, it must fit one NATS message.
const LARGEST: usize = 600 * 1024;
/// By mirror and version.
pub(super) type Checksums = Fresh<(Option<String>, KeadmVersion), Result<KeadmDownload, Failure>>;

/// One attempt at one machine.
struct Render<'a> {
    role: &'a ClusterRole,
    claim: &'a Claim,
    order: &'a RenderOrder,
    checks: Vec<Check>,
    /// The token that this attempt made.
    minted: Option<SecretString>,
    expires: Option<Timestamp>,
}

pub(super) async fn run(
    role: &ClusterRole,
    claim: &Claim,
    order: &RenderOrder,
) -> Result<(), Stop> {
    let mut render = Render {
        role,
        claim,
        order,
        checks: Vec::new(),
        minted: None,
        expires: None,
    };
    let result = claim.in_time(render.steps()).await;
    if let (Err(_), Some(unused)) = (&result, &render.minted) {
        let _ = role.cluster.revoke_token(unused.expose_secret()).await;
    }
    Err(result?.into())
}

impl Render<'_> {
    async fn steps(&mut self) -> Result<Report, Stop> {
        let RenderOrder { machine, settings } = self.order;
        let press = Press::new(settings, self.inputs()?)?;
        let profile = self.profile(&press).await?;
        let user_data = press.print_confined(machine, &profile).await?;
        if user_data.len() > LARGEST {
            return Err(Failure::new(
                Code::RENDER_TOO_LARGE,
                "the user-data has over 600 KiB",
                "fetch large files with a --command",
            )
            .into());
        }
        if self
            .role
            .cluster
            .node(&machine.name)
            .await
            .is_ok_and(|node| node.is_some())
        {
            let (name, fix) = (
                &machine.name,
                "take that node out with `muster leave` before the machine boots",
            );
            self.checks.push(Check::warning(
                Code::NODE_NAME_TAKEN,
                format!("a Node {name} exists, so this machine could not join"),
                fix,
            ));
        }
        self.claim
            .conclude(None, std::mem::take(&mut self.checks))
            .await?;
        let (whereabouts, sealed) = self.deliver(&user_data).await?;
        let expiry = self
            .expires
            .map(|at| format!("; its token expires at {at:.0}"))
            .unwrap_or_default();
        Ok(Report::Rendered {
            message: format!("{} bytes{whereabouts}{expiry}", user_data.len()),
            sealed,
        })
    }

    fn inputs(&self) -> Result<RenderInputs, Failure> {
        let Some(sealed) = &self.order.settings.sealed_inputs else {
            return Ok(RenderInputs::default());
        };
        self.role.shared.sealing_key.open(sealed).map_err(|error| {
            Failure::new(
                Code::RENDER_INPUT,
                format!("the job's inputs can't be read: {error}"),
                "give every agent of the cluster the same site.key",
            )
        })
    }

    async fn profile(&mut self, press: &Press<'_>) -> Result<Profile, Failure> {
        let (profile, doubts) = match (press.offline_profile()?, self.order.settings.as_join()) {
            (Some(settled), _) => settled,
            (None, Some(settings)) => (self.node(&settings).await?, Vec::new()),
            (None, None) if self.order.settings.profile == Wanted::Openshift => {
                (press.pointer(self.pointer(press.pool()).await?), Vec::new())
            }
            (None, None) => self.legacy(press).await?,
        };
        self.checks.extend(doubts);
        Ok(profile)
    }

    async fn node(&mut self, settings: &JoinSettings) -> Result<Profile, Failure> {
        let (cluster, machine) = (&self.role.cluster, &self.order.machine);
        let entrance::Found { entrance, edge } = entrance::find(
            cluster,
            settings,
            settings.method.unwrap_or(Method::Kubeadm),
        )
        .await?;
        let keadm = match &entrance {
            Entrance::Keadm(edge) => {
                if let Some(problem) = settings.keadm.problems_with(&edge.version).first() {
                    return Err(Failure::new(
                        Code::TASK_UNSUPPORTED,
                        problem.to_string(),
                        "change the job",
                    ));
                }
                let mirror = settings.keadm.from.as_deref();
                let reading = self
                    .role
                    .checksums
                    .cell((mirror.map(str::to_owned), edge.version.clone()));
                Some(
                    reading
                        .get_or_init(|| published(mirror, &edge.version))
                        .await
                        .clone()?,
                )
            }
            Entrance::Kubeadm(_) => None,
        };
        let kubernetes = cluster.version().await.map_err(failure)?;
        let (token, expires) = match edge {
            Some((_, token)) => {
                entrance::check_expiry(&token, settings.kubeedge_namespace(), Timestamp::now())
                    .map(|()| (token.text, token.expires))?
            }
            None => self.mint().await?,
        };
        self.claim.redactor.hide(token.expose_secret());
        self.expires = Some(expires);
        let boot = FirstBoot {
            name: &machine.name,
            host: self.order.settings.host_settings(machine),
            settings,
            entrance,
            kubernetes,
            keadm,
        };
        Ok(Profile::Node(Box::new(
            boot.node(token.expose_secret(), expires)?,
        )))
    }

    async fn mint(&mut self) -> Result<(SecretString, Timestamp), Failure> {
        let expires = self
            .order
            .settings
            .token_ttl
            .unwrap_or(TOKEN_LIFE)
            .after(Timestamp::now());
        let owner = format!(
            "{}, the user-data of {}",
            self.claim.task.attempt, self.order.machine.name
        );
        let token = self
            .role
            .cluster
            .mint_lasting_token(&owner, expires)
            .await
            .map_err(failure)?;
        (self.minted, self.expires) = (Some(token.clone()), Some(expires));
        Ok((token, expires))
    }

    /// Returns words for where it went, and its encrypted form if that is to the CLI.
    async fn deliver(&self, user_data: &[u8]) -> Result<(String, Option<String>), Failure> {
        let RenderOrder { machine, settings } = self.order;
        if let Some(recipient) = &settings.recipient {
            let unusable = |error| {
                Failure::new(
                    Code::RENDER_INPUT,
                    format!("the recipient: {error}"),
                    "leave it out, to get a Secret",
                )
            };
            return Ok((
                String::new(),
                Some(muster_bus::seal(recipient, &Bytes::new(user_data)).map_err(unusable)?),
            ));
        }
        let (namespace, name) = (
            settings.namespace.as_deref().unwrap_or("default"),
            &machine.name,
        );
        let unstored = |error| match failure(error) {
            absent
                if absent
                    .message
                    .ends_with(&format!("namespaces \"{namespace}\" not found")) =>
            {
                Failure::new(
                    Code::RENDER_SECRET,
                    absent.message,
                    "create the namespace, or name another",
                )
            }
            other => other,
        };
        if !self
            .role
            .cluster
            .store_user_data(namespace, name, &self.role.name, user_data)
            .await
            .map_err(unstored)?
        {
            let message =
                format!("the Secret {namespace}/{name} exists, and is not Muster's user-data");
            return Err(Failure::new(
                Code::RENDER_SECRET,
                message,
                "use another name or --namespace",
            ));
        }
        Ok((format!(" in the Secret {namespace}/{name}"), None))
    }
}
