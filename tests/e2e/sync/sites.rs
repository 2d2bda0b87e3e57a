//! A service with two sites behind NAT, kept as a sheet declares it.

use serde_json::json;

use super::{differences, labels};
use crate::support::{Cluster, Deployment, Host, Site, holder_of, serve};

const HEADER: &str = "Shop,Hostname,IP,User,label:ring\n";

#[test]
fn an_edited_sheet_is_listed_and_applied_and_a_truncated_one_removes_nothing() {
    needs_deployment!();
    let cluster = Cluster::own("declared");
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent);
    let _hill = Site::start(&deployment, "hill");
    let mut vale = Site::start(&deployment, "vale");
    let [_hill_1, hill_2, _vale_1, vale_2] = [
        ("hill-1", "hill:21"),
        ("hill-2", "hill:22"),
        ("vale-1", "vale:21"),
        ("vale-2", "vale:22"),
    ]
    .map(|(name, place)| Host::with_flags(name, &["--at", place]));
    deployment.wait_for_agents(3);

    let operator = deployment.operator();
    let pipeline = holder_of(&deployment.enroll("--subscriber ci"));
    let sheet = operator.path("shops.csv");
    let declare =
        |rows: &[&str]| operator.write("shops.csv", &(HEADER.to_owned() + &rows.join("\n")));
    let diff = || pipeline.run(&format!("diff -i {sheet} --exit-code -o json"));
    let sync = |flags: &str| operator.run(&format!("sync -i {sheet} {flags}"));
    let nodes = || cluster.kubectl("get nodes -o jsonpath='{.items[*].metadata.name}'");

    declare(&[
        "hill,hill-1,192.168.1.21,root,a",
        "hill,hill-2,192.168.1.22,root,a",
        "vale,vale-1,192.168.1.21,root,a",
    ]);
    sync("").exits(2).stderr_has("pass --yes");
    sync("--yes").exits(0);
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: theirs}}");
    diff().exits(0);

    let edited = [
        "hill,hill-1,192.168.1.21,root,b",
        "vale,vale-1,192.168.1.21,root,a",
        "vale,vale-2,192.168.1.22,root,a",
    ];
    declare(&edited);
    cluster.kubectl("label node vale-1 --overwrite ring=by-hand owner=them");
    assert_eq!(
        differences(&diff().exits(4)),
        [
            "hill-1 label set",
            "hill-2 extra prune",
            "vale-1 label set",
            "vale-2 missing join"
        ]
    );
    sync("--prune --dry-run").exits(0);
    sync("--prune --yes --detach").exits(2);
    assert_eq!(nodes(), "hill-1 hill-2 theirs vale-1");
    assert_eq!(labels(&cluster, "hill-1")["ring"], "a");

    let applied = sync("--prune --yes --idempotency-key run-1 -o json")
        .exits(0)
        .json();
    let kinds = [0, 1, 2].map(|position| &applied["jobs"][position]["kind"]);
    assert_eq!(kinds, ["Join", "Sync", "Leave"]);
    assert_eq!(nodes(), "hill-1 theirs vale-1 vale-2");
    cluster.assert_joined(&vale_2);
    assert!(!hill_2.has("/etc/kubernetes/kubelet.conf"));
    assert_eq!(labels(&cluster, "hill-1")["ring"], "b");
    assert_eq!(labels(&cluster, "vale-1")["ring"], "a");
    assert_eq!(labels(&cluster, "vale-1")["owner"], "them");
    diff().exits(0);
    assert_eq!(sync("--prune -o json").exits(0).json()["jobs"], json!([]));

    declare(&[]);
    sync("--prune --yes").exits(2).stderr_has("lists no hosts");
    declare(&edited[..1]);
    sync("--prune --yes").exits(2).stderr_has("--max-prune 2");

    vale.agent
        .take()
        .unwrap()
        .signal(rustix::process::Signal::TERM);
    deployment.wait_for_agents(2);
    assert_eq!(
        diff().exits(0).json()["unknown"],
        json!([{"site": "vale", "hosts": 2}])
    );
    sync("--prune --yes --max-prune 2").exits(0);
    assert_eq!(nodes(), "hill-1 theirs vale-1 vale-2");
}
