//! Binaries that must not replace an agent.

use serde_json::json;

use super::fixtures::{Service, sha256};
use crate::support::{Api, Muster, Process, assert_has, holder_of, sh};

#[test]
fn each_bad_binary_leaves_the_site_online_on_its_old_version_and_says_why() {
    needs_deployment!();
    let service = Service::start();
    let (agent, _machine) = service.supervised_site("shop");
    let real = &service.admin().program;
    let old = service.good_binary("old");
    service.wait_until_online("shop");
    service.upgrade(&format!("--all --binary {old}")).exits(0);

    // The ELF header then names 32-bit Arm.
    let foreign = service.good_binary("foreign");
    sh(&format!(
        r"printf '\x28' | dd of={foreign} bs=1 seek=18 conv=notrunc status=none"
    ));
    let stand_in = |fault: &str| service.stand_in(fault, real, &format!("-D{fault}"));

    for (arguments, code, cause) in [
        (stand_in("CRASHES"), "agent.reverted", "SIGSEGV"),
        (
            format!("{} --confirm-timeout 3s", stand_in("HANGS")),
            "agent.reverted",
            "did not reach the coordinator within 3s",
        ),
        (stand_in("UNUSABLE"), "agent.binary", "GLIBC_9.9"),
        ("/bin/true".to_owned(), "agent.binary", "it is not muster"),
        (foreign.clone(), "agent.binary", "a binary only for arm"),
    ] {
        let upgrade = service.upgrade(&format!("--all --binary {arguments}"));
        assert_has(&upgrade.fails_with(code), cause);
        service.wait_for_binary("shop", &sha256(&old));
    }
    let trials = || agent.stderr().matches("trying the change").count();
    assert_eq!(trials(), 3, "a binary that has failed was tried again");

    let trigger = service.admin().write("crash", "");
    let new = service.stand_in("new", real, &format!("'-DCRASHES_IF=\"{trigger}\"'"));
    let failed = service.upgrade(&format!("--all --binary {foreign} --binary {new}"));
    let retry = format!("retry {}", failed.job());
    assert_has(&failed.fails_with("agent.reverted"), &retry);

    std::fs::remove_file(trigger).unwrap();
    service.run(&retry).exits(0);
    service.wait_for_binary("shop", &sha256(&new));
}

#[test]
fn a_canary_that_hangs_keeps_the_binary_from_the_other_sites() {
    needs_deployment!();
    let service = Service::start();
    let sites = ["a", "b"].map(|site| service.supervised_site(site));
    service.deployment.wait_for_agents(2);
    let binary = service.stand_in("new", "", "-DHANGS");

    for limit in ["--canary 1", "--concurrency 1 --max-failures 0"] {
        let flags = format!("--all --binary {binary} --confirm-timeout 8s {limit}");
        let job = service.upgrade(&flags).exits(1).job();

        assert_eq!(service.states(&job), "a=failed b=pending", "{limit}");
        assert!(
            !sites[1].0.stderr().contains("trying the change"),
            "{limit}"
        );
        service.run(&format!("cancel {job}")).exits(0);
    }
}

/// Connects a plain client of the API, with an admin's credentials.
pub(super) fn plain_client(service: &Service) -> Api {
    let creds = service.deployment.file("users/operator.creds");
    Api::new(service.deployment.connect(&creds, None))
}

