//! The console has the role and the scope of whoever has started it.

use super::Console;
use super::browser::Browser;
use crate::access::{Person, audit_rows};
use crate::support::{Deployment, assert_has};

#[test]
fn a_viewer_can_change_nothing_and_a_scoped_user_sees_only_their_sites() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let admin = deployment.operator();
    admin.write(
        "both.csv",
        "site,name,ip\nnorth,n-1,192.168.1.21\nsouth,s-1,192.168.1.21\n",
    );
    let submit = |flags: &str| {
        admin
            .run(&format!("hostkeys -i both.csv --detach -o json {flags}"))
            .exits(0)
            .job()
    };
    let shared = submit("");
    let northern = submit("--limit north");
    let southern = submit("--limit south");

    let viewer = Person::enroll(&deployment, "vera", "--role viewer");
    let console = Console::start(&viewer.cli, "");
    let browser = Browser::log_in(&console);
    assert_eq!(browser.open(&format!("/jobs/{shared}")), 200);
    assert_has(&browser.text("#targets"), "s-1");
    assert_eq!(browser.text(".actions a, .actions button"), "");
    assert_eq!(browser.open(&format!("/jobs/{shared}/cancel")), 403);

    let refusal = console.post(&format!("/jobs/{shared}/cancel"), &console.log_in(), "");
    assert_eq!(refusal.status, 403);
    assert_has(&refusal.text, "--role operator");
    assert_eq!(
        admin.run(&format!("jobs {shared} -o json")).json()["state"],
        "running"
    );
    assert_has(&audit_rows(&admin, "--refused")[0], "vera cancel refused");
    drop(browser);

    let scoped = Person::enroll(&deployment, "nora", "--role operator --sites north");
    let console = Console::start(&scoped.cli, "");
    let browser = Browser::log_in(&console);
    for path in ["/", "/audit", "/jobs", &format!("/jobs/{shared}")] {
        assert_eq!(browser.open(path), 200);
        let page = browser.evaluate("document.body.innerHTML").to_string();
        assert_has(&page, if path == "/" { "/sites/north" } else { &shared });
        for hidden in ["south", ">s-1", " s-1", &southern] {
            assert!(!page.contains(hidden), "{path} shows {hidden}: {page}");
        }
    }
    assert_eq!(browser.text(".actions a"), "");
    assert_eq!(browser.open("/sites/south"), 404);
    assert_eq!(browser.open(&format!("/jobs/{southern}")), 403);
    assert_eq!(browser.open(&format!("/jobs/{northern}")), 200);
    assert_eq!(browser.text(".actions a"), "Pause\nCancel job");
}
