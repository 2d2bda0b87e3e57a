//! Tests that read whole inventories, in every format.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const CSV: &str = "\
name,address,port,user,site,labels
till-1,10.0.0.1,22,pi,shop-1,ring=a
till-2,10.0.0.1,2222,root,shop-2,ring=b
";

const INI: &str = "\
[a]
till-1 site=shop-1 muster_labels=ring=a ansible_user=pi # first
[b]
till-2:2222 site=shop-2
[b:vars]
muster_labels='ring=b'
[tills:children]
a
b
[all:vars]
ansible_host=10.0.0.1
ansible_port=22
ansible_user=root
";

const YAML: &str = "\
all:
  vars: {ansible_host: 10.0.0.1, ansible_port: 22}
  children:
    a:
      hosts:
        till-1: {site: shop-1, ansible_user: pi, muster_labels: {ring: a}}
        till-2:2222: {site: shop-2, ansible_user: root, muster_labels: {ring: b}}";

const NATIVE: &str = "\
defaults: {user: root}
Hosts:
- {Hostname: till-1, IP: 10.0.0.1, port: 22, Username: pi, site: shop-1, labels: {ring: a},
   groups: [a]}
- {name: till-2, address: 10.0.0.1, port: 2222, site: shop-2, labels: {ring: b}}";

/// A table in Windows-1252, with a title, blank rows and a cell of two lines.
const SPREADSHEET: &[u8] = b"\
    Caf\xe9s; all of them;;\r\n\
    \r\n Host Name ;IP;SSH Port;Username;Shop;Label: ring;Password;Notes\r\n\
    ;;;;;;;\r\n\
    TILL-1 ; 10.0.0.1;22.0;pi;Shop 1;a;x;\"a;\nb\"\r\n\
    \r\n\
    till_2;10.0.0.1:2222;;root;shop-2;b\r\n";

const KEADM_BATCH: &[u8] = b"\
keadm: {}
nodes:
- nodeName: logged
  keadmCmd: join --token=t --edgenode-name e-1 -l=a=b
  ssh: {ip: 10.0.0.1, username: root, auth: {passwordAuth: {password: swordfish}}}";

/// Reads an inventory that has no files beside it.
fn read_alone(bytes: &[u8]) -> Result<Inventory, Vec<Problem>> {
    read(bytes, &|_| Vec::new())
}

fn hosts(bytes: &[u8]) -> Vec<Host> {
    let inventory = read_alone(bytes).unwrap();
    inventory.select(&Selection::default()).unwrap()
}

