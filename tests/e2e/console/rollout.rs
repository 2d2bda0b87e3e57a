//! A real rollout behind NAT, followed and controlled in the browser.

use super::Console;
use super::browser::Browser;
use crate::access::{Person, audit_rows};
use crate::maintenance::fixtures::{Install, Shop, TARGET};
use crate::support::assert_has;

#[test]
fn a_bad_canary_appears_live_and_retry_and_resume_finish_the_rollout() {
    needs_deployment!();
    let shop = Shop::open("console");
    let hosts = ["con-1", "con-2"].map(|name| shop.boot(name, TARGET, Install::Binaries, &[]));
    hosts[0].before_kubeadm_join(
        "until [ -e /run/go-on ]; do sleep 0.1; done
         [ -e /run/repaired ] || { echo 'error: the <b>disk</b> is on fire' >&2; exit 1; }",
    );
    shop.run("sites set console --window 'Mon-Fri 01:00-05:00' --time-zone Europe/Berlin")
        .exits(0);

    let ana = Person::enroll(&shop.deployment, "ana", "--role operator");
    let console = Console::start(&ana.cli, "");
    let browser = Browser::log_in(&console);
    browser.wait_for("main", "No job is running");

    let targets = format!("{} {}", hosts[0].arg(), hosts[1].arg());
    shop.run(&format!(
        "join --site console --canary 1 --detach {targets}"
    ))
    .exits(0);
    browser.press("Join of 2 targets");
    browser.wait_for("#target-con-1", "kubeadm join");
    browser.assert_usable("job-running");

    let loads = browser.load_count();
    hosts[0].release_join();
    browser.wait_for("h1", "Paused");
    browser.wait_for(".causes", "join.failed");
    browser.wait_for(".evidence", "the <b>disk</b> is on fire");
    assert_has(&browser.text(".rows"), "Canary");
    assert_eq!(browser.load_count(), loads);
    browser.assert_usable("job-paused");

    hosts[0].sh("touch /run/repaired");
    browser.press("Retry");
    browser.assert_usable("confirm");
    browser.press("Retry job");
    browser.wait_for("#target-con-1", "Succeeded");
    assert!(shop.cluster.node("con-2").is_none());
    browser.press("Resume");
    browser.press("Resume job");
    browser.wait_for("h1", "Succeeded");
    for host in &hosts {
        shop.cluster.assert_joined(host);
    }
    assert_eq!(
        audit_rows(&shop.operator, "--user ana"),
        [
            "ana retry succeeded con-1,con-2",
            "ana resume succeeded con-1,con-2"
        ]
    );

    shop.run("exec con-1 -- true").exits(0);
    browser.open("/nodes/prod/con-1");
    browser.wait_for(".timeline", "exec");
    browser.wait_for(".totals", "%");
    let timeline = browser.text(".timeline .name");
    assert_eq!(
        timeline,
        "Exec\nResume\nNode created in the cluster\nRetry\nJoin"
    );
    browser.assert_usable("node");

    for (name, path, text) in [
        (
            "site",
            "/sites/console",
            "Mon-Fri 01:00-05:00 (Europe/Berlin)",
        ),
        ("fleet", "/", "2 of 2 Ready"),
        ("jobs", "/jobs?kind=join", "1 job"),
        ("audit", "/audit?q=ana+con-2", "2 entries"),
    ] {
        browser.open(path);
        browser.wait_for("main", text);
        browser.assert_usable(name);
    }
}
