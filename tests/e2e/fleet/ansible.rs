//! Ansible's directories, variables and patterns, compared with Ansible itself.

use serde_json::{Value, json};

use crate::support::{Muster, output_of};

fn user_with(files: &[(&str, &str)]) -> Muster {
    let muster = Muster::new().with("LC_ALL", "C.UTF-8");
    muster.write("ask_ansible.py", include_str!("ask_ansible.py"));
    for (name, text) in files {
        muster.write(name, text);
    }
    muster
}

/// Asserts that Muster and Ansible find the same hosts in `sources` for each of `limits`.
fn assert_agree(muster: &Muster, sources: &str, limits: &[&str]) {
    let quoted: String = limits.iter().map(|limit| format!(" '{limit}'")).collect();
    let answer =
        output_of(&mut muster.shell(&format!("python ask_ansible.py '{sources}'{quoted}")));
    let answers: Vec<Vec<String>> = serde_json::from_str(&answer).unwrap();
    assert_eq!(answers.len(), limits.len());

    let flags = sources.replace(' ', " -i ");
    for (limit, expected) in limits.iter().zip(answers) {
        let run = muster.run(&format!("inventory -o json -i {flags} --limit '{limit}'"));
        let hosts = run.exits(0).json();
        let mut hosts: Vec<String> = hosts.as_array().unwrap().iter().map(describe).collect();
        hosts.sort();
        assert_eq!(hosts, expected, "-i {flags} --limit {limit}");
    }
}

