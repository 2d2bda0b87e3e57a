//! Only inventories and job files may be in Windows-1252. Other files must be Unicode.

use serde_json::json;

use super::scripted_coordinator::ScriptedCoordinator;
use crate::support::{Fleet, Muster, Run, assert_has, utf16};

/// Part of every file's content, which no error may show.
const SECRET: &str = "hunter2";
const SITE_AGENT: &str = "agent --role site --metrics-listen 127.0.0.1:0";
const LEGACY: &str = "render --name a --profile openshift-legacy --version v4.1.7 \
                      --dns 192.0.2.53";

fn windows_1252(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

/// Runs a command beside a file `the-file` with these bytes.
fn run_with(user: &Muster, bytes: &[u8], command: &str) -> Run {
    std::fs::write(user.path("the-file"), bytes).unwrap();
    user.run(command)
}

/// Asserts that a command refuses `the-file` in Windows-1252, by name and without quoting it.
#[track_caller]
fn assert_refuses(user: &Muster, command: &str) {
    let content = windows_1252(&format!("password: {SECRET}é\n"));

    let run = run_with(user, &content, command).exits(2);

    assert_has(&run.stderr, "the-file");
    assert_has(&run.stderr, "as UTF-8");
    assert!(!run.text().contains(SECRET), "{}", run.text());
}

fn bootstrap_kubeconfig() -> String {
    let cluster = json!({"server": "https://server:443", "certificate-authority-data": "Y2E="});
    let kubeconfig = json!({
        "clusters": [{"name": "", "cluster": cluster}],
        "users": [{"name": "", "user": {"token": "token"}}],
    });
    kubeconfig.to_string()
}

#[test]
fn a_manifest_must_be_unicode() {
    let coordinator = ScriptedCoordinator::start();
    assert_refuses(&coordinator.user(), "apply -f the-file --detach");
}

#[test]
fn a_file_with_an_ssh_secret_must_be_unicode() {
    let coordinator = ScriptedCoordinator::start();
    for flag in ["--password-file", "--passphrase-file"] {
        let join = format!("join 192.0.2.1 --site shop --detach {flag} the-file");
        assert_refuses(&coordinator.user(), &join);
    }
}

#[test]
fn named_credentials_and_their_secrets_must_be_unicode() {
    let fleet = Fleet::start();
    let user = &fleet.admin;
    assert_refuses(user, &format!("{SITE_AGENT} --ssh-credentials the-file"));

    for fields in [
        "passwordFile: the-file",
        "identity: id, passphraseFile: the-file",
    ] {
        user.write("named.yaml", &format!("shop: {{{fields}}}"));
        assert_refuses(user, &format!("{SITE_AGENT} --ssh-credentials named.yaml"));
    }
}

#[test]
fn nats_credentials_must_be_unicode() {
    let coordinator = ScriptedCoordinator::start();
    for flag in ["--creds", "--nkey"] {
        assert_refuses(&coordinator.user(), &format!("agents {flag} the-file"));
    }
}

#[test]
fn a_coordinators_public_key_must_be_unicode() {
    let coordinator = ScriptedCoordinator::start();
    let agent = format!("{SITE_AGENT} --coordinator-key the-file");
    assert_refuses(&coordinator.user(), &agent);
}

#[test]
fn a_kubeconfig_must_be_unicode() {
    let user = Muster::new();
    assert_refuses(&user, "clusters --kubeconfig the-file");
    assert_refuses(&user, &format!("{LEGACY} --bootstrap-kubeconfig the-file"));
}

#[test]
fn the_inputs_of_user_data_must_be_unicode() {
    let user = Muster::new();
    for command in [
        "render --name a --template the-file",
        "render --name a --ssh-key the-file",
        "render --name a --config-server https://server --config-server-ca the-file",
        &format!("{LEGACY} --pull-secret the-file"),
        &format!("{LEGACY} --cloud-config the-file"),
    ] {
        assert_refuses(&user, command);
    }
}

#[test]
fn utf_16_gives_the_same_user_data_as_utf_8() {
    let user = Muster::new();
    user.write("bootstrap.yaml", &bootstrap_kubeconfig());
    user.write("pull.json", r#"{"auths": {}}"#);
    let render = format!(
        "{LEGACY} --bootstrap-kubeconfig bootstrap.yaml --pull-secret pull.json \
         --cloud-config the-file"
    );
    let config = "zone = café\r\n";

    let expected = run_with(&user, config.as_bytes(), &render).exits(0).stdout;

    assert_has(&expected, "café");
    assert_eq!(
        run_with(&user, &utf16(config), &render).exits(0).stdout,
        expected
    );
}

#[test]
fn an_inventory_and_a_job_file_may_be_in_windows_1252() {
    let user = Muster::new();

    let inventory = windows_1252("name,address,comment\ntill-1,192.0.2.1,café\n");
    let hosts = run_with(&user, &inventory, "inventory -i the-file -o json").exits(0);
    assert_eq!(hosts.json()[0]["name"], "till-1");

    let job = "{apiVersion: muster/v1, kind: Render, profile: kubeadm, \
               machines: [{name: a}], commands: [echo café]}";
    let read = run_with(&user, &windows_1252(job), "validate -f the-file -o json").exits(0);
    assert_eq!(read.json()["commands"][0], "echo café");
}
