//! What must hold between a job's fields.

use std::collections::HashMap;
use std::hash::Hash;

use super::{
    Common, Host, HostSettings, Job, Join, JoinSettings, Keadm, Kind, Leave, Method, Roster,
    is_default, render,
};
use crate::document::Problem;
use crate::inventory::MOST_HOSTS;
use crate::value::{KeadmVersion, NodeName, SiteName};

impl Job {
    /// What is wrong between the job's fields. [`Job::parse`] has checked this already.
    pub fn problems(&self) -> Vec<Problem> {
        [self.shared_problems(), self.own_problems()].concat()
    }

    pub(super) fn shared_problems(&self) -> Vec<Problem> {
        let Common {
            rollout,
            timeout,
            cluster_uid,
            ..
        } = self.common();
        let is_paced = matches!(self.kind(), Kind::Monitor | Kind::Nodes | Kind::Render)
            && !is_default(rollout);
        // It becomes part of the store's keys.
        let is_uid = |uid: &String| {
            (1..=64).contains(&uid.len())
                && uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let faults = [
            (
                "clusterUid",
                !cluster_uid.iter().all(is_uid),
                "give the UID of the namespace kube-system, or leave this out".to_owned(),
            ),
            (
                "rollout",
                is_paced,
                format!("a {} job has none; remove this", self.kind()),
            ),
            (
                "timeout",
                timeout.is_some() && rollout.deadline.is_some(),
                "give either this or a deadline".to_owned(),
            ),
            (
                "hosts",
                self.roster()
                    .is_some_and(|roster| roster.hosts.len() > MOST_HOSTS),
                format!("there are more than {MOST_HOSTS}; split the job"),
            ),
        ];
        [Problem::those_that_hold(faults), rollout.problems()].concat()
    }

    pub(super) fn own_problems(&self) -> Vec<Problem> {
        match self {
            Self::HostKeys(scan) => scan
                .roster()
                .repeats(&(0..scan.hosts.len()).collect::<Vec<_>>()),
            Self::Join(job) => join(job, &(0..job.hosts.len()).collect::<Vec<_>>()),
            Self::Leave(job) => leave(job, &(0..job.nodes.len()).collect::<Vec<_>>()),
            Self::Monitor(job) => job.problems(&(0..job.machines.len()).collect::<Vec<_>>()),
            Self::Nodes(nodes) => nodes.problems(),
            Self::Apply(apply) => apply
                .problems()
                .into_iter()
                .chain(apply.objects().err())
                .collect(),
            Self::Logs(logs) => logs.problems(),
            Self::Render(job) => render::check(job, &(0..job.machines.len()).collect::<Vec<_>>()),
        }
    }
}

/// `positions` gives each host's place in the file, which may also list hosts that could not be read.
pub(super) fn join(join: &Join, positions: &[usize]) -> Vec<Problem> {
    let mut problems = join.roster().repeats(positions);
    if let Some(method) = join.settings.chosen_method() {
        problems.extend(unused_settings(&join.settings, method));
        problems.extend(under("defaults", join.defaults.problems_with(method)));
        for (host, position) in join.hosts.iter().zip(positions) {
            problems.extend(under(
                &format!("hosts[{position}]"),
                host.settings.problems_with(method),
            ));
        }
    }
    if !join.settings.install && !is_default(&join.settings.preparation) {
        problems.push(Problem::new(
            "preparation",
            "this is used only to install; turn that on too",
        ));
    }
    problems.extend(
        join.settings
            .preparation
            .unused(true, join.settings.runtime_endpoint.as_ref()),
    );
    if let Some(version) = &join.settings.keadm.version {
        problems.extend(join.settings.keadm.problems_with(version));
    }
    problems
}

pub(super) fn under(parent: &str, problems: Vec<Problem>) -> Vec<Problem> {
    problems
        .into_iter()
        .map(|problem| Problem::new(format!("{parent}.{}", problem.field), problem.message))
        .collect()
}

pub(super) fn leave(leave: &Leave, positions: &[usize]) -> Vec<Problem> {
    repeated_names(
        "nodes",
        leave.nodes.iter().map(|member| Some(&member.name)),
        positions,
    )
}

/// Each key that came before: where it did, where it does again, and the key.
fn repeats<K: Clone + Eq + Hash>(
    keys: impl Iterator<Item = Option<K>>,
    positions: &[usize],
) -> impl Iterator<Item = (usize, usize, K)> {
    let mut seen = HashMap::new();
    keys.zip(positions).filter_map(move |(key, &position)| {
        Some((seen.insert(key.clone()?, position)?, position, key?))
    })
}

pub(super) fn repeated_names<'a>(
    list: &str,
    names: impl Iterator<Item = Option<&'a NodeName>>,
    positions: &[usize],
) -> Vec<Problem> {
    let problem = |(first, again, name)| {
        Problem::new(
            format!("{list}[{again}].name"),
            format!("{list}[{first}] is also named {name}; give each name once"),
        )
    };
    repeats(names, positions).map(problem).collect()
}

