//! One host without a service, whose row changes in each way.

use super::{differences, labels, taint_keys};
use crate::support::{Cluster, DEAD_ADDRESS, Host, Muster, assert_has};
use crate::terminal::Terminal;

#[test]
fn a_repeated_join_names_what_differs_and_a_sync_changes_labels_address_and_name() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("synced");
    let muster = Muster::on(&cluster);
    let declare = |rows: &str| {
        muster.write(
            "hosts.csv",
            &format!("name,ip,labels,taints,version\n{rows}\n"),
        )
    };
    // Other tests' nodes are in the same cluster.
    let selection = "-i hosts.csv --limit 'synced*'";
    let sync_flags = format!("sync {selection} --user root {}", Muster::ssh_flags());
    let sync = |flags: &str| muster.run(&format!("{sync_flags} {flags}"));
    let diff = || muster.run(&format!("diff {selection} --exit-code -o json"));

    let first = format!(
        "{} --label ring=a --label old=x --taint old:NoSchedule --kubelet-arg max-pods=50",
        host.arg()
    );
    muster.join(&first).exits(0);
    assert_eq!(muster.join(&first).exits(0).checks(0, "warning"), [""; 0]);
    for flag in ["", "--dry-run", "--recheck"] {
        let other = "--label ring=b --taint gpu:NoExecute --kubelet-arg max-pods=60";
        let repeated = muster
            .join(&format!("{} {other} {flag}", host.arg()))
            .exits(0);
        for part in [
            "ring=a, not ring=b",
            "lacks the taint gpu",
            "value of --kubelet-arg max-pods",
            "muster sync",
        ] {
            repeated.stdout_has(part);
        }
    }

    let address = &host.address;
    declare(&format!("synced,{address},ring=b,gpu:NoExecute"));
    cluster.kubectl("taint node synced theirs:NoSchedule; kubectl label node synced muster/site-");
    let terminal = Terminal::with_width(160, &muster, &sync_flags);
    assert_has(
        &terminal.until("5 label or taint changes. Continue?"),
        "evicts at once",
    );
    terminal.type_line("y");
    terminal.until("exit status 0");
    let synced = labels(&cluster, "synced");
    assert_eq!([&synced["ring"], &synced["muster/site"]], ["b", "default"]);
    assert!(synced.get("old").is_none());
    assert_eq!(taint_keys(&cluster, "synced"), ["gpu", "theirs"]);
    diff().exits(0);

    let address = host.ipv6_address();
    declare(&format!("synced,{address},ring=b,gpu:NoExecute,v1.20"));
    assert_eq!(
        differences(&diff().exits(4)),
        ["synced address recheck", "synced version manual"]
    );
    sync("--yes").exits(0).stdout_has("muster leave synced");
    assert_eq!(differences(&diff().exits(4)), ["synced version manual"]);

    declare(&format!("synced-typo,{DEAD_ADDRESS}"));
    sync("--yes --prune")
        .exits(1)
        .stderr_has("no node was removed");
    declare(&format!("synced-anew,{address},ring=c"));
    sync("--yes").exits(1);
    cluster.assert_joined(&host);

    sync("--yes --prune").exits(0);
    assert!(cluster.node("synced").is_none());
    assert!(cluster.is_ready("synced-anew"));
    assert_eq!(labels(&cluster, "synced-anew")["ring"], "c");
    diff().exits(0);
}
