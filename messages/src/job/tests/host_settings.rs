//! The rules for the settings that reach the kubelet and edgecore.

use crate::job::{Feature, Job};

fn parse(kind: &str, fields: &str) -> Result<Job, String> {
    let file = format!("{{apiVersion: muster/v1, kind: {kind}, {fields}}}");
    Job::parse(file.as_bytes()).map_err(|problems| problems[0].field.clone())
}

#[test]
fn a_node_ip_belongs_to_one_host_of_a_site() {
    let two = "hosts: [{address: a}, {address: b}]";
    let shared = |ip| parse("Join", &format!("defaults: {{nodeIp: '{ip}'}}, {two}"));
    assert_eq!(shared("10.0.0.1").unwrap_err(), "defaults.nodeIp");
    assert!(shared("::").is_ok());

    let in_site = |site| {
        let first = "{address: a, site: s, nodeIp: '10.0.0.1,fd00::1'}";
        let second = format!("{{address: b, site: {site}, nodeIp: 'fd00::1'}}");
        parse("Join", &format!("hosts: [{first}, {second}]"))
    };
    assert_eq!(in_site("s").unwrap_err(), "hosts[1].nodeIp");
    assert!(in_site("t").is_ok());
}

#[test]
fn keadm_refuses_what_edgecore_has_no_equivalent_for() {
    let with = |host: &str| {
        let fields = format!("method: keadm, hosts: [{{address: a, {host}}}]");
        parse("Join", &fields).err()
    };

    assert_eq!(with("nodeIp: 10.0.0.1, kubeletArgs: {max-pods: 9}"), None);
    for (host, field) in [
        ("nodeIp: '10.0.0.1,fd00::1'", "nodeIp"),
        ("ignorePreflightErrors: [Swap]", "ignorePreflightErrors"),
        (
            "kubeletArgs: {cloud-provider: external}",
            "kubeletArgs.cloud-provider",
        ),
    ] {
        assert_eq!(with(host), Some(format!("hosts[0].{field}")));
    }
}

#[test]
fn a_list_that_keadm_would_read_as_a_map_is_refused() {
    let set = |value: &str| {
        let fields = format!("keadm: {{set: {{a.b: '{value}'}}}}, hosts: [{{address: a}}]");
        parse("Join", &fields).err()
    };

    for value in ["{fd00::1,fd00::2}", "{https://a}", "{a:1,b}"] {
        assert_eq!(set(value).unwrap(), "keadm.set.a.b", "{value}");
    }
    for value in ["{10.0.0.1,10.0.0.2}", "{cpu:1,memory:1Gi}", "https://a"] {
        assert_eq!(set(value), None, "{value}");
    }
}

#[test]
fn each_newer_setting_requires_a_feature() {
    for setting in [
        "nodeIp: 10.0.0.1",
        "kubeletArgs: {max-pods: 9}",
        "ignorePreflightErrors: [Swap]",
    ] {
        let mut jobs = vec![
            (
                "Join",
                format!("defaults: {{{setting}}}, hosts: [{{address: a}}]"),
            ),
            ("Join", format!("hosts: [{{address: a, {setting}}}]")),
            (
                "Render",
                format!("profile: kubeadm, machines: [{{name: a, {setting}}}]"),
            ),
        ];
        if !setting.starts_with("nodeIp") {
            jobs.push((
                "Render",
                format!("profile: kubeadm, {setting}, machines: [{{name: a}}]"),
            ));
        }

        for (kind, fields) in jobs {
            let newer = parse(kind, &fields).unwrap().spec().newer_settings();
            assert_eq!(newer.len(), 1, "{fields}");
            assert!(
                Feature::settings_and_waivers().contains(&newer[0]),
                "{fields}"
            );
        }
    }
}

#[test]
fn a_label_for_the_api_needs_newer_agents_unless_edgecore_sets_it() {
    let needs_newer = |fields: &str| {
        let job = parse("Join", &format!("{fields}, hosts: [{{address: a}}]")).unwrap();
        !job.required_features()
            .is_subset(&Feature::of_first_release())
    };
    let role = "defaults: {labels: {node-role.kubernetes.io/worker: ''}}";

    assert!(needs_newer(role));
    assert!(!needs_newer(&format!("method: keadm, {role}")));
    assert!(!needs_newer(
        "defaults: {labels: {node.kubernetes.io/pool: a}}"
    ));
}
