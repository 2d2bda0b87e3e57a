//! Who has sent a request, and the checks of their role and scope.

use std::fmt::Display;

use jiff::Timestamp;
use muster_messages::access::{Scope, User, UserRole};
use muster_messages::api::ApiError;
use muster_messages::api::audit::AuditTarget;
use muster_messages::event::{Action, Steer};
use muster_messages::failure::Code;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, SiteName};

use super::right::Right;

static UNLIMITED: Scope = Scope::UNLIMITED;

/// The sender of a request.
pub(super) struct Caller {
    /// The user that the request's subject names. Anyone else has the rights of an admin, since
    /// only NATS's permissions limit the first release's credentials.
    pub(super) verified: Option<User>,
    /// The verified user's name, or else the one that the client gave.
    pub(super) name: Option<String>,
    pub(super) idempotency_key: Option<String>,
    /// An invalid lane fails only the requests that use it.
    pub(super) lane: Result<QueueScope, ApiError>,
}

impl Caller {
    /// Returns the lane of the caller's agents: the service's, unless it is an embedded command.
    pub(super) fn lane(&self) -> Result<QueueScope, ApiError> {
        self.lane.clone()
    }

    /// Returns the record of this caller taking `action` now.
    pub(super) fn steer(&self, action: Action) -> Steer {
        Steer {
            action,
            at: Timestamp::now(),
            by: self.name.clone(),
            reason: None,
        }
    }

    pub(super) fn is_verified(&self) -> bool {
        self.verified.is_some()
    }

    pub(super) fn role(&self) -> UserRole {
        let user = self.verified.as_ref();
        user.map_or(UserRole::Admin, |user| user.role)
    }

    pub(super) fn scope(&self) -> &Scope {
        let user = self.verified.as_ref();
        user.map_or(&UNLIMITED, |user| &user.scope)
    }

    /// Fails unless the caller has at least this role. `what` is the thing that needs it.
    pub(super) fn require_role(&self, role: UserRole, what: impl Display) -> Result<(), ApiError> {
        if self.role() >= role {
            return Ok(());
        }
        Err(self.forbid(Right::Role(role), what))
    }

    pub(super) fn require_cluster(&self, cluster: &ClusterName) -> Result<(), ApiError> {
        if self.scope().has_cluster(cluster) {
            return Ok(());
        }
        let is_default = *cluster == ClusterName::default();
        let what = if is_default {
            "without --cluster, this"
        } else {
            "this"
        };
        Err(self.forbid(Right::Cluster(cluster), what))
    }

    pub(super) fn require_target(&self, target: &AuditTarget) -> Result<(), ApiError> {
        let AuditTarget { name, site, .. } = target;
        if self.scope().has_site(site.as_ref()) {
            return Ok(());
        }
        Err(match site {
            Some(site) if **site == **name => self.forbid(Right::Site(site), "this"),
            Some(site) => self.forbid(Right::Site(site), name),
            None => self.forbid(Right::AllSites, format!("{name}, which is in no one site,")),
        })
    }

    /// Fails unless the caller has a site itself, which all clusters share. `what` needs that.
    pub(super) fn require_whole_site(&self, site: &SiteName, what: &str) -> Result<(), ApiError> {
        let scope = self.scope();
        if scope.clusters().is_some() && scope.sites().is_none() {
            return Err(self.forbid(Right::SiteInAllClusters(site), what));
        }
        self.require_target(&AuditTarget::new(site, Some(site.clone())))
    }

    /// Fails if the caller's scope is limited. `what` is the thing that needs it not to be.
    pub(super) fn require_everything(&self, what: impl Display) -> Result<(), ApiError> {
        if !self.scope().is_limited() {
            return Ok(());
        }
        Err(self.forbid(Right::Everywhere, what))
    }

    /// Returns the refusal of a request. `what` is the thing that needs the missing right.
    pub(super) fn forbid(&self, missing: Right<'_>, what: impl Display) -> ApiError {
        let name = self.name.as_deref().unwrap_or_default();
        let role = self.role();
        let scope = self.scope();
        let message = format!(
            "{what} needs {missing}; {name} is {role} of {scope}; to grant it, run `muster enroll \
             --operator {name} {}` in the deployment, or give those flags to `muster init \
             --existing-nats`",
            missing.flags_to_add(role, scope),
        );
        ApiError::new(Code::REQUEST_FORBIDDEN, message)
    }
}
