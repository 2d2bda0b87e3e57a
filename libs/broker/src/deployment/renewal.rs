//! What the root key does for agents that are changed over NATS: it signs their binaries, issues their
//! next credentials, and revokes the ones that they no longer use.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_bus::{Endpoint, SealingKey, seal_bytes};
use muster_messages::api::AgentInfo;
use muster_messages::permission::Party;
use muster_messages::sealed::Secret;
use muster_messages::self_update::{BinaryManifest, Renewal};
use muster_messages::task::Role;

use super::authority::{AGENT_DAYS, Authority};
use super::usage::is_connected;
use super::{Deployment, Issued, credential_name};
use crate::error::{Error, Result};

/// A renewed credential expires early, by up to its lifetime divided by this.
const SPREAD_DIVISOR: u16 = 5;

/// Renewals add no revocation past this number. An account's JWT may have 1 MiB, which is room for
/// about 11,000, and the rest is kept for credentials that were stolen.
const MAX_REVOCATIONS: usize = 8000;

/// An agent whose credential is to be renewed.
pub struct RenewalRequest {
    credential_id: String,
    ssh_key: Option<Secret>,
}

impl RenewalRequest {
    /// Describes the agent by the ID of the credential that it uses now.
    pub fn new(credential_id: String, ssh_key: Option<Secret>) -> Self {
        Self {
            credential_id,
            ssh_key,
        }
    }
}

/// The result of [`Deployment::revoke_replaced`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Revoked {
    /// How many credentials were revoked.
    pub count: usize,
    /// The holders whose old credentials stay valid, because an agent may still need them.
    pub in_use: BTreeSet<String>,
    /// How many unused credentials stay valid until they expire, because the list of revocations is full.
    pub over_limit: usize,
}

impl Deployment {
    /// Signs a statement that agents may run a binary.
    pub fn sign_binary(&self, manifest: &BinaryManifest) -> Result<Vec<u8>> {
        Ok(self.authority.root()?.sign(manifest))
    }

    /// Issues new credentials, and returns a signed and encrypted [`Renewal`] for each request.
    ///
    /// Each expires after 80% to 100% of `days`, so that a fleet's credentials do not expire at once.
    pub fn renew(
        &mut self,
        requests: Vec<RenewalRequest>,
        days: Option<u16>,
    ) -> Result<Vec<Vec<u8>>> {
        let sealed = self.authority.renew(requests, days.unwrap_or(AGENT_DAYS))?;
        self.save()?;
        Ok(sealed)
    }

    /// Revokes the credentials of `roles` that renewals have replaced, and tells NATS.
    ///
    /// `agents` is the service's list. A credential stays valid while it is connected, or while one
    /// of them may depend on it. Only the addresses of `server` are used.
    pub async fn revoke_replaced(
        &mut self,
        roles: &BTreeSet<Role>,
        agents: &[AgentInfo],
        server: Option<Endpoint>,
    ) -> Result<Revoked> {
        let bus = self.connect_as_system(server.clone()).await?;
        let room = MAX_REVOCATIONS.saturating_sub(self.authority.revocations().len());

        let mut revoked = Revoked::default();
        for (position, is_needed) in replaced(self.issued(), roles, agents) {
            let credential = &mut self.authority.issued[position];
            if is_needed || is_connected(&bus, credential).await? {
                revoked.in_use.insert(credential_name(&credential.parties));
            } else if revoked.count < room {
                credential.revoked = true;
                revoked.count += 1;
            } else {
                revoked.over_limit += 1;
            }
        }

        // This also repeats the revocations that an earlier command has saved and could not send.
        self.authority.accounts.mark_revised();
        self.save()?;
        self.push_accounts(server).await?;
        Ok(revoked)
    }
}

impl Authority {
    fn renew(&mut self, requests: Vec<RenewalRequest>, days: u16) -> Result<Vec<Vec<u8>>> {
        let root = self.root()?;
        let valid = self.issued.iter().filter(|issued| issued.is_valid());
        let by_id: HashMap<_, _> = valid.map(|issued| (issued.id(), issued.clone())).collect();

        // Agents with the same roles share one credential, as `enroll` issues it.
        let mut texts = BTreeMap::<&[Party], Secret>::new();
        let mut sealed = Vec::new();
        for request in requests {
            let unknown = || Error::UnknownCredential(request.credential_id.clone());
            let current = by_id.get(&request.credential_id).ok_or_else(unknown)?;
            // The key comes from this record. One that an agent announces could be anybody's.
            let key: SealingKey = current.sealing_key.as_ref().ok_or_else(unknown)?.parse()?;

            let text = match texts.get(&*current.parties) {
                Some(text) => text.clone(),
                None => self.issue_renewal(current.parties.clone(), days)?,
            };
            texts.insert(&current.parties, text.clone());

            let signed = root.sign(&Renewal::new(text, request.ssh_key));
            sealed.push(seal_bytes(&key.public(), &signed)?);
        }
        Ok(sealed)
    }

    fn issue_renewal(&mut self, parties: Vec<Party>, days: u16) -> Result<Secret> {
        let days = days - fastrand::u16(..=days / SPREAD_DIVISOR);
        let credential = self.issue(parties, Some(days), Vec::new())?;
        if let Some(record) = self.issued.last_mut() {
            record.is_renewal = true;
        }
        Ok(credential.text.into())
    }
}