fn describe(host: &Value) -> String {
    let fields = ["name", "address", "port", "user"].map(|field| match &host[field] {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    fields.join(" ")
}

#[test]
fn directories_and_several_inventories_are_merged_as_in_ansible() {
    let muster = user_with(&[
        (
            "a/10-hosts.ini",
            "[web]\nw1 ansible_host=10.0.0.1\nw2 ansible_port=1\n[db]\nd1\n",
        ),
        (
            "a/20-groups",
            "[shop:children]\nweb\n[db:vars]\nansible_port=2\n",
        ),
        (
            "a/30-more/x.yml",
            "web: {hosts: {w1: {ansible_host: 10.0.0.9}, w3: }}\n",
        ),
        ("a/40-bare", "w2\nbare\n"),
        ("a/empty.yml", "---\n"),
        (
            "a/README",
            "These are the shops.\nAsk the team before you change them.\n",
        ),
        (
            "a/patches/api.yaml",
            "apiVersion: v1\nkind: Pod\nmetadata: {name: api}\n",
        ),
        ("a/.hidden", "ignored1\n"),
        ("a/old.bak", "ignored2\n"),
        ("a/10-hosts.ini~", "ignored3\n"),
        ("a/site.retry", "ignored4\n"),
        ("a/ansible.cfg", "[defaults]\n"),
        ("a/group_vars/all/1.yml", "ansible_user: first\n"),
        ("a/group_vars/all/deeper/2.yaml", "ansible_user: second\n"),
        ("a/group_vars/all/notes.txt", "ansible_user: ignored\n"),
        (
            "a/group_vars/shop.json",
            r#"{"ansible_user": "shop", "ansible_port": 3}"#,
        ),
        ("a/host_vars/bare.yml", "ansible_host: 10.0.0.7\n"),
        ("b/hosts", "[db]\nd2\nw2 ansible_port=4\n"),
        (
            "b/group_vars/all.yml",
            "ansible_user: b-all\nansible_port: 5\n",
        ),
        ("b/group_vars/shop.yml", "ansible_port: 6\n"),
    ]);

    for sources in ["a", "a b/hosts", "b a", "a/40-bare", "b x1,x2:22,"] {
        assert_agree(&muster, sources, &["all"]);
    }
}

#[test]
fn variable_references_are_filled_in_as_in_ansible() {
    let muster = user_with(&[
        (
            "hosts",
            "[web]\nw1 n=1\nw2 n=2 admin=own\nw3.example.com ansible_host={{inventory_hostname_short}}.lan\n\
             [db]\nd1 ansible_host=\"{{ ips[inventory_hostname] }}\" ansible_port='{{ ports[1] }}'\n\
             [db:vars]\nansible_user={{ users['db'].name }}\nports=[21, 2021]\n",
        ),
        (
            "group_vars/all.yml",
            "admin: '{{ first }}-ops'\nfirst: shop\nnet: {prefix: 10.0.0, other: '{{ a | b }}'}\n\
             ips: {d1: 10.1.0.1}\nusers: {db: {name: '{{ admin }}'}}\nunused: '{{ missing }}'\n",
        ),
        (
            "group_vars/web.yml",
            "ansible_user: '{{admin}}'\nansible_host: '{{ net.prefix }}.{{ n }}'\n",
        ),
    ]);

    assert_agree(&muster, "hosts", &["all"]);
}

#[test]
fn limit_selects_the_same_hosts_as_in_ansible() {
    let muster = user_with(&[
        (
            "hosts",
            "lone\n[db]\ndb1 ansible_host=10.0.0.2\ndb2 ansible_host=10.0.0.1\n\
             [web]\nweb3\nweb1\nweb2\nweb10.example.com\n[east]\nweb1\ndb1\n[none]\n\
             [shop:children]\nweb\ndb\n",
        ),
        ("retry", "web1\n\ndb*\n!db2\n"),
    ]);

    #[rustfmt::skip]
    let limits = [
        "*", "web", "web1", "ungrouped", "web:db", "web,db1", "web1 db1", "web:&east", "&east:web",
        "!web", "all:!east:!none", "shop,&east,!db", "&shop:&east", "web*", "*1", "*.example.com",
        "web?", "[dl]*", "[!w]*[!l]:&db", "~(web|db)1$", "~.*2", "shop:!~w", "~(?:db|lone),",
        "web[0]", "web[-1]", "web[1:2]", "web[2:]", "shop[3:4]", "all[0:2]", "web[0]:db[1]",
        "web:!web[0]", "@retry", "lone,@retry",
    ];
    assert_agree(&muster, "hosts", &limits);

    muster.write("nothing", "\n");
    for (limit, cause) in [
        ("web:!dbb", r#"no host, group or site matches "!dbb""#),
        ("web[4]", "out of range"),
        ("~(", "unclosed group"),
        ("", "--limit is empty"),
        ("@nothing", "has no patterns"),
        ("@missing", "missing"),
    ] {
        let run = muster.run(&format!("inventory -i hosts --limit '{limit}'"));
        run.exits(2).stderr_has(cause);
    }
}

#[test]
fn an_error_names_the_file_and_line_of_its_cause_and_blocks_only_its_hosts() {
    let muster = user_with(&[
        (
            "i/hosts",
            "[ok]\na\n[web]\nw[1:3]\n[db]\nd1\nd2 stray\nd3\n",
        ),
        (
            "i/group_vars/web.yml",
            "---\nansible_user: \"{{ lookup('env', 'USER') }}\"\n",
        ),
        (
            "i/host_vars/d1.yml",
            "ansible_port: '{{ port }}'\n\nport: ssh\n",
        ),
        ("i/host_vars/d3.yml", "a: 1\nansible_user:\u{a0}ops\nb: 2\n"),
    ]);

    let run = muster.run("inventory -i i").exits(2);
    run.stderr_has("i/group_vars/web.yml: line 2: ansible_user: this template is not a plain");
    run.stderr_has("(for host w1 and 2 more)");
    run.stderr_has(r#"i/host_vars/d1.yml: line 3: port: "ssh" is not a number"#);
    run.stderr_has("i/hosts: line 7: write the host and then KEY=VALUE pairs");
    run.stderr_has("line 2 has a no-break space");

    let run = muster.run("inventory -i i --limit ok -o json").exits(0);
    assert_eq!(run.json().as_array().unwrap().len(), 1);
    run.stderr_has("hosts that are not selected have 4 problems");
}

#[test]
fn kubespray_gives_labels_and_taints_and_marks_the_control_plane() {
    let muster = user_with(&[
        (
            "k/inventory.ini",
            "[kube_control_plane]\ncp\n[etcd:children]\nkube_control_plane\n[kube_node]\nn1\n\
             n2 node_labels=\"{'disk': 'ssd'}\" node_taints='[\"a=b:NoExecute\"]'\n",
        ),
        (
            "k/group_vars/kube_node.yml",
            "node_labels: {gpu: true, zone: '{{ zone }}'}\nzone: z1\nnode_taints: ['gpu:NoSchedule']\n",
        ),
        ("k/credentials/kubeadm_certificate_key.creds", "0123abcd\n"),
    ]);

    let run = muster.run("inventory -i k -o json").exits(0);
    let hosts = run.json();
    let fields = |host: &Value| json!([host["labels"], host["taints"], host["controlPlane"]]);
    assert_eq!(
        hosts
            .as_array()
            .unwrap()
            .iter()
            .map(fields)
            .collect::<Value>(),
        json!([
            [{}, null, true],
            [{"gpu": "true", "zone": "z1"}, ["gpu:NoSchedule"], null],
            [{"disk": "ssd"}, ["a=b:NoExecute"], null],
        ])
    );

    let fix = "--limit '!etcd,!kube_control_plane'";
    run.stderr_has("control-plane hosts are selected: cp.");
    run.stderr_has(fix);
    let workers = muster.run(&format!("inventory -i k {fix}")).exits(0);
    assert!(!workers.text().contains("cp"), "{}", workers.text());
}

#[test]
fn a_list_of_hosts_without_its_last_comma_is_explained() {
    let run = Muster::new().run("inventory -i web1,web2").exits(2);
    run.stderr_has("if this is a list of hosts, end it with a comma");
}
