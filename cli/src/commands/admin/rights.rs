//! The flags that give a person a role and a scope, and what `enroll` says about them.

use jiff::Timestamp;
use muster_broker::Issued;
use muster_messages::access::{ClusterPattern, Scope, User, UserRole};
use muster_messages::permission::Party;
use muster_messages::value::{CredentialName, SitePattern};
use serde::Serialize;

use crate::error::{Error, Result};

/// The flags that limit what `--operator` may do.
#[derive(clap::Args)]
pub(super) struct RightsFlags {
    /// With --operator: viewer (reads), operator (also runs the built-in jobs) or admin (also runs any command as root) [default: admin, or operator with --sites or --clusters]
    #[arg(long, value_name = "ROLE")]
    role: Option<UserRole>,
    /// With --operator: limit the user to these sites, such as 'shop-1*,!shop-13' (repeatable) [default: all]
    #[arg(long = "sites", value_name = "PATTERN")]
    site_patterns: Vec<SitePattern>,
    /// With --operator: limit the user to these clusters, written as for --sites (repeatable) [default: all]
    #[arg(long = "clusters", value_name = "PATTERN")]
    cluster_patterns: Vec<ClusterPattern>,
}

impl RightsFlags {
    /// Returns the user with these rights, or `None` if none of the flags is given.
    pub(super) fn to_user(&self, name: Option<&CredentialName>) -> Result<Option<User>> {
        let sites = join(&self.site_patterns);
        let clusters = join(&self.cluster_patterns);
        if self.role.is_none() && sites.is_none() && clusters.is_none() {
            return Ok(None);
        }

        let Some(name) = name else {
            return Err(Error::bad_input(
                "--role, --sites and --clusters are only for a person; add --operator NAME, or \
                 use --site and --cluster for an agent",
            ));
        };

        let role = self.role.unwrap_or(UserRole::Operator);
        let user = User::new(name.clone(), role, Scope::new(sites, clusters));
        let user = user.map_err(|error| Error::bad_input(error.to_string()))?;
        Ok(Some(user))
    }
}

fn join<P: Clone + FromIterator<P>>(patterns: &[P]) -> Option<P> {
    (!patterns.is_empty()).then(|| patterns.iter().cloned().collect())
}

/// A verified user's rights, and the subjects that another NATS client needs to use them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rights {
    pub(super) role: UserRole,
    pub(super) sites: String,
    pub(super) clusters: String,
    subject_prefix: String,
    inbox_prefix: String,
}

impl From<&User> for Rights {
    fn from(user: &User) -> Self {
        let or_all = |pattern: Option<String>| pattern.unwrap_or_else(|| "*".to_owned());
        Self {
            role: user.role,
            sites: or_all(user.scope.sites().map(ToString::to_string)),
            clusters: or_all(user.scope.clusters().map(ToString::to_string)),
            subject_prefix: user.subject_prefix(),
            inbox_prefix: user.inbox_prefix(),
        }
    }
}

/// Describes a user's rights, as in `viewer of all sites in all clusters`.
pub(super) fn describe_rights(user: &User) -> String {
    format!("{} of {}", user.role, user.scope)
}

/// Returns the warnings for a user who has just been enrolled. `issued` is oldest first.
pub(super) fn warnings(user: &User, issued: &[Issued]) -> Vec<String> {
    let now = Timestamp::now();
    let valid = || issued.iter().filter(|it| !it.revoked && it.expires > now);
    let name = &user.name;
    let mut warnings = Vec::new();

    let parties = [Party::Operator(name.clone())];
    let mut earlier_rights = valid().filter(|it| it.parties == parties).map(|it| {
        let verified = it.verified_user();
        verified.unwrap_or_else(|| User::admin(name.clone()))
    });
    if let Some(earlier) = earlier_rights.rfind(|earlier| earlier != user) {
        let earlier_rights = describe_rights(&earlier);
        warnings.push(if user.has_all_rights() {
            format!(
                "warning: {name} is now an admin of everything, and was {earlier_rights}; if that \
                 is a mistake, run `muster revoke --operator {name}`, and enroll {name} again with \
                 --role, --sites and --clusters"
            )
        } else {
            format!(
                "warning: {name} also has valid credentials as {earlier_rights}; to end those, run \
                 `muster revoke --operator {name} --keep-latest`"
            )
        });
    }

    let mut coordinators = valid().filter(|it| it.parties == [Party::Coordinator]);
    if !coordinators.any(|it| it.supports_verified_users) {
        warnings.push(
            "warning: the coordinator's credentials are too old to verify users; run `muster enroll \
             --coordinator`, and restart the coordinators with the new file"
                .to_owned(),
        );
    }
    warnings
}
