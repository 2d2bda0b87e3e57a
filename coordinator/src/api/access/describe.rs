//! Finds out what a refused or failed request was about, since its handler may not have got that far.

use muster_messages::api::RequestKind;
use muster_messages::api::audit::{AuditEntry, AuditTarget};
use muster_messages::document::{Field, Read};
use muster_messages::job::Job;
use muster_messages::value::{ClusterName, JobId, NodeName, SiteName};

use super::jobs::entry_for_new;
use crate::api::request::Request;
use crate::decide::session_host::describe_request;
use crate::offload::offload;

/// The most targets that the entry of a refusal lists.
const MAX_TARGETS: usize = 100;

/// Returns the job in the body of `submit` or `sources`, if it is there and valid.
pub(super) async fn submitted_job(request: &Request<'_>) -> Option<Job> {
    let body = request.body.to_vec();
    offload(move || Job::parse(&body).ok()).await
}

/// Returns the entry of a request that had no effect, with as much as its body tells.
pub(super) async fn entry_of_error(request: &Request<'_>) -> AuditEntry {
    let mut entry = request.entry();
    if matches!(request.kind, RequestKind::Submit | RequestKind::Sources) {
        if let Some(job) = submitted_job(request).await {
            entry = entry_for_new(request, &job, &job.targets());
            add_log_hosts(&job, &mut entry);
        }
    } else if request.kind == RequestKind::Session {
        if let Ok(asked) = request.parse() {
            describe_request(&asked, &mut entry);
        }
    } else if let Ok(names) = request.parse::<Names>() {
        names.add_to(&mut entry);
    }

    entry.targets = entry.targets.into_iter().take(MAX_TARGETS).collect();
    entry
}

/// Adds the hosts of a `Logs` job, which has no targets until its sources have been found.
fn add_log_hosts(job: &Job, entry: &mut AuditEntry) {
    let Job::Logs(logs) = job else {
        return;
    };
    if !logs.sources.is_empty() {
        return;
    }

    for host in &logs.hosts {
        let name = host.name.as_deref().or(host.address.as_deref());
        let site = host.reach.site.as_ref().or(logs.defaults.site.as_ref());
        entry
            .targets
            .extend(name.map(|it| AuditTarget::new(it, site.cloned())));
    }
}

/// The fields by which requests name what they are about. Each is validated, so none is a secret.
struct Names {
    job: Option<JobId>,
    cluster: Option<ClusterName>,
    node: Option<NodeName>,
    site: Option<SiteName>,
    sites: Vec<SiteName>,
}

impl Read for Names {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let names = Self {
                job: fields.optional("job"),
                cluster: fields.optional("cluster"),
                node: fields.optional("name").or(fields.optional("node")),
                site: fields.optional("site"),
                sites: fields.or_default("sites"),
            };
            fields.skip_rest();
            Some(names)
        })
    }
}

impl Names {
    fn add_to(mut self, entry: &mut AuditEntry) {
        entry.job = self.job;
        entry.clusters.extend(self.cluster);

        match self.node {
            Some(node) => entry.targets.extend([AuditTarget::new(node, self.site)]),
            None => self.sites.extend(self.site),
        }
        for site in self.sites {
            entry
                .targets
                .insert(AuditTarget::new(&site, Some(site.clone())));
        }
    }
}
