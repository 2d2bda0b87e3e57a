//! `muster inventory`, compared with `ansible-inventory`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Fleet, Muster, eventually, output_of, public_file};

const INVENTORIES: [(&str, &str); 4] = [
    (
        "ranges.ini",
        "alone.example.com:2200\n10.1.0.[1:3]\n\n[tills]\ntill-[08:12:2] ansible_user=pi\n\
         shop-[a:c]-till[1:2].example.com\n\
        ; spare\n[tills:vars]\nansible_port = 2222\nansible_user=\"admin\"\n",
    ),
    (
        "depth.ini",
        "[east]\ne1 ansible_host=10.0.0.1 # first\ne2 ansible_host='10.0.0.2' ansible_port=23\n\
         both\n[west]\nboth ansible_host=fd00::1\n\
        w1 ansible_ssh_host=10.0.1.1 note=\"a b\"\n[shops:children]\neast\nwest\n[shops:vars]\n\
        ansible_user=shop\nansible_port=24\n\
        [east:vars]\nansible_user=east\n[west:vars]\nansible_user=west\n[all:vars]\n\
        ansible_user=all\n",
    ),
    (
        "priority.yml",
        "---\nall:\n  hosts:\n    top:\n  vars: {ansible_user: all}\n  children:\n    a:\n      \
         vars: {ansible_user: a, ansible_group_priority: 5}\n      \
        hosts:\n        n[1:2]:\n        m: &m {ansible_host: 10.0.0.9, \
        ansible_port: '2022'}\n    b:\n      vars: {ansible_user: b, ansible_port: 7}\n      \
        hosts: {n2: , o: {<<: *m, ansible_host: 10.0.0.10}}\n\
        other:\n  hosts:\n    p.example.com:99:\n",
    ),
    (
        "filed/hosts",
        "[web]\nw1\nw2 ansible_user=own\nw3 ansible_port=1\n[web:vars]\nansible_user=inline\n[db]\n\
         d1\n",
    ),
];

/// Describes a host on one line, without quotes, since Ansible may give a port as a string.
fn describe(name: &Value, address: &Value, port: &Value, user: &Value) -> String {
    json!([name, address, port, user])
        .to_string()
        .replace('"', "")
}

fn read_by_ansible(muster: &Muster, file: &str) -> BTreeSet<String> {
    let listed = output_of(&mut muster.shell(&format!("ansible-inventory -i {file} --list")));
    let inventory: Value = serde_json::from_str(&listed).unwrap();
    let groups = inventory.as_object().unwrap().values();

    let mut hosts = BTreeSet::new();
    for name in groups
        .filter_map(|group| group["hosts"].as_array())
        .flatten()
    {
        let variables = &inventory["_meta"]["hostvars"][name.as_str().unwrap()];
        let address = variables
            .get("ansible_host")
            .or(variables.get("ansible_ssh_host"))
            .unwrap_or(name);
        hosts.insert(describe(
            name,
            address,
            &variables["ansible_port"],
            &variables["ansible_user"],
        ));
    }
    hosts
}

fn read_by_muster(muster: &Muster, file: &str) -> BTreeSet<String> {
    let listed = muster
        .run(&format!("inventory -i {file} -o json"))
        .exits(0)
        .json();

    let mut hosts = BTreeSet::new();
    for host in listed.as_array().unwrap() {
        let address = &host["address"];
        let name = if host["name"].is_null() {
            address
        } else {
            &host["name"]
        };
        hosts.insert(describe(name, address, &host["port"], &host["user"]));
    }
    hosts
}

#[test]
fn ansible_agrees_on_hosts_addresses_ports_and_users() {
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
    let published = public_file("inventory/kubespray-local.ini");
    let mut inventories = INVENTORIES.to_vec();
    inventories.extend(published.as_deref().map(|text| ("local.ini", text)));

    for (name, text) in inventories {
        muster.write(name, text);
        assert_eq!(
            read_by_muster(&muster, name),
            read_by_ansible(&muster, name),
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
        json!([
            {
                "name": "till-1",
                "address": "10.0.0.1",
                "port": null,
                "user": null,
                "site": null,
                "labels": {},
            },
        ])
    );
    assert!(run.stderr.contains("passwords are not read"));
    assert!(!run.text().contains("swordfish"));

    muster.write("b.csv", "hostname,ip\ntill-1,10.0.0.1\nTILL-1,10.0.0.2\n");
    muster
        .run("join -i b.csv")
        .exits(2)
        .stderr_has("b.csv: line 3: line 2 also has the name till-1");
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
    let page = || fleet.python_request("status", &format!("{{job: {job}, from: 19999}}"));
    eventually("its tasks wait", || {
        page()["body"]["counts"]["waiting"].is_number()
    });
    let last = page()["body"].take();
    assert_eq!(last["targets"], 20_000);
    assert_eq!(last["tasks"][0]["target"], "shop-1999-till-19999");
}
