//! Reading job files as users write them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::document::Problem;
use crate::job::{Host, Job};

const HEAD: &str = "apiVersion: muster/v1\nkind: Join\n";

fn parse(body: &str) -> Result<Job, Vec<Problem>> {
    Job::parse(format!("{HEAD}{body}").as_bytes())
}

fn host(job: &Job, index: usize) -> Host {
    let Job::Join(join) = job else {
        panic!("expected a Join")
    };
    join.hosts[index].with_defaults(&join.defaults)
}

fn places(problems: &[Problem]) -> Vec<(usize, &str)> {
    problems
        .iter()
        .map(|problem| (problem.line.unwrap(), problem.field.as_str()))
        .collect()
}

#[test]
fn every_field_survives_json_and_the_wire() {
    let job = parse(
        "cluster: prod\nclusterUid: u\nidempotencyKey: k\ntimeout: 2h\nconcurrency: 3\nsealedCredentials: {a: b}\n\
         dryRun: true\nwaive: [host.cni]\n\
         method: keadm\nreadyTimeout: 1m\nacceptNewHostKeys: true\nruntimeEndpoint: /run/crio/crio.sock\n\
         keadm: {version: 1.20.0, from: 'https://m.example/', cloudcore: '[fd00::1]:10000', certPort: 30002,\n  \
         certPath: /etc/c, namespace: edge, cgroupDriver: systemd, imageRepository: r.example/k, set: {a.b: true}}\n\
         defaults: {site: s, user: u, port: 2222, credential: c, labels: {a: b}}\n\
         hosts: [{name: n, address: h, hostKey: 'ssh-ed25519 AAAAC3 comment', labels: {c: d}}]",
    )
    .unwrap();
    assert_eq!(Job::parse(&crate::wire::json(&job)).unwrap(), job);
    assert_eq!(
        crate::wire::decode::<Job>(&crate::wire::encode(&job)).unwrap(),
        job
    );
}

#[test]
fn all_problems_come_with_line_and_field() {
    let problems = parse(
        "cluster: Prod\nmethd: keadm\nkeadm:\n  version: 1.12.0\n  set: {a: b}\nhosts:\n  - {name: a, address: 10.0.1}\n  \
         - {name: b, address: h, port: 0}\n  - {name: b, address: H, password: hunter2}\n  - name: c\n",
    )
    .unwrap_err();
    let expected = [
        (3, "cluster"),
        (4, "methd"),
        (7, "keadm.set"),
        (9, "hosts[0].address"),
        (10, "hosts[1].port"),
        (11, "hosts[2].password"),
        (11, "hosts[2].name"),
        (11, "hosts[2].address"),
        (12, "hosts[3].address"),
    ];
    assert_eq!(places(&problems), expected);
    assert_eq!(problems[1].message, "unknown field; did you mean method?");
    assert!(!format!("{problems:?}").contains("hunter2"));
}

#[test]
fn scalars_keep_their_spelling() {
    let host = host(
        &parse("hosts: [{name: 007, address: h, labels: {v: 1.10, on: yes, e: }}]").unwrap(),
        0,
    );
    assert_eq!(host.name.as_deref(), Some("007"));
    assert_eq!(
        serde_json::json!(host.settings.labels),
        serde_json::json!({"e": "", "on": "yes", "v": "1.10"})
    );
}

#[test]
fn a_host_overrides_defaults_and_merges() {
    let job = parse(
        "cluster: prod\ndefaults: {user: a, labels: {x: 1, y: 1}, taints: ['t=1:NoSchedule']}\nhosts:\n  \
         - &first {address: h, port: 2, labels: {y: 2}, taints: ['t=2:NoSchedule']}\n  - {<<: *first, site: s, user: b}",
    )
    .unwrap();
    let [first, second] = &job.targets()[..] else {
        panic!("expected two targets")
    };
    assert_eq!(
        (&*first.title, &*first.site, &*second.title, &*second.site),
        ("h:2", "prod", "s/h:2", "s")
    );
    let expected = serde_json::json!({
        "site": "s", "user": "b", "port": 2, "labels": {"x": "1", "y": "2"}, "taints": ["t=2:NoSchedule"]
    });
    assert_eq!(serde_json::json!(host(&job, 1).settings), expected);
}

