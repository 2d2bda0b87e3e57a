//! Checks that loop over all kinds, so that an edit which a new kind or setting needs is not
//! missed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value;

use crate::check::{WAIVABLE, newer_waivable};
use crate::job::feature::NEWER_SETTINGS;
use crate::job::step::Step;
use crate::job::work::{NodeRight, Work};
use crate::job::{Completion, Feature, Job, JobKind};
use crate::wire;

/// The settings added since the first release that no agent needs to know, each as `KIND.FIELD`.
const COORDINATOR_ONLY_SETTINGS: &[&str] = &[
    // A scan shares its host type with a join, and uses none of these.
    "HostKeys.defaults.ignorePreflightErrors",
    "HostKeys.defaults.kubeletArgs",
    "HostKeys.defaults.nodeIp",
    "HostKeys.hosts.ignorePreflightErrors",
    "HostKeys.hosts.kubeletArgs",
    "HostKeys.hosts.nodeIp",
    // The coordinator turns it into a label.
    "Render.machines.site",
    // An older agent runs the checks that it can, and reports that the name is taken.
    "Join.asReplacement",
];

fn examples() -> impl Iterator<Item = (&'static JobKind, Job)> {
    JobKind::ALL
        .iter()
        .map(|kind| (kind, Job::example(kind).unwrap()))
}

/// Returns each kind's name with its part of the schema.
fn kinds_in(schema: &Value) -> Vec<(&str, &Value)> {
    let kinds = schema["oneOf"].as_array().unwrap();
    kinds
        .iter()
        .map(|kind| (kind["properties"]["kind"]["const"].as_str().unwrap(), kind))
        .collect()
}

/// Adds the path of every field below `part`, as in `Join.keadm.version`.
fn collect_fields(schema: &Value, part: &Value, path: &str, fields: &mut BTreeSet<String>) {
    if let Some(reference) = part["$ref"].as_str() {
        let target = schema.pointer(reference.trim_start_matches('#')).unwrap();
        collect_fields(schema, target, path, fields);
    }
    for (name, field) in part["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        collect_fields(schema, field, &path, fields);
        fields.insert(path);
    }
    for keyword in ["items", "additionalProperties"] {
        if part[keyword].is_object() {
            collect_fields(schema, &part[keyword], path, fields);
        }
    }
    for keyword in ["anyOf", "oneOf", "allOf"] {
        for alternative in part[keyword].as_array().into_iter().flatten() {
            collect_fields(schema, alternative, path, fields);
        }
    }
    // An older agent cannot read a new value of a choice either.
    if let Some(value) = part["const"].as_str() {
        fields.insert(format!("{path}={value}"));
    }
}

fn fields_of_released_kinds(schema: &Value) -> BTreeSet<String> {
    let mut fields = BTreeSet::new();
    for (name, part) in kinds_in(schema) {
        if name.parse::<JobKind>().unwrap().is_in_first_release() {
            collect_fields(schema, part, name, &mut fields);
        }
    }
    fields
}

#[test]
fn the_list_of_kinds_has_every_variant_of_job() {
    let schema = Job::schema();
    let in_schema: Vec<&str> = kinds_in(&schema).iter().map(|(name, _)| *name).collect();
    let listed: Vec<String> = JobKind::ALL.iter().map(ToString::to_string).collect();
    assert_eq!(listed, in_schema);
}

#[test]
fn every_kind_survives_json_and_the_wire() {
    for (kind, job) in examples() {
        assert_eq!(job.job_kind(), *kind);
        assert_eq!(job.problems(), [], "{kind}");
        assert_eq!(Job::parse(&wire::json(&job)).unwrap(), job);
        assert_eq!(wire::decode::<Job>(&wire::encode(&job)).unwrap(), job);
    }
}

#[test]
fn every_target_has_a_placement_and_work() {
    for (kind, job) in examples() {
        assert!(!job.targets().is_empty(), "{kind}");
        for index in 0..job.targets().len() {
            let placement = job.spec().placement(index).unwrap();
            assert!(placement.runs_at_site || placement.cluster.is_some());

            let work = job.work(index, Timestamp::UNIX_EPOCH).unwrap();
            assert_eq!(wire::decode::<Work>(&wire::encode(&work)).unwrap(), work);
        }
    }
}

#[test]
fn a_kind_that_works_on_joined_nodes_may_read_its_own_node() {
    for (kind, job) in examples() {
        let work = job.work(0, Timestamp::UNIX_EPOCH).unwrap();
        let rights = work.node_rights();
        assert_eq!(
            rights.is_some(),
            job.spec().policy().targets_nodes,
            "{kind}"
        );

        if let Some(rights) = rights {
            assert!(rights.allows(NodeRight::Read), "{kind}");
            assert_eq!(Some(rights.node), job.targets()[0].node.as_ref());
        }
    }
}

