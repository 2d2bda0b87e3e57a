//! The manual's script for the `nats` CLI succeeds only if its job does.
//!
//! It runs as the page has it, with the real jq and a stand-in for the CLI.

use muster_messages::call::Report;
use muster_messages::failure::{Code, Failure};
use rustix::process::Signal;

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, Process, repository};

const LEAVE: &str = "{apiVersion: muster/v1, kind: Leave, nodes: [{name: till-1, address: a}]}";

#[test]
fn the_documented_script_fails_unless_the_job_succeeds() {
    let page = std::fs::read_to_string(repository().join("docs/guides/automation.md")).unwrap();
    let mut blocks = page
        .split("```")
        .filter_map(|part| part.strip_prefix("sh\n"));
    let recipe = blocks.find(|block| block.contains("nats request")).unwrap();

    let mut fleet = Fleet::start();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("default").start(&fleet);
    let user = fleet.user();
    user.write("bin/nats", include_str!("nats_cli.py"));
    let start = |job: &str| {
        user.write("job.yaml", job);
        let script = format!("chmod +x bin/nats; PATH=$PWD/bin:$PATH\n{recipe}");
        Process::start(&mut user.shell(&script))
    };

    let script = start(LEAVE);
    site.next_task().succeed();
    script.wait().exits(0);

    let script = start(LEAVE);
    let task = site.next_task();
    task.claim();
    task.report(Report::Failed(Failure::new(Code::DRAIN_BLOCKED, "no", "")));
    script.wait().exits(1);

    start("kind: Nonsense").wait().exits(1);

    fleet.coordinator.take().unwrap().signal(Signal::TERM);
    let run = start(LEAVE).wait();
    run.stderr_has("No responders");
    assert_ne!(run.status, Some(0));
}