#[test]
fn only_the_root_keys_latest_signature_replaces_an_agent() {
    needs_deployment!();
    let service = Service::start();
    let (agent, _machine) = service.supervised_site("shop");
    service.wait_until_online("shop");
    let first = service.good_binary("first");
    let second = service.good_binary("second");
    let remote_admin = holder_of(&service.deployment.file("users/operator.creds"));
    let upgrade = |binary: &str| {
        remote_admin.run(&format!(
            "agents upgrade --all -y -o json --soak 0 --binary {binary}"
        ))
    };

    upgrade(&first)
        .exits(2)
        .stderr_has("is not signed, and the root key is not here");
    let stranger = Muster::new();
    stranger.run("init").exits(0);
    stranger.run(&format!("agents sign {first}")).exits(0);
    assert_has(
        &upgrade(&first).fails_with("agent.signature"),
        "muster agents sign",
    );

    service.run(&format!("agents sign {first}")).exits(0);
    service.run(&format!("agents sign {second}")).exits(0);
    let signature = service.admin().read("first.sig");
    let api = plain_client(&service);
    let submit = |content: &str, signature: &str| {
        let transfer = &sha256(content)[..20];
        for part in 0..2 {
            let packed = format!("dd if={content} bs=384K skip={part} count=1 status=none | gzip");
            let bytes = stranger.shell(&packed).output().unwrap().stdout;
            let id = json!({"transfer": transfer, "part": part}).to_string();
            api.with_header("Muster-Part", &id)
                .request_bytes("upload", bytes);
        }
        let job = api.submit(json!({
            "apiVersion": "muster/v1", "kind": "AgentUpgrade", "soak": 0, "agents": [{"site": "shop"}],
            "binaries": [{"transfer": transfer, "parts": 2, "signature": signature}],
        }));
        api.wait_for_end(&job)["tasks"][0].clone()
    };
    for (content, signature) in [(&first, "none"), (&second, &*signature)] {
        assert_eq!(
            submit(content, signature)["failure"]["code"],
            "agent.signature"
        );
    }
    assert!(!agent.stderr().contains("trying the change"));
    assert_eq!(submit(&first, &signature)["state"], "succeeded");

    upgrade(&second).exits(0);
    assert_has(
        &upgrade(&first).fails_with("agent.signature"),
        "to go back to this binary",
    );
    service.run(&format!("agents sign {first}")).exits(0);
    upgrade(&first).exits(0);
    service.wait_for_binary("shop", &sha256(&first));
}

#[test]
fn a_full_disk_fails_the_upgrade_and_gets_its_space_back() {
    needs_deployment!();
    let service = Service::start();
    let machine = holder_of(&service.deployment.enroll("--site shop"));
    let script = "mkdir state; exec unshare --mount sh -ec 'mount -t tmpfs -o size=600k disk state
        head -c 300000 /dev/zero >state/filler; echo $$ >pid; exec muster supervise agent'";
    let _agent = Process::start(&mut machine.shell(script));
    service.wait_until_online("shop");
    let state = format!(
        "/proc/{}/root{}",
        machine.read("pid").trim(),
        machine.path("state")
    );
    let new = service.good_binary("new");

    let failed = service.upgrade(&format!("--all --binary {new}"));
    let retry = format!("retry {}", failed.job());
    assert_has(&failed.fails_with("agent.storage"), "No space left");
    assert_eq!(sh(&format!("find {state}/supervisor/versions -type f")), "");

    sh(&format!("rm {state}/filler"));
    service.run(&retry).exits(0);
    service.wait_for_binary("shop", &sha256(&new));
}

#[test]
fn a_file_that_is_no_binary_or_has_the_wrong_signature_is_refused_before_any_upload() {
    let admin = Muster::new();
    admin.run("init").exits(0);
    let elf = "printf '\\177ELF%014d>\\0' 0";
    assert!(admin.succeeds(&format!(
        "{elf} >one; {elf} >two; echo >>two; gzip <one >one.gz"
    )));
    admin.run("agents sign one").exits(0);
    let refusal = |flags: &str| admin.run(&format!("agents upgrade --all {flags}")).exits(2);

    refusal("--binary one.gz").stderr_has("unpack the release archive");
    refusal("--binary .").stderr_has("it is not a file");
    refusal("--binary one --binary two").stderr_has("are both for x86_64");
    assert!(admin.succeeds("cp one.sig two.sig"));
    refusal("--binary two").stderr_has("the signature of another binary");

    // These are as good as the original, and the command gets as far as looking for a service.
    for saved in ["sed 's/$/\\r/'", "fold -w 64", "iconv -t utf-16"] {
        assert!(admin.succeeds(&format!("cp one copy; {saved} <one.sig >copy.sig")));
        refusal("--binary copy").stderr_has("none is selected");
    }
}
