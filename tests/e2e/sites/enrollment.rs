//! How the sites of `init`, `enroll` and `revoke` get into the list.

use rustix::process::Signal;

use super::{overview, rows};
use crate::support::{Deployment, eventually, holder_of, serve};

#[test]
fn enrolled_sites_are_listed_whether_or_not_the_service_could_be_told() {
    needs_deployment!();
    let deployment = Deployment::start();
    let admin = &deployment.admin;
    let operator = deployment.operator();
    admin.run("init --cluster prod").exits(0);
    let early = admin.run("enroll --site early --time-zone Europe/Berlin");
    early.exits(0).stderr_has("muster sites import");

    // A coordinator that runs from the deployment reads the list there.
    let (coordinator, _machine) = deployment.coordinator();
    let names = || {
        let rows = rows(&operator, "");
        let names: Vec<_> = rows.iter().map(|row| row["site"].to_string()).collect();
        names.join(" ").replace('"', "")
    };
    eventually("it has read the list", || names() == "early prod");
    deployment.enroll("--site quiet --offline");
    eventually("it has read the list again", || {
        names() == "early prod quiet"
    });
    coordinator.signal(Signal::TERM).exits(0);

    // One with a copy of its credentials is told by `enroll`, or by an import.
    let copy = admin.read("deployment/coordinator/coordinator.creds");
    let _coordinator = serve(&admin.write("copy.creds", &copy), "coordinator");
    admin.write(
        "shops.csv",
        "site,name,ip\nshop,till,10.1.1.1\nshop,,10.1.1.2\n",
    );
    let told = admin.run("enroll -i shops.csv --binary /bin/true").exits(0);
    assert!(!told.stderr.contains("import"), "{}", told.stderr);
    let shop = overview(&operator, "--site shop");
    assert_eq!(shop, ["shop never-seen 0/2 never-seen hosts-not-joined"]);

    operator.run("sites set early --time-zone UTC").exits(0);
    deployment.enroll("--site far --offline");
    assert_eq!(names(), "early prod quiet shop");
    let import = format!("sites import {}", deployment.file("coordinator/sites.json"));
    operator.run(&import).exits(0);
    assert_eq!(names(), "early far prod quiet shop");
    assert_eq!(rows(&operator, "--site early")[0]["timeZone"], "UTC");

    let subscriber = holder_of(&deployment.file("users/subscriber.creds"));
    assert_eq!(rows(&subscriber, "").len(), 5);
    subscriber.run("sites retire far").exits(2);
}

#[test]
fn the_expiry_is_that_of_the_credential_in_use_until_it_is_revoked() {
    needs_deployment!();
    let deployment = Deployment::start();
    let operator = deployment.operator();
    let _coordinator = deployment.coordinator();
    let shop = || overview(&operator, "").concat();

    let old = serve(&deployment.enroll("--site shop --days 10"), "agent");
    deployment.wait_for_agents(1);
    let renewed = deployment.enroll("--site shop");
    assert_eq!(shop(), "shop online 0/0 credential-expiring");

    old.0.signal(Signal::TERM);
    let new = serve(&renewed, "agent");
    eventually("the new credential counts", || shop() == "shop online 0/0");
    new.0.signal(Signal::TERM);

    let revoke = deployment.admin.run("revoke --site shop").exits(0);
    revoke.stderr_has("`muster sites retire shop`");
    eventually("the site is offline, with a revoked credential", || {
        shop() == "shop offline 0/0 offline credential-revoked"
    });

    operator.run("sites retire shop").exits(0);
    let again = deployment.admin.run("enroll --site shop").exits(0);
    again.stderr_has("`muster sites restore shop`");
    assert_eq!(shop(), "shop retired 0/0");
}
