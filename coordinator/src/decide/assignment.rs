//! Decides what a join, a render or a monitor makes of a node's assignment.
//!
//! Each function returns the new assignment, or `None` to leave the store as it is.

use muster_messages::call::Intent;
use muster_messages::fleet::Assignment;
use muster_messages::job::HostSettings;
use muster_messages::value::{Labels, SiteName};

/// Returns the assignment of a host whose name a join has reserved.
///
/// `through_api` are the labels that the cluster agent sets, also on a host that has joined before.
pub(crate) fn after_join(
    current: Option<&Assignment>,
    site: &SiteName,
    host: &HostSettings,
    through_api: &Labels,
    intent: Intent,
) -> Option<Assignment> {
    let next = match intent {
        Intent::Keep => with_labels(current, site, through_api),
        Intent::Join | Intent::Retry => of_new_node(site, host),
    };

    // The host record has the site, so an assignment with nothing else would only cost a write.
    let is_needed = current.is_some() || !next.labels.is_empty() || !next.taints.is_empty();
    is_needed.then_some(next)
}

/// Returns the assignment of a machine that will register with these settings.
pub(crate) fn of_new_node(site: &SiteName, host: &HostSettings) -> Assignment {
    Assignment::new(site.clone(), host.labels.clone(), host.taints.clone())
}

/// Returns the assignment of a node that is in `site`, and has been given `labels` too.
pub(crate) fn with_labels(
    current: Option<&Assignment>,
    site: &SiteName,
    labels: &Labels,
) -> Assignment {
    let mut all_labels = current.map(|it| it.labels.clone()).unwrap_or_default();
    all_labels.extend(labels.clone());
    let taints = current.map(|it| it.taints.clone()).unwrap_or_default();
    Assignment::new(site.clone(), all_labels, taints)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(keys: &[&str]) -> Labels {
        let label = |key: &&str| (key.parse().unwrap(), "x".parse().unwrap());
        keys.iter().map(label).collect()
    }

    /// Returns the labels after a join with the labels `given`, of which `role` goes through the API.
    fn labels_after(current: Option<&[&str]>, given: &[&str], intent: Intent) -> Option<Labels> {
        let site: SiteName = "shop".parse().unwrap();
        let current = current.map(|keys| Assignment::new(site.clone(), labels(keys), Vec::new()));
        let mut host = HostSettings::default();
        host.labels = labels(given);
        let mut through_api = host.labels.clone();
        through_api.retain(|key, _| &**key == "role");

        let next = after_join(current.as_ref(), &site, &host, &through_api, intent);
        next.map(|assignment| assignment.labels)
    }

    #[test]
    fn a_new_node_has_only_what_its_join_gives_it() {
        let after = |current, given| labels_after(current, given, Intent::Join);
        assert_eq!(after(Some(&["old"]), &["ring"]), Some(labels(&["ring"])));
        assert_eq!(after(Some(&["old"]), &[]), Some(Labels::new()));
        assert_eq!(after(None, &["muster/site"]), None);
    }

    #[test]
    fn a_repeated_join_does_not_claim_the_labels_that_it_did_not_set() {
        let after = |current, given| labels_after(current, given, Intent::Keep);
        assert_eq!(after(None, &["ring"]), None);
        assert_eq!(
            after(Some(&["old"]), &["ring", "role"]),
            Some(labels(&["old", "role"]))
        );
    }
}