/// A place is a site, an address and a port.
pub(super) fn repeated_places(
    list: &str,
    places: impl Iterator<Item = (SiteName, String, u16)>,
    positions: &[usize],
) -> Vec<Problem> {
    let problem = |(first, again, (_, address, _))| {
        Problem::new(
            format!("{list}[{again}].address"),
            format!("{list}[{first}] is also at {address}; remove one, or give each its site"),
        )
    };
    repeats(places.map(Some), positions).map(problem).collect()
}

impl Roster<'_> {
    pub(super) fn repeats(self, positions: &[usize]) -> Vec<Problem> {
        let place = |host: &Host| {
            let host = host.with_defaults(self.defaults);
            let (address, port) = host.place();
            (
                host.settings
                    .reach
                    .site
                    .unwrap_or_else(|| self.common.default_site()),
                address,
                port,
            )
        };
        let names = repeated_names(
            "hosts",
            self.hosts.iter().map(|host| host.name.as_ref()),
            positions,
        );
        [
            names,
            repeated_places("hosts", self.hosts.iter().map(place), positions),
        ]
        .concat()
    }
}

fn unused_settings(settings: &JoinSettings, method: Method) -> Option<Problem> {
    let (other, unset) = match method {
        Method::Keadm => (Method::Kubeadm, is_default(&settings.kubeadm)),
        Method::Kubeadm => (Method::Keadm, is_default(&settings.keadm)),
    };
    (!unset).then(|| {
        Problem::new(
            other.to_string(),
            format!("the method is {method}; remove the settings for {other}"),
        )
    })
}

impl HostSettings {
    /// What `method` could not do for a host with these settings.
    pub fn problems_with(&self, method: Method) -> Vec<Problem> {
        match method {
            Method::Keadm if self.taints.is_empty() => Vec::new(),
            Method::Keadm => vec![Problem::new(
                "taints",
                "keadm can't set taints; use kubectl taint after the join",
            )],
            Method::Kubeadm => {
                let message = "a kubelet may not set this label on its own Node; use kubectl label after the join";
                let refused = self.labels.keys().filter(|key| key.is_refused_by_kubelet());
                refused
                    .map(|key| Problem::new(format!("labels.{key}"), message))
                    .collect()
            }
        }
    }
}

impl Keadm {
    /// The settings that this version of keadm has no flag for.
    pub fn problems_with(&self, version: &KeadmVersion) -> Vec<Problem> {
        let needs = [
            ("keadm.imageRepository", self.image_repository.is_some(), 11),
            ("keadm.certPath", self.cert_path.is_some(), 18),
            ("keadm.set", !self.set.is_empty(), 18),
        ];
        let too_new = needs
            .into_iter()
            .filter(|&(_, used, since)| used && version.minor() < since);
        too_new
            .map(|(field, _, since)| {
                Problem::new(
                    field,
                    format!("keadm {version} lacks this; use v1.{since} or later"),
                )
            })
            .collect()
    }
}