#[test]
fn a_method_refuses_what_it_cannot_do() {
    let labels = "method: kubeadm\nkeadm: {certPort: 1}\nhosts:\n- address: h\n  labels:\n    node-role.kubernetes.io/master: ''";
    assert_eq!(
        places(&parse(labels).unwrap_err()),
        [
            (4, "keadm"),
            (8, "hosts[0].labels.node-role.kubernetes.io/master")
        ]
    );
    let taints = "method: keadm\ndefaults: {taints: ['a:NoExecute']}\nhosts: [{address: h}]";
    assert_eq!(
        places(&parse(taints).unwrap_err()),
        [(4, "defaults.taints")]
    );
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let text = format!("# café\n{HEAD}hosts:\n  - address: h\n---\n");
    let expected = Job::parse(text.as_bytes()).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let windows = encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
    for bytes in [
        utf16,
        windows,
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
    ] {
        assert_eq!(Job::parse(&bytes).unwrap(), expected);
    }
}

#[test]
fn documents_that_are_not_one_job_are_refused() {
    let bomb: String = (1..10)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (body, cause) in [
        ("hosts: []", "at least one host"),
        (
            "hosts: [{address: a}]\nhosts: [{address: b}]",
            "also given on line 3",
        ),
        ("hosts: [{address: a}]\n---\nkind: Join", "second document"),
        ("hosts: [{address: a}", "not YAML or JSON"),
        (&format!("a0: &a0 x\n{bomb}"), "counting aliases"),
        (
            &format!("hosts: {}{}", "[".repeat(40), "]".repeat(40)),
            "levels deep",
        ),
    ] {
        let problems = parse(body).unwrap_err();
        assert!(problems[0].message.contains(cause), "{problems:?}");
    }
}

#[test]
fn the_digest_follows_the_request_and_not_its_layout() {
    let digest = |body| parse(body).unwrap().digest();
    assert_eq!(
        digest("timeout: 60s\nhosts: [{address: h}]"),
        digest("idempotencyKey: k\nhosts:\n- address: h\ntimeout: 1m")
    );
    assert_ne!(
        digest("hosts: [{address: h}]"),
        digest("hosts: [{address: g}]")
    );
}

#[test]
fn a_host_argument_has_four_parts() {
    let host: Host = "n1=me@corp@[fd00::1]:2222".parse().unwrap();
    let expected =
        serde_json::json!({"name": "n1", "address": "fd00::1", "user": "me@corp", "port": 2222});
    assert_eq!(serde_json::json!(host), expected);
}

#[test]
fn a_password_in_an_address_or_url_is_not_repeated() {
    let from_flag = "n=root:hun=ter2@h".parse::<Host>().unwrap_err().to_string();
    let from_file =
        parse("keadm: {from: 'https://me:hunter2@m'}\nhosts: [{address: 'root:hunter2@h'}]")
            .unwrap_err();
    let text = format!("{from_flag} {from_file:?}");
    assert!(
        text.matches("[redacted]@").count() == 3 && !text.contains("ter2"),
        "{text}"
    );
}

#[test]
fn a_waiver_must_name_a_waivable_check() {
    let problems = parse("waive:\n- host.cni\n- host.other_cluster\n- cni\nhosts: [{address: h}]")
        .unwrap_err();
    assert_eq!(places(&problems), [(5, "waive[1]"), (6, "waive[2]")]);
}

