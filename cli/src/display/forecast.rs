//! Sums up a dry run over many nodes: each problem once, with the nodes that have it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_messages::api::{JobInfo, TaskStatus};
use muster_messages::check::{Check, Outcome};

use super::findings::check_lines;
use super::fleet::TARGETS_NAMED;
use super::text::{count, first_few};

/// How many different messages of one code, and how many different plans, are shown.
const VARIANTS_SHOWN: usize = 5;

/// Returns a paragraph for each problem, the most serious first, and then one for each plan.
pub(super) fn forecast(tasks: &[TaskStatus], job: &JobInfo) -> Vec<String> {
    let found = tasks.iter().flat_map(|task| {
        let problems = problems_of(task).into_iter();
        problems.map(move |check| ((rank(&check), check.code.clone()), (check, task)))
    });
    let mut causes = group(found);
    causes.sort_by_key(|((rank, _), _)| *rank);

    let mut lines = Vec::new();
    for ((_, code), found) in causes {
        let variants = found
            .iter()
            .map(|(check, task)| (check_lines(check, job), *task));
        lines.extend(paragraphs(variants, &format!("with {code}")));
    }

    let planned = tasks.iter().filter(|task| !task.plan.is_empty());
    let plans = planned.map(|task| {
        let steps = (1..).zip(&task.plan);
        (
            steps
                .map(|(number, step)| format!("  {number}. {step}"))
                .collect(),
            task,
        )
    });
    lines.extend(paragraphs(plans, "with a plan"));
    lines
}

/// Returns every check of a task that did not pass, and its failure if that is not one of them.
fn problems_of(task: &TaskStatus) -> Vec<Check> {
    let mut problems = task.checks.clone();
    problems.retain(|check| check.outcome != Outcome::Passed);

    let failure = task.failure.clone().map(Check::from);
    problems.extend(failure.filter(|failure| !task.checks.contains(failure)));
    problems
}

fn rank(check: &Check) -> u8 {
    match check.outcome {
        Outcome::Failed => 0,
        Outcome::Warning => 1,
        _ => 2,
    }
}

/// Returns the most common texts, each under the names of its nodes. `others` describes the rest.
fn paragraphs<'a>(
    texts: impl Iterator<Item = (Vec<String>, &'a TaskStatus)>,
    others: &str,
) -> Vec<String> {
    let heading = |tasks: &[&TaskStatus], words: &str| {
        let names = first_few(tasks.iter().map(|task| &task.target), TARGETS_NAMED);
        format!("{}{words}: {names}", count(tasks.len(), "node"))
    };
    let mut groups = group(texts).into_iter();

    let mut lines = Vec::new();
    for (text, tasks) in groups.by_ref().take(VARIANTS_SHOWN) {
        lines.extend([String::new(), heading(&tasks, "")]);
        lines.extend(text);
    }

    let rest: Vec<_> = groups.flat_map(|(_, tasks)| tasks).collect();
    if !rest.is_empty() {
        let words = format!(" {others} that differs in its details");
        lines.extend([String::new(), heading(&rest, &words)]);
    }
    lines
}

/// Groups values by their keys. The largest group comes first, and equal ones keep their order.
fn group<K: Clone + Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }

    groups.sort_by_key(|(_, values)| Reverse(values.len()));
    groups
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muster_messages::failure::Code;
    use muster_messages::job::{Job, JobKind};
    use serde_json::json;

    use super::*;

    fn task(name: &str, checks: &[Check], plan: &[&str]) -> TaskStatus {
        let failure = checks.iter().find_map(Check::failure);
        let task = json!({
            "target": name, "index": 0, "site": "shop", "state": "failed", "attempt": 1,
            "message": "", "changed": false, "checks": checks, "failure": failure, "plan": plan,
        });
        serde_json::from_value(task).unwrap()
    }

    #[test]
    fn a_node_is_listed_under_each_of_its_problems() {
        let skew = Check::failed(Code::UPGRADE_SKEW, "too old", "rejoin");
        let flag = Check::failed(Code::UPGRADE_KUBELET_FLAG, "a flag", "remove it");
        let loss = Check::warning(Code::DRAIN_DATA_LOSS, "data", "save it");
        let tasks = [
            task(
                "a",
                &[loss, Check::passed(Code::HOST_DISK, "room")],
                &["go"],
            ),
            task("b", &[skew, flag.clone()], &[]),
            task("c", &[flag], &[]),
        ];
        let job = Job::example(&JobKind::Upgrade).unwrap();
        let job = JobInfo::new(
            "j0123456789abcde".parse().unwrap(),
            &job,
            Timestamp::UNIX_EPOCH,
        );

        let expected = "
2 nodes: b, c
  failed   a flag (upgrade.kubelet_flag)
           fix: remove it

1 node: b
  failed   too old (upgrade.skew)
           fix: rejoin

1 node: a
  warning  data (drain.data_loss)
           fix: save it

1 node: a
  1. go";
        assert_eq!(forecast(&tasks, &job).join("\n"), expected);
    }
}
