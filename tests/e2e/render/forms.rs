//! What other programs make of user-data, in each of its forms.

use super::{KEY, keadm_from, legacy_flags, mirrors, parsed, text_in};
use crate::support::{Cluster, Host, Muster, assert_has, lab_file, output_of, sh};

/// Returns a directory that the host, which has the validators, sees as /out.
fn shared_with(host: &Host) -> String {
    lab_file(&format!("hosts/{}/root/out", host.name))
}

#[test]
fn every_profile_passes_its_validator_and_its_scripts_pass_shellcheck() {
    needs_lab!();
    let cluster = Cluster::edge();
    let host = Host::light("validator");
    let muster = Muster::on(&cluster).with("KEY", KEY);
    let out = shared_with(&host);
    let legacy = legacy_flags(&muster);
    let keadm = keadm_from("for-forms");
    let ca = lab_file("clusters/edge/pki/ca.crt");
    let all = format!(
        r#"{} --ssh-key "$KEY" --upgrade --label a=b --command true --file /etc/a=pull.json \
           --proxy http://proxy:3128 \
           --address 10.0.0.2/8 --address fd00::2/64 --gateway 10.0.0.1 --dns 10.0.0.1 --reboot"#,
        mirrors()
    );
    let profiles = [
        (
            "kubeadm-plain",
            "--no-install --cloud-provider aws".to_owned(),
        ),
        ("kubeadm-full", format!("{all} --taint a=b:NoSchedule")),
        (
            "keadm-plain",
            format!("--profile keadm {keadm} --cloud-provider aws"),
        ),
        ("keadm-full", format!("--profile keadm {keadm} {all}")),
        (
            "legacy-aws",
            format!("{legacy} --version 4.1.7 --cloud-provider aws --dns 10.0.0.1"),
        ),
        (
            "legacy-vsphere",
            format!(
                r#"{legacy} --version 4.2.0 --cloud-provider vsphere --upgrade --ssh-key "$KEY""#
            ),
        ),
    ];
    for (name, flags) in profiles {
        muster
            .run(&format!("render --name {name} --out {out} {flags}"))
            .exits(0);
        let verdict = host.sh(&format!(
            "cloud-init schema --config-file /out/{name}.yaml 2>&1"
        ));
        assert_eq!(verdict, format!("Valid cloud-config: /out/{name}.yaml"));
        let user_data = parsed(&format!("{out}/{name}.yaml"));
        let paths = user_data["write_files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["path"].as_str().unwrap());
        let scripts: Vec<_> = paths
            .filter(|path| path.ends_with(".sh") || path.starts_with("/opt/bin/"))
            .collect();
        assert!(scripts.len() >= 2);
        for path in scripts {
            sh(&format!(
                "shellcheck {} >&2",
                muster.write(&path[1..], &text_in(&user_data, path))
            ));
        }
    }

    let server = "https://api-int.example.com:22623";
    let pointer = format!(
        "--profile openshift --pool infra --config-server {server} --config-server-ca {ca}"
    );
    muster
        .run(&format!("render --name pointer --out {out} {pointer}"))
        .exits(0);
    assert_eq!(host.sh("ignition-validate /out/pointer.ign 2>&1"), "");

    let ignition = &parsed(&format!("{out}/pointer.ign"))["ignition"];
    assert_eq!(
        ignition["config"]["merge"][0]["source"],
        format!("{server}/config/infra")
    );

    let ca_url = ignition["security"]["tls"]["certificateAuthorities"][0]["source"]
        .as_str()
        .unwrap();
    assert!(ca_url.ends_with(&sh(&format!("base64 -w0 {ca}"))));
}

#[test]
fn other_tools_read_the_seed_image() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::light("seed-reader");
    let muster = Muster::on(&cluster);
    let out = shared_with(&host);

    muster
        .run(&format!(
            "render --name seeded --seed --out {out} --address 10.0.0.2/8 --interface eth0"
        ))
        .exits(0);
    assert_eq!(
        host.sh("blkid -p -o value -s LABEL -s TYPE /out/seeded.iso | xargs"),
        "CIDATA iso9660"
    );
    assert_eq!(
        host.sh("cd /out; bsdtar -xf seeded.iso; ls | xargs"),
        "meta-data network-config seeded.iso user-data"
    );
    assert_has(
        &host.sh("cloud-init schema --config-file /out/user-data"),
        "Valid",
    );
    assert_eq!(
        parsed(&format!("{out}/meta-data"))["local-hostname"],
        "seeded"
    );

    host.sh(
        "cloud-init devel net-convert -p /out/network-config -k yaml -d /out/converted -D debian \
         -O eni",
    );
    assert_has(
        &host.sh("cat /out/converted/etc/network/interfaces.d/*"),
        "address 10.0.0.2/8",
    );
}

#[test]
fn packed_forms_unpack_to_the_same_and_count_against_the_clouds_limit() {
    let muster = Muster::new();
    let render = format!(
        "render {} --name a --version 4.1.0 --cloud-provider aws",
        legacy_flags(&muster)
    );
    let unpacked = format!(
        "set -e; muster {render} >plain; muster {render} --base64 | base64 -d | cmp - plain
         muster {render} --gzip --base64 --out .; base64 -d a.yaml.gz.b64 | gunzip | cmp - plain; \
           echo same"
    );
    assert_eq!(output_of(&mut muster.shell(&unpacked)), "same");

    muster.write("cloud.conf", &"setting\n".repeat(2000));
    let refused = muster.run(&render).exits(2);
    assert!(refused.stdout.is_empty());
    assert_has(&refused.stderr, "the limit on aws is 16384");
    muster.run(&format!("{render} --gzip --base64")).exits(0);
}

#[test]
fn a_template_has_the_values_and_filters_and_nothing_else() {
    let muster = Muster::new().with("PRIVATE", "not-for-templates");
    let render = format!(
        "render {} --name no --version 4.1.0 --template own.tera",
        legacy_flags(&muster)
    );

    muster.write(
        "own.tera",
        "{{ name | yaml }} {{ ca | base64 }} {{ 'a b' | shell }}",
    );
    assert_eq!(
        muster.run(&render).exits(0).stdout,
        r#""no" bXktY2VydA== 'a b'"#
    );

    muster.write("private", "not-for-templates");
    for template in [
        "{{ get_env(name='PRIVATE') }}",
        "{% include 'private' %}",
        &format!("{{% extends '{}' %}}", muster.path("private")),
        "{{ unknown }}",
        "{% for i in range(end=99999) %}{{ kubeconfig }}{% endfor %}",
        "{% include 'template' %}",
    ] {
        muster.write("own.tera", template);
        let run = muster.run(&render).exits(2);
        assert_has(&run.stderr, "the template is invalid");
        assert!(!run.text().contains("not-for-templates"));
    }
}

#[test]
fn a_setting_that_would_do_nothing_or_do_harm_is_refused() {
    let muster = Muster::new();
    muster.write("mine", "");
    for (flags, words) in [
        (
            "--profile kubeadm --method keadm",
            "conflicts with --profile",
        ),
        (
            "--no-install --package-mirror http://m",
            "only when packages are installed",
        ),
        (
            "--runtime-endpoint /run/crio/crio.sock --registry-mirror docker.io=http://m",
            "only to containerd",
        ),
        (
            "--address 10.0.0.2/8 --gateway fd00::1",
            "no address in the gateway's IP family",
        ),
        (
            "--file /var/lib/muster/first-boot/run.sh=mine",
            "reserved for Muster",
        ),
    ] {
        muster
            .run(&format!("render --name a {flags}"))
            .exits(2)
            .stderr_has(words);
    }
}
