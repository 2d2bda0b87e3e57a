//! Prints the list of sites.

use std::collections::BTreeMap;

use muster_messages::api::sites::{ProblemReason, SiteProblem, SiteStatus};
use muster_messages::value::SiteName;

use crate::display::{self, Format, count, first_few, or_dash};

/// How many kubelet versions a row names.
const VERSIONS_NAMED: usize = 2;

/// Prints every site, and says how many need attention.
pub(super) fn all(format: Format, sites: &[SiteStatus]) {
    let header = [
        "SITE",
        "STATE",
        "AGENT",
        "SEEN",
        "READY",
        "VERSION",
        "KUBELET",
        "CREDENTIAL",
        "EXPIRES",
        "ZONE",
        "WINDOW",
    ];
    display::list(format, sites, header, |row| {
        let versions = &row.kubelet_versions;
        [
            row.site.to_string(),
            row.state.to_string(),
            or_dash(row.agent.as_ref()),
            last_seen(row),
            readiness(row),
            or_dash(row.agent_version.as_ref()),
            or_dash((!versions.is_empty()).then(|| first_few(versions, VERSIONS_NAMED))),
            or_dash(row.credential_id.as_ref()),
            or_dash(row.credential_expires.map(|time| time.strftime("%F"))),
            row.time_zone.to_string(),
            or_dash(row.window),
        ]
    });

    let unhealthy = sites.iter().filter(|row| !row.problems.is_empty()).count();
    if format == Format::Table && unhealthy > 0 {
        display::advice(&format!(
            "{} may need attention; `muster sites --unhealthy` says why",
            count(unhealthy, "site")
        ));
    }
}

/// Prints the sites that have a problem, and then one fix for each kind of problem.
pub(super) fn unhealthy(format: Format, mut sites: Vec<SiteStatus>) {
    let total = sites.len();
    sites.retain(|row| !row.problems.is_empty());

    let header = ["SITE", "STATE", "SEEN", "READY", "WHY"];
    display::list(format, &sites, header, |row| {
        let messages: Vec<_> = row.problems.iter().map(|found| &*found.message).collect();
        [
            row.site.to_string(),
            row.state.to_string(),
            last_seen(row),
            readiness(row),
            messages.join("; "),
        ]
    });
    if format != Format::Table {
        return;
    }

    if sites.is_empty() {
        display::note(&format!(
            "{} checked, and none needs attention",
            count(total, "site")
        ));
    }
    let mut fixes = BTreeMap::new();
    for row in &sites {
        for problem in &row.problems {
            let entry = fixes.entry(problem.reason);
            entry.or_insert_with(|| Some(format!("{}: {}", row.site, fix(&row.site, problem)?)));
        }
    }
    for fix in fixes.values().flatten() {
        display::advice(&format!("fix for {fix}"));
    }
}

fn last_seen(row: &SiteStatus) -> String {
    or_dash(row.last_seen.map(|time| display::age(time) + " ago"))
}

fn readiness(row: &SiteStatus) -> String {
    match row.unknown {
        0 => format!("{}/{}", row.ready, row.nodes),
        unknown => format!("{}/{} ({unknown} unknown)", row.ready, row.nodes),
    }
}

fn fix(site: &SiteName, problem: &SiteProblem) -> Option<String> {
    let node = problem.nodes.first().map_or("NAME", String::as_str);
    let or_retire = format!("if the site has closed, run `muster sites retire {site}`");

    Some(match problem.reason {
        ProblemReason::NeverSeen => format!("install the site's agent; {or_retire}"),
        ProblemReason::Offline => {
            format!("check the site's power, its network and its agent's log; {or_retire}")
        }
        ProblemReason::AgentVersion => format!(
            "upgrade whichever is older; for the agent, run `muster agents upgrade --site {site} --binary FILE`"
        ),
        ProblemReason::CredentialExpiring => format!("run `muster agents renew --site {site}`"),
        ProblemReason::CredentialExpired => {
            "enroll the site again, and install its new credential".to_owned()
        }
        ProblemReason::CredentialRevoked => format!("enroll the site again; {or_retire}"),
        ProblemReason::NodesNotReady => format!(
            "check the host, for example with `muster logs {node} --out logs`; if it has a new \
             disk or is a new machine, run `muster replace {node}`"
        ),
        ProblemReason::NodesMissing => {
            format!("run `muster leave {node}`, and join the host again if you still need it")
        }
        ProblemReason::HostsNotJoined => format!(
            "join the hosts; if they are no longer planned, run `muster sites set {site} \
             --forget-unjoined`, or for one with user-data or a failed join, `muster leave {node} \
             --unreachable`"
        ),
        ProblemReason::NodesUnknown => "run `muster doctor` to check the cluster".to_owned(),
        _ => return None,
    })
}
