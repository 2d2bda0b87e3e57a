//! Reads a job file into its types.

use super::{
    ApiVersion, Apply, Common, Host, HostKeys, HostSettings, Job, Join, JoinSettings, Keadm, Kind,
    Kubeadm, Leave, LeaveSettings, Logs, Member, Monitor, Newcomer, Nodes, Reach, rules,
};
use crate::document::{Field, Fields, Problem, Read};
use crate::value::Managed;

impl Read for Job {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let common = common(fields);
            let job = match fields.required("kind") {
                Some(Kind::Join) => join(&field, fields, common).map(Self::Join),
                Some(Kind::Leave) => leave(&field, fields, common).map(Self::Leave),
                Some(Kind::Monitor) => monitor(&field, fields, common).map(Self::Monitor),
                Some(Kind::Render) => super::render::read(&field, fields, common)
                    .map(|render| Self::Render(Box::new(render))),
                Some(Kind::Nodes) => checked(
                    &field,
                    Self::Nodes(Nodes {
                        common,
                        selector: fields.or_default("selector"),
                    }),
                ),
                Some(Kind::Apply) => checked(&field, Self::Apply(Apply::read(fields, common))),
                Some(Kind::HostKeys) => host_keys(&field, fields, common).map(Self::HostKeys),
                Some(Kind::Logs) => checked(&field, Self::Logs(Logs::read(fields, common))),
                None => {
                    fields.skip_rest();
                    None
                }
            };
            job.inspect(|job| {
                job.shared_problems()
                    .into_iter()
                    .for_each(|problem| field.note(problem))
            })
        })
    }
}

fn checked(field: &Field<'_>, job: Job) -> Option<Job> {
    job.own_problems()
        .into_iter()
        .for_each(|problem| field.note(problem));
    Some(job)
}

fn common(fields: &mut Fields<'_>) -> Common {
    Common {
        api_version: fields.required("apiVersion").unwrap_or(ApiVersion::V1),
        cluster: fields.optional("cluster"),
        managed: Managed::read(fields),
        cluster_uid: fields.optional("clusterUid"),
        idempotency_key: fields.optional("idempotencyKey"),
        timeout: fields.optional("timeout"),
        concurrency: fields.optional("concurrency"),
        rollout: fields.or_default("rollout"),
        dry_run: fields.or_default("dryRun"),
        waive: fields.or_default("waive"),
        sealed_credentials: fields.or_default("sealedCredentials"),
    }
}