/// Lists hosts as `NAME@ADDRESS`, with `-` for no name.
fn summary(hosts: &[Host]) -> String {
    let one = |host: &Host| format!("{}@{}", host.name.as_deref().unwrap_or("-"), host.address);
    hosts.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_format_gives_the_same_hosts() {
    let expected = hosts(CSV.as_bytes());
    let second = serde_json::json!({
        "name": "till-2",
        "address": "10.0.0.1",
        "site": "shop-2",
        "user": "root",
        "port": 2222,
        "labels": {"ring": "b"},
    });
    assert_eq!(expected.len(), 2);
    assert_eq!(serde_json::json!(expected[1]), second);

    let utf16_tsv: Vec<u8> = format!("\u{feff}{}", CSV.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for file in [
        SPREADSHEET,
        &utf16_tsv,
        NATIVE.as_bytes(),
        INI.as_bytes(),
        YAML.as_bytes(),
        &serde_json::to_vec_pretty(&expected).unwrap(),
    ] {
        assert_eq!(hosts(file), expected, "{}", String::from_utf8_lossy(file));
    }
}

#[test]
fn similar_formats_are_told_apart() {
    let cases = [
        (
            "[fd00::1]:22\n# spare\nt=pi@a # one\n10.0.0.[8:10:2]",
            "-@fd00::1 t@a -@10.0.0.8 -@10.0.0.10",
        ),
        ("hostname\nA.example\n", "a.example@A.example"),
        ("Name,Ana\n\nname,ip\na,10.0.0.1", "a@10.0.0.1"),
        ("keadm:\n  nodes:\n  - {nodeName: a, ssh: {ip: b}}", "a@b"),
        ("x: &x {ansible_host: b}\nall: {hosts: {a: *x}}", "a@b"),
        ("server\nagent", "-@server -@agent"),
        ("Hostname,Role,Account\nk1,node,user\nk2,a,b", "k1@k1 k2@k2"),
        ("# name, ip, user\n[a]\nb", "b@b"),
        ("hosts:\n- address: a\n  groups: [edge, server, eu]", "-@a"),
    ];
    for (text, expected) in cases {
        assert_eq!(summary(&hosts(text.as_bytes())), expected, "{text}");
    }
}

#[test]
fn a_keadm_batch_file_gives_names_and_labels_but_no_password() {
    let hosts = hosts(KEADM_BATCH);

    assert_eq!(summary(&hosts), "e-1@10.0.0.1");
    assert_eq!(hosts[0].settings.labels.len(), 1);
    assert!(!format!("{:?}", read_alone(KEADM_BATCH)).contains("swordfish"));
}

#[test]
fn ambiguous_input_is_refused_with_its_line() {
    let cases = [
        ("name,hostname,ip\na,b,c", 1, "mean the same"),
        (
            "Title\n\nname,ip\na,10.0.0.1\n\n\nA,10.0.0.2",
            7,
            "line 4 also has the name a",
        ),
        (
            "name,ip\na,10.0.0.1\nb,10.0.0.1",
            3,
            "also has the address 10.0.0.1",
        ),
        ("name,ip,site\na,10.0.0.1,s\nb,10.0.0.2,", 3, "no site"),
        ("name,ip\na,", 2, "no address"),
        ("name,ip\na,192.168.001.021", 2, "leading zeros"),
        ("name,ip,labels\na,b,x=1,y=2", 2, "more cells"),
        ("name,ip,notes\na,b,\"x\nc,d,y", 2, "not closed"),
        (
            "name,ip,notes\na,10.0.0.1,\"19 inch\nb,10.0.0.2",
            2,
            "not closed",
        ),
        ("10.0.0.1,server\n10.0.0.2,agent", 1, "needs a header"),
        (
            "Till,IP\na,10.0.0.1\n\nName,IP\nb,10.0.0.2",
            4,
            "second table",
        ),
        ("[a]\nb site=s\nc", 3, "no site"),
        (
            "all: {hosts: {a: {ansible_host: [b]}}}",
            1,
            "expected a single value",
        ),
        ("ip,port\na:22,23", 2, "different port"),
        ("a,10.0.0.1,swordfish", 1, "needs a header"),
        ("[a]\nb ansible_host='{{ ip }}'", 2, "ip is not defined"),
        (
            "[a]\nb ansible_host={{ip|trim}} ip=c",
            2,
            "not a plain reference",
        ),
        (
            "[a]\nb ansible_user={{x}} x={{y}} y={{x}}",
            2,
            "refers to itself",
        ),
        (
            "[a]\nb ansible_user={{ansible_password}} ansible_password=swordfish",
            2,
            "not defined",
        ),
        ("[a]\nb\n[web servers]\nc", 3, "write a section"),
        ("[a\nb\n[c]\nd", 1, "write a section"),
        ("name,ip,taints\na,10.0.0.1,gpu", 2, "not a taint"),
        ("```csv\nname,ip\na,10.0.0.1\n```", 1, "Markdown code fence"),
        ("all:\n\u{a0}\u{a0}hosts:\n    a:", 2, "no-break space"),
        ("#!/bin/sh\necho '{}'", 1, "dynamic inventory"),
        ("keadm:\n  keadmVersion: v1", 1, "`nodes` list at the top"),
        ("[a]\nb\n[c:vars]\nx=1", 3, "no section [c]"),
        ("[a:children]\na", 1, "cycle"),
        ("a[0:999][0:999]", 1, "more than"),
        (
            "hosts:\n- {address: a, password: swordfish}",
            2,
            "secrets are never written",
        ),
    ];
    for (text, line, expected) in cases {
        let problems = read_alone(text.as_bytes()).unwrap_err();
        assert!(
            problems[0].line == Some(line) && problems[0].message.contains(expected),
            "{text}: {problems:?}"
        );
        assert!(!format!("{problems:?}").contains("swordfish"));
    }
}

#[test]
fn hosts_are_selected_by_name_group_site_or_label() {
    let select = |patterns: &[&str], selector: &str, site: Option<&str>| {
        let selection = Selection {
            patterns: patterns.iter().map(ToString::to_string).collect(),
            selector: selector.parse().unwrap(),
            site: site.map(|site| site.parse().unwrap()),
        };
        let inventory = read_alone(INI.as_bytes()).unwrap();
        inventory.select(&selection).map(|hosts| summary(&hosts))
    };

    let second = "till-2@10.0.0.1";
    assert_eq!(select(&["*-2"], "", None).unwrap(), second);
    assert_eq!(select(&["tills", "!a"], "", None).unwrap(), second);
    assert_eq!(select(&[], "ring=b", None).unwrap(), second);
    assert_eq!(select(&[], "", Some("shop-2")).unwrap(), second);
    assert!(select(&["!typo"], "", None).is_err());
    assert!(select(&["a"], "ring=b", None).is_err());
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_inventory_gives_distinct_hosts_or_a_problem(
        format in 0..3usize,
        position: usize,
        removed in 0..12usize,
        inserted in "[\\[\\]:=,;\"'{}#\n 0-9a-cé-]{0,6}",
    ) {
        let mut text = [CSV, INI, YAML][format].to_owned();
        let start = position % text.len();
        text.replace_range(start..text.len().min(start + removed), &inserted);

        match read_alone(text.as_bytes()) {
            Ok(inventory) => {
                prop_assert!(!inventory.entries.is_empty());
                let hosts = inventory.entries.iter().map(|entry| &entry.host);
                let places: HashSet<_> =
                    hosts.map(|host| (&host.settings.reach.site, host.place())).collect();
                prop_assert_eq!(places.len(), inventory.entries.len());
            }
            Err(problems) => {
                let last_line = text.lines().count() + 1;
                prop_assert!(problems.iter().all(|problem| problem.line <= Some(last_line)));
            }
        }
    }
}

#[test]
fn every_format_gives_the_same_kubelet_settings() {
    let expected = serde_json::json!([{
        "name": "a",
        "address": "10.0.0.1",
        "nodeIp": "10.1.0.1,fd00::1",
        "kubeletArgs": {"max-pods": "30", "system-reserved": "cpu=1,memory=1Gi"},
        "ignorePreflightErrors": ["Swap", "CRI"],
    }]);

    for file in [
        "name,ip,Node IP,kubelet-args,kubelet-arg:max-pods,ignore_preflight_errors\n\
         a,10.0.0.1,10.1.0.1 fd00::1,\"system-reserved=cpu=1,memory=1Gi\",30,Swap CRI",
        "[all]\na ansible_host=10.0.0.1 muster_node_ip=10.1.0.1,fd00::1 \
         muster_kubelet_args='max-pods=30 system-reserved=cpu=1,memory=1Gi' \
         muster_ignore_preflight_errors=Swap,CRI",
        "all: {hosts: {a: {ansible_host: 10.0.0.1, muster_node_ip: [10.1.0.1, 'fd00::1'], \
         muster_kubelet_args: {max-pods: 30, system-reserved: 'cpu=1,memory=1Gi'}, \
         muster_ignore_preflight_errors: [Swap, CRI]}}}",
        "defaults: {kubeletArgs: {max-pods: 9}, ignorePreflightErrors: [Swap]}\n\
         hosts: [{name: a, address: 10.0.0.1, nodeIP: '10.1.0.1,fd00::1', \
         kubeletArgs: {max-pods: 30, system-reserved: 'cpu=1,memory=1Gi'}, \
         ignorePreflightErrors: [CRI]}]",
    ] {
        assert_eq!(
            serde_json::json!(hosts(file.as_bytes())),
            expected,
            "{file}"
        );
    }
}

/// Selects hosts from one file that may have invalid hosts.
fn select_from(text: &str, limit: &str) -> Result<Selected, SelectError> {
    let catalog = Catalog::read(&[Source::file("file", text.into())], &[]).unwrap();
    catalog.select(&Selection {
        patterns: split_patterns(limit)
            .into_iter()
            .map(str::to_owned)
            .collect(),
        ..Selection::default()
    })
}

#[test]
fn a_problem_blocks_only_a_selection_that_includes_its_host() {
    for text in [
        "name,ip\ngood,10.0.0.1\nbad,10.0.0.300",
        "name,ip\ngood,10.0.0.1\nbad,",
        "name,ip\ngood,10.0.0.1\nbad,10.0.0.2,x",
        "name,ip,site\ngood,10.0.0.1,s\nbad,10.0.0.2,",
        "name,ip\ngood,10.0.0.1\nbad,10.0.0.2\nbad,10.0.0.3",
        "good ansible_host=10.0.0.1\nbad ansible_port=x",
        "good ansible_host=10.0.0.1 site=s\nbad",
        "good ansible_host=10.0.0.1\nbad a='b",
        "good ansible_host=10.0.0.1\n[g]\nbad\n[g:vars]\nstray",
        "all: {hosts: {good: {ansible_host: 10.0.0.1}, bad: {ansible_user: '{{ x }}'}}}",
        "hosts: [{name: good, ip: 10.0.0.1}, {name: bad, ip: b, port: x}]",
        "nodes: [{nodeName: good, ssh: {ip: 10.0.0.1}}, {nodeName: bad}]",
        "good=10.0.0.1\nbad=10.0.0.300",
    ] {
        for limit in ["good", "!bad"] {
            let selected = select_from(text, limit).unwrap();
            assert!(selected.notes[0].contains("not selected"), "{text}");
            assert_eq!(summary(&selected.into_hosts()), "good@10.0.0.1");
        }
        for limit in ["bad", "all"] {
            let error = select_from(text, limit).unwrap_err();
            assert!(matches!(error, SelectError::Problems(_)), "{text}: {error}");
            assert!(error.to_string().starts_with("file: line "), "{error}");
        }
    }
}

#[test]
fn a_repeated_address_blocks_both_of_its_hosts() {
    for limit in ["a", "b"] {
        let error = select_from("name,ip\na,10.0.0.1\nb,10.0.0.1", limit).unwrap_err();
        assert!(
            error
                .to_string()
                .contains("line 3: line 2 also has the address")
        );
    }
}

#[test]
fn patterns_match_addresses_sites_and_names_as_written() {
    let text = "name,ip,site\nTill_1,10.0.0.2,north\napp-2,10.0.0.1,north\nc,fd00::1,south";
    for (limit, expected) in [
        ("TILL_1", "till-1@10.0.0.2"),
        ("till-1", "till-1@10.0.0.2"),
        ("*1", "till-1@10.0.0.2"),
        ("a*", "app-2@10.0.0.1"),
        ("*.0.1", "app-2@10.0.0.1"),
        ("north[1]", "app-2@10.0.0.1"),
        ("!10.0.*", "c@fd00::1"),
        ("fd00::1", "c@fd00::1"),
    ] {
        let hosts = select_from(text, limit).unwrap().into_hosts();
        assert_eq!(summary(&hosts), expected, "{limit}");
    }
}

#[test]
fn every_format_gives_the_same_taints() {
    for file in [
        "ip,Taints\na,gpu=1:NoSchedule; edge:NoExecute",
        "a muster_taints=gpu=1:NoSchedule,edge:NoExecute",
        "all: {hosts: {a: {node_taints: ['gpu=1:NoSchedule'], muster_taints: 'edge:NoExecute'}}}",
        "hosts: [{address: a, taints: ['gpu=1:NoSchedule', 'edge:NoExecute']}]",
    ] {
        let taints = serde_json::json!(hosts(file.as_bytes())[0].settings.taints);
        assert_eq!(
            taints,
            serde_json::json!(["gpu=1:NoSchedule", "edge:NoExecute"])
        );
    }
}

#[test]
fn references_that_multiply_are_refused() {
    let level = |n: usize| format!("v{n}={}\n", format!("{{{{v{}}}}}", n - 1).repeat(10));
    let levels: String = (1..=12).map(level).collect();
    let text = format!("a ansible_user={{{{v12}}}}\n[all:vars]\nv0=\n{levels}");

    let problems = read_alone(text.as_bytes()).unwrap_err();
    assert!(
        problems[0].message.contains("expand to more than"),
        "{problems:?}"
    );
}

#[test]
fn a_label_key_keeps_its_capitals_unless_the_whole_title_has_them() {
    for (header, key) in [("ip,LABEL:GPU", "gpu"), ("IP,label:GPU", "GPU")] {
        let hosts = hosts(format!("{header}\n10.0.0.1,A100").as_bytes());
        let labels = serde_json::json!(hosts[0].settings.labels);
        assert_eq!(labels, serde_json::json!({key: "A100"}));
    }
}

#[test]
fn an_inventory_without_hosts_says_what_was_skipped() {
    let problems = read_alone(b"all:\n  host:\n    a:").unwrap_err();
    assert!(
        problems[0]
            .message
            .contains("line 2: \"host\" in the group all is skipped")
    );
}
