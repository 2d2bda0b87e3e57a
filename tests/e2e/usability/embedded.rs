//! Embedded jobs, which connect to hosts from the user's own machine.

use crate::support::{Cluster, Host, Muster, lab_file};
use crate::terminal::Terminal;

#[test]
fn two_sites_with_one_address_are_refused_unless_their_routes_differ() {
    let user = Muster::new();
    user.write(
        ".ssh/config",
        "Host alias east west\n  HostName 127.0.0.1\n\
         Host east\n  ProxyCommand false east\nHost west\n  ProxyCommand false west\n",
    );
    let run = |command: &str, first: &str, second: &str| {
        let rows = format!("name,ip,port,site\na,{first},1,shop-1\nb,{second},1,shop-2\n");
        user.write("shops.csv", &rows);
        user.run(&format!("{command} -i shops.csv"))
    };

    for (command, second) in [
        ("hostkeys", "127.0.0.1"),
        ("hostkeys", "alias"),
        ("join", "localhost"),
    ] {
        let refused = run(command, "127.0.0.1", second).exits(2);
        refused.stderr_has("mode: embedded");
        refused.stderr_has("a in site shop-1 and b in site shop-2 are both at 127.0.0.1, port 1");
    }
    assert_eq!(user.run("jobs -o jsonl").exits(0).stdout, "");

    // These run, and fail only because nothing listens.
    run("hostkeys", "east", "west").exits(1);
    run("hostkeys --site shop-1", "127.0.0.1", "127.0.0.1").exits(1);
}

#[test]
fn an_empty_list_of_agents_says_that_no_service_is_selected() {
    let run = Muster::new().run("agents -o json").exits(0);

    assert_eq!(run.stdout.trim(), "[]");
    run.stderr_has("no service is selected");
}

#[test]
fn a_pinned_host_key_is_not_asked_about() {
    needs_lab!();
    let cluster = Cluster::main();
    let pinned = Host::new("prompt-pinned");
    let unknown = Host::new("prompt-unknown");
    let user = Muster::on(&cluster);
    user.run(&format!("hostkeys {}", pinned.address)).exits(0);

    let hosts = format!("{} {}", pinned.arg(), unknown.arg());
    let terminal = Terminal::run(
        &user,
        &format!("join --dry-run --identity {} {hosts}", lab_file("id")),
    );

    let screen = terminal.until("Trust and save 1 key?");
    assert!(screen.contains(&unknown.key_fingerprint()), "{screen}");
    terminal.type_line("y");
    terminal.until("exit status 0");
}
