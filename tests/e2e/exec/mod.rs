//! `muster exec`, and the `Exec` kind of job.

mod embedded;
mod faults;
mod input;
mod repeats;
mod service;
mod streams;

use serde_json::Value;

use crate::support::{Host, Run, eventually};

/// A script that notes each of its runs on the host's disk, and goes on until [`release`].
const HELD_SCRIPT: &str = "echo run >>/root/runs; sync /root/runs; echo before
until [ -e /root/go-on ]; do sleep 0.1; done
echo after";

/// Waits until [`HELD_SCRIPT`] has started.
fn wait_for_start(host: &Host) {
    eventually("the command starts", || host.has("/root/runs"));
}

/// Lets [`HELD_SCRIPT`] end.
fn release(host: &Host) {
    host.sh("touch /root/go-on");
}

/// Returns how often [`HELD_SCRIPT`] has started, by the host's own record.
fn runs(host: &Host) -> usize {
    host.sh("cat /root/runs 2>/dev/null || true")
        .lines()
        .count()
}

/// Waits until the host keeps nothing of any command.
fn wait_for_cleanup(host: &Host) {
    eventually("the host keeps no command", || {
        host.sh("find /run -maxdepth 1 -name 'muster-exec*'")
            .is_empty()
    });
}

/// Returns one field of each task in the JSON output, as an array.
#[track_caller]
fn of_tasks(run: &Run, field: &str) -> Value {
    let job = run.json();
    let tasks = job["tasks"].as_array().unwrap();
    tasks.iter().map(|task| task[field].clone()).collect()
}