#[test]
fn ssh_settings_reach_the_host_of_every_kind_that_logs_in() {
    let mut checked = Vec::new();
    for (kind, mut job) in examples() {
        let Some(mut ssh) = job.spec_mut().ssh_mut() else {
            continue;
        };
        ssh.defaults.user = Some("operator".parse().unwrap());
        *ssh.accept_new_host_keys = true;
        let (index, key) = ssh.host_keys.remove(0);
        *key = Some("ssh-ed25519 AAAAC3".parse().unwrap());

        assert!(job.accepts_new_host_keys(), "{kind}");
        let host = job.spec().host(index, None).unwrap();
        assert!(host.host_key.is_some(), "{kind}");
        checked.push(kind);
    }
    assert!(checked.contains(&&JobKind::Join));
}

#[test]
fn a_retry_keeps_only_the_chosen_targets() {
    for (kind, job) in examples() {
        assert_eq!(job.for_retry(|_| true).targets(), job.targets(), "{kind}");

        // These have the cluster itself as their target when they list none.
        if !matches!(kind, JobKind::Nodes | JobKind::Apply) {
            assert_eq!(job.for_retry(|_| false).targets(), [], "{kind}");
        }
    }

    let file = "{apiVersion: muster/v1, kind: Apply, clusters: [a, b], member: m, \
                workloads: [n/w1, n/w2], members: [m1, m2], \
                manifests: '{apiVersion: v1, kind: Namespace, metadata: {name: n}}'}";
    let job = Job::parse(file.as_bytes()).unwrap();
    for (index, target) in job.targets().into_iter().enumerate() {
        let retry = job.for_retry(|kept| kept == index);
        assert_eq!(retry.targets(), [target]);
    }
}

#[test]
fn a_newer_kind_ends_with_done_and_needs_a_newer_agent() {
    for (kind, job) in examples() {
        let runs_on_first_release = job
            .required_features()
            .is_subset(&Feature::of_first_release());
        assert_eq!(runs_on_first_release, kind.is_in_first_release(), "{kind}");

        let ends_with_done = job.spec().policy().completion == Completion::Done;
        assert_eq!(ends_with_done, !kind.is_in_first_release(), "{kind}");
    }
}

#[test]
fn a_setting_that_an_older_agent_would_ignore_is_declared() {
    let released = include_str!("../../../../tests/formats/1/schema.json");
    let released = fields_of_released_kinds(&serde_json::from_str(released).unwrap());
    assert!(released.contains("Join.keadm.version"));
    assert!(released.contains("Join.method=keadm"));

    let current = fields_of_released_kinds(&Job::schema());
    let mut added: BTreeSet<&str> = current.difference(&released).map(String::as_str).collect();
    // No agent is sent the rollout of any kind.
    added.retain(|setting| !setting.contains(".rollout."));
    let declared = NEWER_SETTINGS.iter().chain(COORDINATOR_ONLY_SETTINGS);
    assert_eq!(
        added,
        declared.copied().collect(),
        "list each new setting in NEWER_SETTINGS, and return it from the kind's `newer_settings`"
    );
}

#[test]
fn only_waivers_that_the_first_release_knows_need_no_feature() {
    let released = &WAIVABLE[..WAIVABLE.len() - newer_waivable().len()];
    let released: Vec<String> = released.iter().map(ToString::to_string).collect();
    assert_eq!(
        released.join(" "),
        "cluster.forbidden cloudcore.absent cloudcore.certificate cloudcore.node_limit \
         version.skew host.tool_missing host.userland host.runtime host.cri host.cni host.cgroups \
         host.cgroup_driver host.kubelet_running host.clock host.disk host.swap host.ip_forward \
         host.machine_id_taken host.cloud_unreachable node.alive drain.data_loss"
    );
}

#[test]
fn the_list_of_steps_has_every_step() {
    // serde reads a number as the variant at that position, and any higher one as `Other`.
    let step_at = |position: u32| {
        Step::deserialize(position.into_deserializer()).map_err(|_: serde::de::value::Error| ())
    };
    let declared: Vec<Step> = (0..)
        .map(|position| step_at(position).unwrap())
        .take_while(|step| *step != Step::Other)
        .collect();
    assert_eq!(Step::ALL, declared);
}

#[test]
fn an_unknown_kind_keeps_its_name_in_a_reply_and_is_refused_in_a_file() {
    let kind: JobKind = serde_json::from_str(r#""Repaint""#).unwrap();
    assert_eq!(kind.to_string(), "Repaint");
    assert_eq!(Job::example(&kind), None);

    let problems = Job::parse(b"{apiVersion: muster/v1, kind: Repaint}").unwrap_err();
    assert!(problems[0].message.contains("use Join or Leave or"));
}
