//! The stored list of sites: `muster sites`, and the agents, metrics and alerts that follow it.

mod alerts;
mod enrollment;
mod list;
mod retirement;

use serde_json::Value;

use crate::support::Muster;

/// Returns the rows of `muster sites` with these flags.
#[track_caller]
pub(crate) fn rows(user: &Muster, flags: &str) -> Vec<Value> {
    let run = user.run(&format!("sites {flags} -o json")).exits(0);
    run.json().as_array().cloned().unwrap()
}

/// Returns each site as `NAME STATE READY/NODES`, followed by the reasons for its problems.
#[track_caller]
pub(crate) fn overview(user: &Muster, flags: &str) -> Vec<String> {
    let describe = |row: &Value| {
        let mut line = format!(
            "{} {} {}/{}",
            row["site"], row["state"], row["ready"], row["nodes"]
        );
        for problem in row["problems"].as_array().unwrap() {
            line += &format!(" {}", problem["reason"]);
        }
        line.replace('"', "")
    };
    rows(user, flags).iter().map(describe).collect()
}