/// Returns the position of each valid credential of `roles` that is older than a renewal, and whether
/// an agent may still need it.
fn replaced(issued: &[Issued], roles: &BTreeSet<Role>, agents: &[AgentInfo]) -> Vec<(usize, bool)> {
    let mut by_holder = BTreeMap::<&[Party], Vec<usize>>::new();
    for (position, credential) in issued.iter().enumerate() {
        let mut own_roles = credential.parties.iter().filter_map(Party::role);
        if credential.is_valid() && own_roles.any(|role| roles.contains(&role)) {
            let positions = by_holder.entry(&credential.parties).or_default();
            positions.push(position);
        }
    }

    let mut by_role = HashMap::<_, Vec<_>>::new();
    for agent in agents.iter().filter(|agent| !agent.status.embedded) {
        let ids = by_role.entry(agent.status.role.clone()).or_default();
        ids.push(agent.installation.credential_id.as_deref());
    }

    let mut found = Vec::new();
    for (parties, positions) in by_holder {
        let Some(renewal) = positions.iter().rposition(|&at| issued[at].is_renewal) else {
            continue;
        };
        let used = credentials_in_use(parties, &by_role);
        let is_used = |at: &usize| {
            used.as_ref()
                .is_none_or(|ids| ids.contains(&*issued[*at].id()))
        };

        // A credential that is newer than one in use may be on its way to that agent.
        let first_needed = positions.iter().position(is_used).unwrap_or(0);
        let older = positions[..renewal].iter().enumerate();
        found.extend(older.map(|(rank, &position)| (position, rank >= first_needed)));
    }
    found
}

/// Returns the IDs of the credentials that the agents of `parties` depend on, if all are known.
fn credentials_in_use<'a>(
    parties: &[Party],
    by_role: &HashMap<Role, Vec<Option<&'a str>>>,
) -> Option<BTreeSet<&'a str>> {
    let mut ids = BTreeSet::new();
    for role in parties.iter().filter_map(Party::role) {
        for id in by_role.get(&role)? {
            ids.insert((*id)?);
        }
    }
    Some(ids)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muster_messages::api::{AgentStatus, Installation};

    use super::*;

    fn role(site: &str) -> Role {
        Role::Site(site.parse().unwrap())
    }

    /// Returns an authority that has issued one credential for these sites, and renewed it twice.
    fn renewed_twice(sites: &[&str]) -> Authority {
        let mut authority = Authority::generate(Vec::new(), 4222).unwrap();
        let parties = sites.iter().map(|site| Party::Site(site.parse().unwrap()));
        authority
            .issue(parties.collect(), None, Vec::new())
            .unwrap();
        for _ in 0..2 {
            let request = RenewalRequest::new(authority.issued[0].id(), None);
            authority.renew(vec![request], 100).unwrap();
        }
        authority
    }

    /// Returns the positions that may be revoked, given the one that each agent of site `a` uses.
    fn revocable(authority: &Authority, used: &[Option<usize>]) -> Vec<usize> {
        let agent = |position: &Option<usize>| {
            let status = AgentStatus {
                agent: String::new(),
                role: role("a"),
                online: false,
                embedded: false,
                last_seen: Timestamp::UNIX_EPOCH,
                tasks: 0,
                version: String::new(),
                cluster_uid: None,
                sealing_key: None,
            };
            let mut installation = Installation::default();
            installation.credential_id = position.map(|at| authority.issued[at].id());
            AgentInfo::new(status, None, installation)
        };
        let agents: Vec<_> = used.iter().map(agent).collect();

        let found = replaced(&authority.issued, &[role("a")].into(), &agents);
        let unneeded = found.into_iter().filter(|(_, is_needed)| !is_needed);
        unneeded.map(|(position, _)| position).collect()
    }

    #[test]
    fn only_credentials_that_are_older_than_those_of_all_agents_are_revoked() {
        let authority = renewed_twice(&["a"]);

        assert_eq!(revocable(&authority, &[Some(2)]), [0, 1]);
        assert_eq!(revocable(&authority, &[Some(1)]), [0]);
        assert_eq!(revocable(&authority, &[Some(2), Some(1)]), [0]);
        for used in [&[Some(0)][..], &[Some(2), Some(0)], &[Some(2), None], &[]] {
            assert!(revocable(&authority, used).is_empty(), "{used:?}");
        }
    }

    #[test]
    fn a_credential_stays_while_one_of_its_sites_has_no_known_agent() {
        assert!(revocable(&renewed_twice(&["a", "b"]), &[Some(2)]).is_empty());
    }

    #[test]
    fn renewed_credentials_expire_on_many_days_and_never_later_than_asked() {
        let mut authority = Authority::generate(Vec::new(), 4222).unwrap();
        for number in 0..100 {
            let site = Party::Site(format!("s{number}").parse().unwrap());
            authority.issue_renewal(vec![site], 730).unwrap();
        }

        let days = |it: &Issued| it.expires.duration_since(it.issued).as_hours() / 24;
        let lifetimes: BTreeSet<_> = authority.issued.iter().map(days).collect();
        assert!(lifetimes.len() > 30, "{lifetimes:?}");
        assert!(lifetimes.iter().all(|days| (584..=730).contains(days)));
    }
}