#[test]
fn a_leaving_node_is_reached_as_the_job_says_else_as_recorded() {
    let text = "{apiVersion: muster/v1, kind: Leave, defaults: {user: new}, nodes: [{name: a}, {name: b, site: own}, {name: c}]}";
    let job = Job::parse(text.as_bytes()).unwrap();
    assert_eq!(
        crate::wire::decode::<Job>(&crate::wire::encode(&job)).unwrap(),
        job
    );
    let recorded = ["a", "b"]
        .map(|name| (name.parse().unwrap(), "old".parse().unwrap()))
        .into();
    let sites: Vec<_> = job
        .targets_with(&recorded)
        .iter()
        .map(|target| target.site.to_string())
        .collect();
    assert_eq!(sites, ["old", "own", "default"]);

    let Job::Leave(leave) = job else {
        panic!("expected a Leave")
    };
    let route =
        serde_json::from_str(r#"{"site": "old", "address": "h", "port": 2, "user": "old"}"#)
            .unwrap();
    let host = leave
        .member(0)
        .unwrap()
        .host(Some(&route), "reported".parse().ok().as_ref());
    let expected =
        serde_json::json!({"name": "a", "address": "h", "site": "old", "user": "new", "port": 2});
    assert_eq!(serde_json::json!(host), expected);
    assert_eq!(
        places(&Job::parse(text.replace("name: c", "name: a").as_bytes()).unwrap_err()),
        [(1, "nodes[2].name")]
    );
}

#[test]
fn a_monitor_takes_each_address_once_and_approves_only_named_machines() {
    let parse =
        |body: &str| Job::parse(format!("apiVersion: muster/v1\nkind: Monitor\n{body}").as_bytes());
    let job = parse(
        "machines: [{address: 'fd00:0::5'}, {name: b, address: 'fd00::6', site: b, otherAddresses: [a.example]}]",
    )
    .unwrap();
    assert_eq!(
        crate::wire::decode::<Job>(&crate::wire::encode(&job)).unwrap(),
        job
    );
    assert_eq!(
        (job.timeout().to_string(), &*job.targets()[0].title),
        ("1h30m".to_owned(), "fd00::5")
    );

    let shops =
        parse("machines:\n- {address: 10.0.0.5, site: a}\n- {name: b, address: 10.0.0.5, site: b}");
    assert_eq!(places(&shops.unwrap_err()), [(4, "machines[0].name")]);
    let token =
        parse("approveCsrs: true\nbootstrapper: abcdef.0123456789abcdef\nmachines: [{name: a, address: 10.0.0.5}]")
            .unwrap_err();
    assert!(
        token[0].field == "bootstrapper" && !token[0].message.contains("0123"),
        "{token:?}"
    );

    let bad = "approveCsrs: true\nmachines:\n- {name: a, address: 10.0.0.5}\n- {address: '::ffff:10.0.0.5'}\n- {name: c, address: h}";
    assert_eq!(
        places(&parse(bad).unwrap_err()),
        [
            (6, "machines[1].name"),
            (6, "machines[1].address"),
            (7, "machines[2].address")
        ]
    );
}

#[test]
fn a_syntax_error_names_its_likely_cause() {
    for (body, hint) in [
        ("hosts:\n\t- address: h\n", "tab"),
        (
            "hosts:\n\u{a0}\u{a0}- address: h\n  - address: g",
            "no-break space",
        ),
        ("// shops\nhosts: [{address: h}]", "comment starts with #"),
    ] {
        let problems = parse(body).unwrap_err();
        assert!(
            problems
                .iter()
                .any(|problem| problem.message.contains(hint)),
            "{problems:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_job_or_a_problem(body in r"(hosts|address|keadm|labels|<<|&a|\*a|[:,\-\[\]{}'?!é]|: | |\n|h){0,20}") {
        if let Err(problems) = parse(&body) {
            prop_assert!(!problems.is_empty() && problems.iter().all(|problem| problem.line.is_some()));
        }
    }
}
