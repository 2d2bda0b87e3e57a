//! Repeats an embedded command whose job is paused.

use serde_json::json;

use super::{of_tasks, runs};
use crate::support::{Host, Muster};

#[test]
fn only_a_retry_runs_a_failed_command_again() {
    needs_lab!();
    let hosts = ["x-first", "x-second", "x-third"].map(Host::light);
    let user = Muster::new();
    user.write("fail.sh", "echo run >>/root/runs; exit 1");
    let run = |rollout: &str| {
        let targets = hosts.each_ref().map(Host::arg).join(" ");
        let flags = Muster::ssh_flags();
        user.run(&format!(
            "exec {flags} {targets} {rollout} --script fail.sh -o json"
        ))
        .exits(1)
    };
    let counts = || hosts.each_ref().map(runs);

    let budget = "--concurrency 1 --max-failures 0";
    let job = run(budget).job();
    assert_eq!(counts(), [1, 0, 0]);
    assert_eq!(run(budget).job(), job);
    assert_eq!(counts(), [1, 1, 0]);
    user.run("jobs").stderr_has("an Exec job with 3 targets");
    let resumed = user.run(&format!("resume {job} -o json")).exits(1);
    assert_eq!(of_tasks(&resumed, "exitStatus"), json!([1, 1, 1]));
    assert_eq!(counts(), [1, 1, 1]);

    // A repeat does not get past a failed canary.
    let job = run("--canary 1").job();
    run("--canary 1").stderr_has("the job is paused");
    assert_eq!(counts(), [2, 1, 1]);
    user.run(&format!("retry {job}")).exits(1);
    assert_eq!(counts(), [3, 1, 1]);
}
