//! Reads a job file into its types.

use super::{ApiVersion, Common, Host, HostSettings, Job, Join, JoinSettings, Keadm, Kind, Kubeadm, rules};
use crate::document::{Field, Fields, Read};

impl Read for Job {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let common = common(fields);
            match fields.required("kind") {
                Some(Kind::Join) => join(&field, fields, common).map(Self::Join),
                None => {
                    fields.skip_rest();
                    None
                }
            }
        })
    }
}

fn common(fields: &mut Fields<'_>) -> Common {
    Common {
        api_version: fields.required("apiVersion").unwrap_or(ApiVersion::V1),
        cluster: fields.optional("cluster"),
        cluster_uid: fields.optional("clusterUid"),
        idempotency_key: fields.optional("idempotencyKey"),
        timeout: fields.optional("timeout"),
        concurrency: fields.optional("concurrency"),
        sealed_credentials: fields.or_default("sealedCredentials"),
    }
}

fn join(job: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Join> {
    let settings = JoinSettings {
        method: fields.optional("method"),
        ready_timeout: fields.optional("readyTimeout"),
        accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        runtime_endpoint: fields.optional("runtimeEndpoint"),
        keadm: fields.or_default("keadm"),
        kubeadm: fields.or_default("kubeadm"),
    };
    let defaults = fields.or_default("defaults");
    let listed: Vec<Option<Host>> = fields.required("hosts")?;
    let none_readable = !listed.is_empty() && listed.iter().all(Option::is_none);
    let (positions, hosts): (Vec<usize>, _) =
        listed.into_iter().enumerate().filter_map(|(position, host)| Some((position, host?))).unzip();
    let join = Join { common, settings, defaults, hosts };
    for problem in rules::check(&join, &positions) {
        if !(none_readable && problem.field == "hosts") {
            job.note(problem);
        }
    }
    Some(join)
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
        field.record(|fields| Some(Self { api_server: fields.optional("apiServer") }))
    }
}

impl Read for Host {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, address) = (fields.optional("name"), fields.required("address"));
            let (host_key, settings) = (fields.optional("hostKey"), host_settings(fields));
            Some(Self { name, address: address?, host_key, settings })
        })
    }
}

impl Read for HostSettings {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| Some(host_settings(fields)))
    }
}

fn host_settings(fields: &mut Fields<'_>) -> HostSettings {
    HostSettings {
        site: fields.optional("site"),
        user: fields.optional("user"),
        port: fields.optional("port"),
        credential: fields.optional("credential"),
        labels: fields.or_default("labels"),
        taints: fields.or_default("taints"),
    }
}