fn join(job: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Join> {
    let settings = JoinSettings {
        ready_timeout: fields.optional("readyTimeout"),
        accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        approve_csrs: fields.or_default("approveCsrs"),
        install: fields.or_default("install"),
        recheck: fields.or_default("recheck"),
        preparation: fields.or_default("preparation"),
        runtime_endpoint: fields.optional("runtimeEndpoint"),
        ..JoinSettings::read_entrance(fields)
    };
    let defaults = fields.or_default("defaults");
    let (positions, hosts) = targets(job, fields, "hosts")?;
    let join = Join {
        common,
        settings,
        defaults,
        hosts,
    };
    rules::join(&join, &positions)
        .into_iter()
        .for_each(|problem| job.note(problem));
    Some(join)
}

fn host_keys(job: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<HostKeys> {
    let (replace, defaults) = (fields.or_default("replace"), fields.or_default("defaults"));
    let (positions, hosts) = targets(job, fields, "hosts")?;
    let scan = HostKeys {
        common,
        replace,
        defaults,
        hosts,
    };
    scan.roster()
        .repeats(&positions)
        .into_iter()
        .for_each(|problem| job.note(problem));
    Some(scan)
}

fn leave(job: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Leave> {
    let settings = LeaveSettings {
        unreachable: fields.or_default("unreachable"),
        drain_timeout: fields.optional("drainTimeout"),
        accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
    };
    let defaults = fields.or_default("defaults");
    let (positions, nodes) = targets(job, fields, "nodes")?;
    let leave = Leave {
        common,
        settings,
        defaults,
        nodes,
    };
    rules::leave(&leave, &positions)
        .into_iter()
        .for_each(|problem| job.note(problem));
    Some(leave)
}

fn monitor(job: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Monitor> {
    let (until, approve_csrs) = (fields.optional("until"), fields.or_default("approveCsrs"));
    let (bootstrapper, site) = (fields.optional("bootstrapper"), fields.optional("site"));
    let (positions, machines) = targets(job, fields, "machines")?;
    let monitor = Monitor {
        common,
        until,
        approve_csrs,
        bootstrapper,
        site,
        machines,
    };
    monitor
        .problems(&positions)
        .into_iter()
        .for_each(|problem| job.note(problem));
    Some(monitor)
}

/// The readable items of a list that may not be empty, each with its position.
pub(super) fn targets<T: Read>(
    job: &Field<'_>,
    fields: &mut Fields<'_>,
    key: &'static str,
) -> Option<(Vec<usize>, Vec<T>)> {
    let listed: Vec<Option<T>> = fields.required(key)?;
    if listed.is_empty() {
        job.note(Problem::new(
            key,
            format!("list at least one {}", key.trim_end_matches('s')),
        ));
    }
    Some(
        listed
            .into_iter()
            .enumerate()
            .filter_map(|(position, item)| Some((position, item?)))
            .unzip(),
    )
}

impl JoinSettings {
    /// Reads the settings that say where and how hosts enter the cluster.
    pub(crate) fn read_entrance(fields: &mut Fields<'_>) -> Self {
        let (method, keadm, kubeadm) = (
            fields.optional("method"),
            fields.or_default("keadm"),
            fields.or_default("kubeadm"),
        );
        Self {
            method,
            keadm,
            kubeadm,
            ..Self::default()
        }
    }
}

impl Read for Keadm {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                version: fields.optional("version"),
                from: fields.optional("from"),
                cloudcore: fields.optional("cloudcore"),
                cert_port: fields.optional("certPort"),
                cert_path: fields.optional("certPath"),
                namespace: fields.optional("namespace"),
                cgroup_driver: fields.optional("cgroupDriver"),
                image_repository: fields.optional("imageRepository"),
                set: fields.or_default("set"),
            })
        })
    }
}

impl Read for Kubeadm {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                api_server: fields.optional("apiServer"),
            })
        })
    }
}

impl Read for Host {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(Self::read_from)
    }
}

impl Host {
    pub(crate) fn read_from(fields: &mut Fields<'_>) -> Option<Self> {
        let address = fields.called(&["address", "ip", "ipAddress", "host", "hostname"]);
        let name = if address == "hostname" {
            "name"
        } else {
            fields.called(&["name", "hostname"])
        };
        let (name, address) = (fields.optional(name), fields.required(address));
        let (host_key, settings) = (fields.optional("hostKey"), host_settings(fields));
        Some(Self {
            name,
            address: address?,
            host_key,
            settings,
        })
    }
}

impl Read for HostSettings {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| Some(host_settings(fields)))
    }
}

impl Read for Member {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, address) = (fields.required("name"), fields.optional("address"));
            let (host_key, reach) = (fields.optional("hostKey"), reach(fields));
            Some(Self {
                name: name?,
                address,
                host_key,
                reach,
            })
        })
    }
}

impl Read for Newcomer {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, address) = (fields.optional("name"), fields.optional("address"));
            let (other_addresses, site) =
                (fields.or_default("otherAddresses"), fields.optional("site"));
            Some(Self {
                name,
                address,
                other_addresses,
                site,
            })
        })
    }
}

impl Read for Reach {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| Some(reach(fields)))
    }
}

fn host_settings(fields: &mut Fields<'_>) -> HostSettings {
    HostSettings {
        reach: reach(fields),
        labels: fields.or_default("labels"),
        taints: fields.or_default("taints"),
    }
}

pub(super) fn reach(fields: &mut Fields<'_>) -> Reach {
    Reach {
        site: fields.optional("site"),
        user: fields.optional(fields.called(&["user", "username"])),
        port: fields.optional("port"),
        credential: fields.optional("credential"),
    }
}
