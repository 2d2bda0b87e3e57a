//! Records and orders survive being encoded.

use std::fmt::Debug;

use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::fixtures::*;
use crate::decide::{Input, JobRecord, TaskRecord};

/// The values in a store that the first release wrote, by key.
const RELEASED_VALUES: &str = include_str!("../../../../tests/formats/1/store/values.json");

fn round_trip<T: DeserializeOwned>(value: &impl Serialize) -> T {
    wire::decode(&wire::encode(value)).unwrap()
}

fn assert_is_written_back<T: Serialize + DeserializeOwned + Debug>(key: &str, stored: &Value) {
    let record: T = round_trip(stored);
    assert_eq!(round_trip::<Value>(&record), *stored, "{key}");
}

#[test]
fn the_first_releases_records_are_written_back_unchanged() {
    let values: Map<String, Value> = serde_json::from_str(RELEASED_VALUES).unwrap();
    let with_prefix = |prefix| {
        values
            .iter()
            .filter(move |(key, _)| key.starts_with(prefix))
    };
    assert!(with_prefix("job.").count() > 0 && with_prefix("task.").count() > 0);

    for (key, stored) in with_prefix("job.") {
        assert_is_written_back::<JobRecord>(key, stored);
    }
    for (key, stored) in with_prefix("task.") {
        assert_is_written_back::<TaskRecord>(key, stored);
    }
}

#[test]
fn the_work_and_the_watch_of_a_join_and_of_a_monitor_survive_the_wire() {
    let monitor =
        job_with("kind: Monitor, approveCsrs: true, machines: [{name: n, address: 'fd00::1'}]");
    let monitoring = after_in(&monitor, first_task(&monitor), 0, &[Input::Queue(None)]);

    for (job, task) in [(join_job(), joining()), (monitor, monitoring)] {
        for order in [job.work(&task), job.watch(&task)] {
            assert!(order.is_some());
            assert_eq!(order, round_trip(&order));
        }
    }
}
