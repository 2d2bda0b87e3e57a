//! What must hold between a job's fields.

use std::collections::HashMap;

use super::join::is_default;
use super::{HostSettings, Join, JoinSettings, Keadm, Method};
use crate::document::Problem;
use crate::value::KeadmVersion;

/// `positions` gives each host's place in the file, which may also list hosts that could not be read.
pub(super) fn check(join: &Join, positions: &[usize]) -> Vec<Problem> {
    let mut problems = repeated_hosts(join, positions);
    if join.hosts.is_empty() {
        problems.push(Problem::new("hosts", "list at least one host"));
    }
    if let Some(method) = join.settings.chosen_method() {
        problems.extend(unused_settings(&join.settings, method));
        problems.extend(under("defaults", join.defaults.problems_with(method)));
        for (host, position) in join.hosts.iter().zip(positions) {
            problems.extend(under(&format!("hosts[{position}]"), host.settings.problems_with(method)));
        }
    }
    if let Some(version) = &join.settings.keadm.version {
        problems.extend(join.settings.keadm.problems_with(version));
    }
    problems
}

fn under(parent: &str, problems: Vec<Problem>) -> Vec<Problem> {
    problems.into_iter().map(|problem| Problem::new(format!("{parent}.{}", problem.field), problem.message)).collect()
}

fn repeated_hosts(join: &Join, positions: &[usize]) -> Vec<Problem> {
    let (mut names, mut places, mut problems) = (HashMap::new(), HashMap::new(), Vec::new());
    for (target, &position) in join.targets().into_iter().zip(positions) {
        let host = target.host;
        if let Some(name) = host.name
            && let Some(first) = names.insert(name.clone(), position)
        {
            let message = format!("hosts[{first}] is also named {name}; give each host its own name");
            problems.push(Problem::new(format!("hosts[{position}].name"), message));
        }
        let place = (target.site, host.address.to_lowercase(), host.settings.port.map_or(22, u16::from));
        if let Some(first) = places.insert(place, position) {
            let message = format!("hosts[{first}] is also at {}; remove one, or give each its site", host.address);
            problems.push(Problem::new(format!("hosts[{position}].address"), message));
        }
    }
    problems
}

fn unused_settings(settings: &JoinSettings, method: Method) -> Option<Problem> {
    let (other, unset) = match method {
        Method::Keadm => (Method::Kubeadm, is_default(&settings.kubeadm)),
        Method::Kubeadm => (Method::Keadm, is_default(&settings.keadm)),
    };
    (!unset)
        .then(|| Problem::new(other.to_string(), format!("the method is {method}; remove the settings for {other}")))
}

impl HostSettings {
    /// What `method` could not do for a host with these settings.
    pub fn problems_with(&self, method: Method) -> Vec<Problem> {
        match method {
            Method::Keadm if self.taints.is_empty() => Vec::new(),
            Method::Keadm => vec![Problem::new("taints", "keadm can't set taints; use kubectl taint after the join")],
            Method::Kubeadm => {
                let message = "a kubelet may not set this label on its own Node; use kubectl label after the join";
                let refused = self.labels.keys().filter(|key| key.is_refused_by_kubelet());
                refused.map(|key| Problem::new(format!("labels.{key}"), message)).collect()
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
        let too_new = needs.into_iter().filter(|&(_, used, since)| used && version.minor() < since);
        too_new
            .map(|(field, _, since)| {
                Problem::new(field, format!("keadm {version} lacks this; use v1.{since} or later"))
            })
            .collect()
    }
}
