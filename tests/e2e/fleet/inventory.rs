//! `muster inventory`, beside Ansible's own reader.

use serde_json::{Value, json};

use crate::support::{Fleet, Muster, assert_has, eventually, output_of, public_file};

const INVENTORIES: [(&str, &str); 4] = [
    (
        "ranges.ini",
        "alone.example.com:2200\n10.1.0.[1:3]\n\n[tills]\ntill-[08:12:2] ansible_user=pi\nshop-[a:c]-till[1:2].example.com\n\
        ; spare\n[tills:vars]\nansible_port = 2222\nansible_user=\"admin\"\n",
    ),
    (
        "depth.ini",
        "[east]\ne1 ansible_host=10.0.0.1 # first\ne2 ansible_host='10.0.0.2' ansible_port=23\nboth\n[west]\nboth ansible_host=fd00::1\n\
        w1 ansible_ssh_host=10.0.1.1 note=\"a b\"\n[shops:children]\neast\nwest\n[shops:vars]\nansible_user=shop\nansible_port=24\n\
        [east:vars]\nansible_user=east\n[west:vars]\nansible_user=west\n[all:vars]\nansible_user=all\n",
    ),
    (
        "priority.yml",
        "---\nall:\n  hosts:\n    top:\n  vars: {ansible_user: all}\n  children:\n    a:\n      vars: {ansible_user: a, ansible_group_priority: 5}\n      \
        hosts:\n        n[1:2]:\n        m: &m {ansible_host: 10.0.0.9, ansible_port: '2022'}\n    b:\n      vars: {ansible_user: b, ansible_port: 7}\n      \
        hosts: {n2: , o: {<<: *m, ansible_host: 10.0.0.10}}\nother:\n  hosts:\n    p.example.com:99:\n",
    ),
    (
        "filed/hosts",
        "[web]\nw1\nw2 ansible_user=own\nw3 ansible_port=1\n[web:vars]\nansible_user=inline\n[db]\nd1\n",
    ),
];

#[test]
fn ansible_agrees_on_hosts_addresses_ports_and_users() {
    needs_lab!();
    let muster = Muster::new().with("LC_ALL", "C.UTF-8");
    muster.write(
        "filed/group_vars/all.yml",
        "ansible_user: filed\nansible_port: 2\n",
    );
    muster.write("filed/group_vars/db/main.yaml", "---\nansible_port: 3\n");
    muster.write(
        "filed/host_vars/w3",
        "ansible_port: 4\nansible_host: 10.0.0.3\n",
    );
    let published = public_file("inventory/kubespray-local.ini").map(|text| ("local.ini", text));
    for (name, text) in INVENTORIES
        .map(|(name, text)| (name, text.to_owned()))
        .into_iter()
        .chain(published)
    {
        muster.write(name, &text);
        let theirs: Value = serde_json::from_str(&output_of(
            &mut muster.shell(&format!("ansible-inventory -i {name} --list")),
        ))
        .unwrap();
        let names = theirs
            .as_object()
            .unwrap()
            .values()
            .filter_map(|group| group["hosts"].as_array())
            .flatten();
        let describe = |name: &Value| {
            let variables = &theirs["_meta"]["hostvars"][name.as_str().unwrap()];
            let address = [
                &variables["ansible_host"],
                &variables["ansible_ssh_host"],
                name,
            ]
            .into_iter()
            .find(|value| !value.is_null());
            json!([
                name,
                address,
                variables["ansible_port"],
                variables["ansible_user"]
            ])
            .to_string()
            .replace('"', "")
        };
        let expected: std::collections::BTreeSet<_> = names.map(describe).collect();

        let ours = muster
            .run(&format!("inventory -i {name} -o json"))
            .exits(0)
            .json();
        let describe = |host: &Value| {
            let name = if host["name"].is_null() {
                &host["address"]
            } else {
                &host["name"]
            };
            json!([name, host["address"], host["port"], host["user"]])
                .to_string()
                .replace('"', "")
        };
        assert_eq!(
            ours.as_array()
                .unwrap()
                .iter()
                .map(describe)
                .collect::<std::collections::BTreeSet<_>>(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_password_is_never_printed_and_a_repeated_name_stops_everything() {
    let muster = Muster::new();
    muster.write("a.csv", "hostname,ip,password\nTill-1,10.0.0.1,swordfish\n");
    let run = muster.run("inventory -i a.csv -o json").exits(0);
    assert_eq!(
        run.json(),
        json!([{"name": "till-1", "address": "10.0.0.1", "port": null, "user": null, "site": null, "labels": {}}])
    );
    assert!(run.stderr.contains("passwords are not read") && !run.text().contains("swordfish"));

    muster.write("b.csv", "hostname,ip\ntill-1,10.0.0.1\nTILL-1,10.0.0.2\n");
    assert_has(
        &muster.run("join -i b.csv").exits(2).stderr,
        "b.csv: line 3: line 2 also has the name till-1",
    );
    assert!(!std::fs::exists(muster.path("state")).unwrap());
}

#[test]
fn twenty_thousand_hosts_are_one_job_that_outlives_its_coordinator() {
    needs_lab!();
    let mut fleet = Fleet::start();
    let row = |n: u32| {
        format!(
            "shop-{:04}-till-{n},192.168.1.{},shop-{0:04},ubuntu,ring=r{n}\n",
            n / 10,
            n % 10 + 1
        )
    };
    let user = fleet.user();
    user.write(
        "all.csv",
        &("name,ip,site,user,labels\n".to_owned() + &(0..20_000).map(row).collect::<String>()),
    );
    let job = user.run("join -i all.csv --detach -o json").exits(0).job();

    fleet.coordinator = None;
    let _coordinator = fleet.start_coordinator();
    let page = || {
        Fleet::python_client(
            &fleet.url,
            &[
                "request",
                "muster.v1.api.status",
                &format!("{{job: {job}, from: 19999}}"),
            ],
        )
    };
    eventually("its tasks wait", || {
        page()["body"]["counts"]["waiting"].is_number()
    });
    let last = page()["body"].take();
    assert_eq!(
        (&last["targets"], &last["tasks"][0]["target"]),
        (&json!(20_000), &json!("shop-1999-till-19999"))
    );
}
