//! Decides which agents a command changes, and which it has to leave out.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use muster_messages::api::AgentInfo;
use muster_messages::job::AgentTarget;
use muster_messages::task::Role;
use muster_messages::value::{SiteName, SitePattern};

use crate::display;
use crate::error::{Error, Result};

/// How many agents or sites a message names.
pub(super) const NAMED: usize = 5;

/// Why an agent is left out, and what to do about it.
pub(super) type Obstacle = (&'static str, &'static str);

const OFFLINE_BESIDE_OTHER: Obstacle = (
    "it is offline, and another agent has its role",
    "run this command again when it is back; if it is gone for good, renew the others, and then \
     run `muster revoke --keep-latest --force` for their role",
);

/// The flags that select agents.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection (an agent must match all of these)")]
pub(super) struct AgentSelection {
    /// Agents, by their names in `muster agents`
    #[arg(value_name = "AGENT")]
    names: Vec<String>,
    /// Select the agents of these sites, such as 'shop-01*,!shop-013'
    #[arg(long, value_name = "PATTERN")]
    site: Option<SitePattern>,
    /// Select every site agent and cluster agent
    #[arg(long, conflicts_with_all = ["names", "site"])]
    all: bool,
}

/// The agents that match a selection.
#[derive(Default)]
pub(super) struct Selected {
    /// Those that the job works on. A process with several roles is here once.
    pub(super) agents: Vec<(AgentTarget, AgentInfo)>,
    /// The titles of the others, by the reason why they can't be changed.
    pub(super) left_out: BTreeMap<Obstacle, Vec<String>>,
}

impl AgentSelection {
    pub(super) fn require_some(&self) -> Result<()> {
        if self.all || self.site.is_some() || !self.names.is_empty() {
            return Ok(());
        }
        Err(Error::bad_input(
            "say which agents to change: give their names, or pass --site or --all",
        ))
    }

    /// Returns the rows of the service's list that match. A selector that matches none is an error.
    pub(super) fn matching(&self, agents: &[AgentInfo]) -> Result<Vec<AgentInfo>> {
        let sites: BTreeSet<_> = agents.iter().filter_map(site_of).collect();
        let pattern = self.site.as_ref();
        if let Some(term) = pattern.and_then(|it| it.unused_term(sites.iter().copied())) {
            let known = display::first_few(sites, NAMED);
            return Err(Error::no_match(format!(
                "no site that has had an agent matches {term}; those sites are: {known}"
            )));
        }
        let is_known = |name: &&String| agents.iter().any(|agent| agent.status.agent == **name);
        if let Some(name) = self.names.iter().find(|name| !is_known(name)) {
            return Err(Error::no_match(format!(
                "no agent is named {name}; `muster agents` lists them, and --site selects by site"
            )));
        }

        let matches = |agent: &&AgentInfo| {
            let has_name = self.names.is_empty() || self.names.contains(&agent.status.agent);
            has_name && pattern.is_none_or(|it| site_of(agent).is_some_and(|site| it.matches(site)))
        };
        let matching: Vec<_> = agents.iter().filter(matches).cloned().collect();
        if matching.is_empty() {
            return Err(Error::no_match(
                "no agent matches; `muster agents` lists them",
            ));
        }
        Ok(matching)
    }
}

impl Selected {
    /// Makes targets of the `matching` rows. `all` is the service's whole list.
    pub(super) fn new(mut matching: Vec<AgentInfo>, all: &[AgentInfo]) -> Self {
        let mut by_role = HashMap::<_, Vec<_>>::new();
        for agent in all {
            by_role.entry(&agent.status.role).or_default().push(agent);
        }

        // A process that also serves a cluster keeps to the window of its site.
        matching.sort_by_key(|agent| site_of(agent).is_none());

        let mut selected = Self::default();
        let mut processes = HashSet::new();
        for agent in matching {
            let status = &agent.status;
            let process = (status.agent.clone(), status.sealing_key.clone());
            if !processes.insert(process) {
                continue;
            }

            let peers = by_role.get(&status.role).map_or(&[][..], Vec::as_slice);
            let name = (peers.len() > 1).then(|| status.agent.clone());
            let target = AgentTarget::new(status.role.clone(), name);

            // The coordinator would take the role for online, and its task would hold up a wave.
            let is_hidden = !status.online && peers.iter().any(|peer| peer.status.online);
            let obstacle = agent.installation.updates.obstacle();
            match obstacle.or(is_hidden.then_some(OFFLINE_BESIDE_OTHER)) {
                Some(obstacle) => selected.leave_out(&target, obstacle),
                None => selected.agents.push((target, agent)),
            }
        }
        selected
    }

    /// Leaves out the agents that `is_fit` refuses, for this reason.
    pub(super) fn require(&mut self, is_fit: impl Fn(&AgentInfo) -> bool, obstacle: Obstacle) {
        for (target, agent) in std::mem::take(&mut self.agents) {
            if is_fit(&agent) {
                self.agents.push((target, agent));
            } else {
                self.leave_out(&target, obstacle);
            }
        }
    }

    pub(super) fn targets(&self) -> Vec<AgentTarget> {
        let targets = self.agents.iter().map(|(target, _)| target.clone());
        targets.collect()
    }

    fn leave_out(&mut self, target: &AgentTarget, obstacle: Obstacle) {
        let titles = self.left_out.entry(obstacle).or_default();
        titles.push(target.to_string());
    }
}

fn site_of(agent: &AgentInfo) -> Option<&SiteName> {
    match &agent.status.role {
        Role::Site(site) => Some(site),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Makes a row from `NAME ROLE ROLE_NAME STATE UPDATES`.
    fn row(text: &str) -> AgentInfo {
        let words: Vec<_> = text.split(' ').collect();
        serde_json::from_value(json!({
            "agent": words[0], "role": words[1], "name": words[2], "online": words[3] == "online",
            "updates": words[4], "sealingKey": words.get(5),
            "embedded": false, "lastSeen": "2027-01-01T00:00:00Z", "tasks": 0, "version": "0.1.0",
        }))
        .unwrap()
    }

    /// Returns the titles of the targets, and of the agents that are left out.
    fn select_all(rows: &[&str]) -> (Vec<String>, Vec<String>) {
        let all: Vec<_> = rows.iter().copied().map(row).collect();
        let selected = Selected::new(all.clone(), &all);
        let titles = selected.targets().iter().map(ToString::to_string).collect();
        (titles, selected.left_out.into_values().flatten().collect())
    }

    #[test]
    fn a_process_with_two_roles_is_one_target_and_two_with_one_name_are_two() {
        let both = [
            "hq cluster prod online remote k1",
            "hq site lab online remote k1",
        ];
        assert_eq!(select_all(&both).0, ["lab"]);

        let namesakes = [
            "box site a online remote k1",
            "box site b offline remote k2",
        ];
        assert_eq!(select_all(&namesakes).0, ["a", "b"]);
    }

    #[test]
    fn the_agents_of_a_pair_are_named_and_those_that_cannot_change_are_left_out() {
        let (targets, left_out) = select_all(&[
            "pod cluster prod online container",
            "one site a online remote",
            "two site a online remote",
            "spare site a offline remote",
            "old site b online a-later-method",
        ]);

        assert_eq!(targets, ["a/one", "a/two"]);
        assert_eq!(left_out, ["a/spare", "cluster/prod", "b"]);
    }
}
