//! The `Render` job: builds the user-data with which a machine joins on its first boot.
//!
//! The cluster agent works out a *profile* from the cluster ([`node`] or [`openshift`]), builds the
//! user-data from it ([`userdata`]), and hands that over ([`deliver`]).

mod deliver;
mod errors;
mod legacy;
mod node;
mod openshift;
mod sandbox;
mod userdata;

use jiff::Timestamp;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{self, SecretSettings};
use muster_messages::task::RenderOrder;
use muster_messages::value::Period;
use muster_render::Profile;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

pub use self::sandbox::{FILL_TEMPLATE, fill_template};
pub use self::userdata::UserDataBuilder;
use crate::roles::cluster::{ClusterContext, ClusterRegistry, cluster_failure};
use crate::runtime::{Abort, Claim, Outcome};

/// How long the token in user-data lasts, unless the job says otherwise.
const DEFAULT_TOKEN_TTL: Period = Period::minutes(24 * 60);

/// The largest user-data. Encrypted and in base64, it must fit in one NATS message.
const MAX_BYTES: usize = 600 * 1024;

/// Builds and delivers one machine's user-data.
pub(crate) async fn run(
    clusters: &ClusterRegistry,
    claim: &Claim,
    order: &RenderOrder,
) -> Result<Outcome, Abort> {
    let cluster = clusters.for_task(&claim.task).await?;
    let waiting = cluster.cache.until_server_is_up();
    waiting.await.map_err(cluster_failure)?;

    let order = &with_secrets(&cluster, order)?;
    let mut render = Render {
        own: clusters.own(),
        cluster: &cluster,
        claim,
        order,
        minted: None,
        token_expires: None,
    };
    let result = claim.with_deadline(Box::pin(render.steps())).await;

    if result.is_err()
        && let Some(unused) = &render.minted
    {
        let _ = cluster.api.revoke_token(unused.expose_secret()).await;
    }
    result
}

/// Returns the order with its encrypted settings put back.
fn with_secrets(cluster: &ClusterContext, order: &RenderOrder) -> Result<RenderOrder, Failure> {
    let mut order = order.clone();
    let settings = &mut order.settings;

    let secrets: SecretSettings = decrypt(cluster, settings.sealed_settings.as_deref())?;
    settings.keadm.set.extend(secrets.set);
    settings.commands.extend(secrets.commands);
    Ok(order)
}

/// Decrypts what the CLI has encrypted to the cluster's agents, if there is anything.
fn decrypt<T>(cluster: &ClusterContext, sealed: Option<&str>) -> Result<T, Failure>
where
    T: DeserializeOwned + Default,
{
    let Some(sealed) = sealed else {
        return Ok(T::default());
    };
    cluster.agent.sealing_key.open(sealed).map_err(|error| {
        Failure::new(
            Code::RENDER_INPUT,
            format!("the job's inputs can't be decrypted: {error}"),
            "give every agent of the cluster the same site.key",
        )
    })
}

/// One attempt at one machine.
struct Render<'a> {
    /// The agent's own cluster, which manages `cluster` if they differ.
    own: &'a ClusterContext,
    /// The cluster that the machine joins.
    cluster: &'a ClusterContext,
    claim: &'a Claim,
    order: &'a RenderOrder,
    /// The bootstrap token that this attempt created, to be revoked if the attempt fails.
    minted: Option<SecretString>,
    /// When the token in the user-data expires, if that is known.
    token_expires: Option<Timestamp>,
}

impl Render<'_> {
    async fn steps(&mut self) -> Result<Outcome, Abort> {
        let order = self.order;
        let inputs = decrypt(self.cluster, order.settings.sealed_inputs.as_deref())?;
        let builder = UserDataBuilder::new(&order.settings, inputs)?;
        let (profile, mut warnings) = self.profile(&builder).await?;

        let user_data = builder.build_sandboxed(&order.machine, &profile).await?;
        check_size(&user_data)?;

        warnings.extend(self.warn_if_name_is_taken().await);
        self.claim.report_checks(None, warnings).await?;

        let mut message = format!("{} bytes", user_data.len());
        let mut sealed = None;
        if let Some(recipient) = &order.settings.recipient {
            sealed = Some(deliver::encrypt_to(recipient, &user_data)?);
        } else {
            let secret = deliver::store_in_secret(self, &user_data).await?;
            message += &format!(" in the Secret {secret}");
        }
        if let Some(expires) = self.token_expires {
            message += &format!("; its token expires at {expires:.0}");
        }
        Ok(Outcome::Rendered { message, sealed })
    }

    /// Returns the profile and warnings about it. The cluster supplies what the job's inputs lack.
    async fn profile(
        &mut self,
        builder: &UserDataBuilder<'_>,
    ) -> Result<(Profile, Vec<Check>), Failure> {
        if let Some(offline) = builder.offline_profile()? {
            return Ok(offline);
        }

        let settings = &self.order.settings;
        if let Some(join_settings) = settings.as_join() {
            node::profile(self, &join_settings).await
        } else if settings.profile == job::Profile::Openshift {
            let pointer = openshift::find_pointer(self, builder.pool()).await?;
            Ok((builder.pointer_profile(pointer), Vec::new()))
        } else {
            openshift::legacy_profile(self, builder).await
        }
    }

    /// Creates the bootstrap token for this machine's user-data, and returns it with its expiry.
    ///
    /// Unlike a join's token, it outlives the task, since the machine boots later.
    async fn mint_token(&mut self) -> Result<(SecretString, Timestamp), Failure> {
        let ttl = self.order.settings.token_ttl.unwrap_or(DEFAULT_TOKEN_TTL);
        let expires = ttl.after(Timestamp::now());
        let attempt = &self.claim.task.attempt;
        let owner = format!("{attempt}, the user-data of {}", self.order.machine.name);

        let minting = self.cluster.api.mint_lasting_token(&owner, expires);
        let token = minting.await.map_err(cluster_failure)?;

        self.minted = Some(token.clone());
        self.token_expires = Some(expires);
        Ok((token, expires))
    }

    async fn warn_if_name_is_taken(&self) -> Option<Check> {
        let name = &self.order.machine.name;
        match self.cluster.api.node(name).await {
            Ok(Some(_)) => Some(Check::warning(
                Code::NODE_NAME_TAKEN,
                format!(
                    "a Node named {name} already exists, so this machine will not be able to join"
                ),
                format!("remove that node with `muster leave {name}` before the machine boots"),
            )),
            Ok(None) | Err(_) => None,
        }
    }
}

fn check_size(user_data: &[u8]) -> Result<(), Failure> {
    if user_data.len() <= MAX_BYTES {
        return Ok(());
    }
    Err(Failure::new(
        Code::RENDER_TOO_LARGE,
        format!("the user-data is larger than {} KiB", MAX_BYTES / 1024),
        "download large files with a --command",
    ))
}
