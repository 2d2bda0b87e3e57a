//! Reads a `Render` job.

use super::{Blank, ExtraFile, Network, Openshift, Render, RenderSettings};
use crate::document::{Field, Fields, Read};
use crate::job::Common;
use crate::job::read::targets;

pub(in crate::job) fn read(
    job: &Field<'_>,
    fields: &mut Fields<'_>,
    common: Common,
) -> Option<Render> {
    let profile = fields.required("profile");
    let settings = RenderSettings {
        profile: profile.unwrap_or_default(),
        namespace: fields.optional("namespace"),
        recipient: fields.optional("recipient"),
        gzip: fields.or_default("gzip"),
        cloud_provider: fields.optional("cloudProvider"),
        upgrade: fields.or_default("upgrade"),
        ssh_keys: fields.or_default("sshKeys"),
        labels: fields.or_default("labels"),
        taints: fields.or_default("taints"),
        files: fields.or_default("files"),
        commands: fields.or_default("commands"),
        template: fields.optional("template"),
        sealed_inputs: fields.optional("sealedInputs"),
        token_ttl: fields.optional("tokenTtl"),
        no_install: fields.or_default("noInstall"),
        preparation: fields.or_default("preparation"),
        runtime_endpoint: fields.optional("runtimeEndpoint"),
        keadm: fields.or_default("keadm"),
        kubeadm: fields.or_default("kubeadm"),
        openshift: fields.or_default("openshift"),
    };
    let (positions, machines) = targets(job, fields, "machines")?;
    let render = Render {
        common,
        settings,
        machines,
    };
    profile?;
    super::check(&render, &positions)
        .into_iter()
        .for_each(|problem| job.note(problem));
    Some(render)
}

impl Read for Blank {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, network) = (fields.required("name"), fields.or_default("network"));
            let (labels, taints) = (fields.or_default("labels"), fields.or_default("taints"));
            Some(Self {
                name: name?,
                labels,
                taints,
                network,
            })
        })
    }
}

impl Read for Network {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (addresses, gateway) = (fields.or_default("addresses"), fields.optional("gateway"));
            Some(Self {
                addresses,
                gateway,
                dns: fields.or_default("dns"),
                interface: fields.optional("interface"),
            })
        })
    }
}

impl Read for ExtraFile {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (path, content) = (fields.required("path"), fields.required("content"));
            let (base64, mode) = (fields.or_default("base64"), fields.optional("mode"));
            Some(Self {
                path: path?,
                content: content?,
                base64,
                mode,
            })
        })
    }
}

impl Read for Openshift {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                pool: fields.optional("pool"),
                config_server: fields.optional("configServer"),
                version: fields.optional("version"),
                dns: fields.or_default("dns"),
                hyperkube_image: fields.optional("hyperkubeImage"),
                crio_rpm: fields.optional("crioRpm"),
                keep_selinux: fields.or_default("keepSelinux"),
                keep_firewalld: fields.or_default("keepFirewalld"),
            })
        })
    }
}
