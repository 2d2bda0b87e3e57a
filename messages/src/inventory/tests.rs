use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const CLEAN: &str = "name,address,port,user,site,labels\ntill-1,10.0.0.1,22,pi,shop-1,ring=a\ntill-2,10.0.0.1,2222,root,shop-2,ring=b\n";
const INI: &str = "[a]\ntill-1 site=shop-1 muster_labels=ring=a ansible_user=pi # first\n[b]\ntill-2:2222 site=shop-2\n[b:vars]\n\
    muster_labels='ring=b'\n[tills:children]\na\nb\n[all:vars]\nansible_host=10.0.0.1\nansible_port=22\nansible_user=root\n";
const YAML: &str = "all:\n  vars: {ansible_host: 10.0.0.1, ansible_port: 22}\n  children:\n    a:\n      hosts:\n        \
    till-1: {site: shop-1, ansible_user: pi, muster_labels: {ring: a}}\n        till-2:2222: {site: shop-2, ansible_user: root, muster_labels: {ring: b}}";

fn alone(bytes: &[u8]) -> Result<Inventory, Vec<Problem>> {
    read(bytes, &|_| Vec::new())
}

fn hosts(bytes: &[u8]) -> Vec<Host> {
    alone(bytes).unwrap().select(&Selection::default()).unwrap()
}

fn brief(hosts: &[Host]) -> String {
    let one = |host: &Host| format!("{}@{}", host.name.as_deref().unwrap_or("-"), host.address);
    hosts.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_form_gives_the_same_hosts() {
    let clean = hosts(CLEAN.as_bytes());
    let second = serde_json::json!({"name": "till-2", "address": "10.0.0.1", "site": "shop-2", "user": "root", "port": 2222, "labels": {"ring": "b"}});
    assert_eq!((clean.len(), serde_json::json!(clean[1])), (2, second));
    let saved = b"Caf\xe9s; all of them;;\r\n\r\n Host Name ;IP;SSH Port;Username;Shop;Label: ring;Password;Notes\r\n;;;;;;;\r\n\
        TILL-1 ; 10.0.0.1;22.0;pi;Shop 1;a;x;\"a;\nb\"\r\n\r\ntill_2;10.0.0.1:2222;;root;shop-2;b\r\n";
    let wide: Vec<u8> = [0xfeff]
        .into_iter()
        .chain(CLEAN.replace(',', "\t").encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let own = "defaults: {user: root}\nHosts:\n- {Hostname: till-1, IP: 10.0.0.1, port: 22, Username: pi, site: shop-1, labels: {ring: a}, groups: [a]}\n\
        - {name: till-2, address: 10.0.0.1, port: 2222, site: shop-2, labels: {ring: b}}";
    for form in [
        saved,
        &*wide,
        own.as_bytes(),
        INI.as_bytes(),
        YAML.as_bytes(),
        &serde_json::to_vec_pretty(&clean).unwrap(),
    ] {
        assert_eq!(hosts(form), clean, "{}", String::from_utf8_lossy(form));
    }
}

#[test]
fn lists_and_batch_files() {
    assert_eq!(
        brief(&hosts(
            b"[fd00::1]:22\n# spare\nt=pi@a # one\n10.0.0.[8:10:2]"
        )),
        "-@fd00::1 t@a -@10.0.0.8 -@10.0.0.10"
    );
    assert_eq!(
        brief(&hosts(b"hostname\nA.example\n")),
        "a.example@A.example"
    );
    assert_eq!(brief(&hosts(b"server\nagent")), "-@server -@agent");
    assert_eq!(
        brief(&hosts(b"Hostname,Role,Account\nk1,node,user\nk2,a,b")),
        "k1@k1 k2@k2"
    );
    assert_eq!(brief(&hosts(b"# name, ip, user\n[a]\nb")), "b@b");
    assert_eq!(
        brief(&hosts(
            b"hosts:\n- address: a\n  groups: [edge, server, eu]"
        )),
        "-@a"
    );
    let batch = b"keadm: {}\nnodes:\n- nodeName: logged\n  keadmCmd: join --token=t --edgenode-name e-1 -l=a=b\n  \
        ssh: {ip: 10.0.0.1, username: root, auth: {passwordAuth: {password: swordfish}}}";
    assert_eq!(
        (
            brief(&hosts(batch)).as_str(),
            hosts(batch)[0].settings.labels.len()
        ),
        ("e-1@10.0.0.1", 1)
    );
    assert!(!format!("{:?}", alone(batch)).contains("swordfish"));
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    let cases = [
        ("name,hostname,ip\na,b,c", 1, "mean the same"),
        (
            "Title\n\nname,ip\na,10.0.0.1\n\n\nA,10.0.0.2",
            7,
            "line 4 also has the name a",
        ),
        ("name,ip\na,10.0.0.1\nb,10.0.0.1", 3, "also at 10.0.0.1"),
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
            "not an address",
        ),
        ("ip,port\na:22,23", 2, "another port"),
        ("a,10.0.0.1,swordfish", 1, "needs a header"),
        ("[a]\nb ansible_host='{{ ip }}'", 2, "template"),
        ("[a]\nb\n[c:vars]\nx=1", 3, "no section [c]"),
        ("[a:children]\na", 1, "circle"),
        ("a[0:999][0:999]", 1, "more than"),
        (
            "hosts:\n- {address: a, password: swordfish}",
            2,
            "secrets are never written",
        ),
    ];
    for (text, line, words) in cases {
        let problems = alone(text.as_bytes()).unwrap_err();
        assert!(
            problems[0].line == Some(line) && problems[0].message.contains(words),
            "{text}: {problems:?}"
        );
        assert!(!format!("{problems:?}").contains("swordfish"));
    }
}

#[test]
fn hosts_are_chosen_by_name_group_site_or_label() {
    let choose = |patterns: &[&str], selector: &str, site: Option<&str>| {
        let patterns = patterns.iter().map(ToString::to_string).collect();
        let selection = Selection {
            patterns,
            selector: selector.parse().unwrap(),
            site: site.map(|site| site.parse().unwrap()),
        };
        alone(INI.as_bytes())
            .unwrap()
            .select(&selection)
            .map(|hosts| brief(&hosts))
            .ok()
    };
    let second = [
        choose(&["*-2"], "", None),
        choose(&["tills", "!a"], "", None),
        choose(&[], "ring=b", None),
        choose(&[], "", Some("shop-2")),
    ];
    assert_eq!(second, [(); 4].map(|()| Some("till-2@10.0.0.1".to_owned())));
    assert_eq!(
        (choose(&["!typo"], "", None), choose(&["a"], "ring=b", None)),
        (None, None)
    );
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_inventory_gives_distinct_hosts_or_a_problem(form in 0..3usize, at: usize, cut in 0..12usize, junk in "[\\[\\]:=,;\"'{}#\n 0-9a-cé-]{0,6}") {
        let mut text = [CLEAN, INI, YAML][form].to_owned();
        let start = at % text.len();
        text.replace_range(start..text.len().min(start + cut), &junk);
        match alone(text.as_bytes()) {
            Ok(inventory) => prop_assert!(!inventory.entries.is_empty() && repeats(&inventory.entries).is_empty()),
            Err(problems) => prop_assert!(problems.iter().all(|problem| problem.line <= Some(text.lines().count() + 1))),
        }
    }
}
