//! Every message of the release is read, and written again with nothing lost.

use muster_bus::{SealingKey, Signable, Verifier};
use muster_messages::api::{
    AgentStatus, Diagnosis, ErrorReply, EventPage, JobStatus, JobSummary, Page, RoleKey,
    SealedUserData, Submitted,
};
use muster_messages::call::{Answer, Call, Grant, Heartbeat, Intent, Report, Say, Standing};
use muster_messages::check::{Check, Waiver};
use muster_messages::clusters::ClusterStatus;
use muster_messages::event::{Action, Event, JobState, Progress, Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::{Cloud, Excerpt, Job, Kind, LogSource};
use muster_messages::manifest::Applied;
use muster_messages::nodes::NodeList;
use muster_messages::refusal::Refusal;
use muster_messages::sample::{Reason, Sample};
use muster_messages::stage::{Csr, Stage};
use muster_messages::task::{Examination, ReadyNode, Task, Whereabouts, Work};
use muster_messages::ticket::{
    Artifact, Ask, Drain, Lookup, NodeDetail, Piece, RenderInputs, SealedCredential, Secret,
    Survey, Ticket, Want,
};
use muster_messages::transfer::{Transfer, Unpacker};
use muster_messages::watch::{Mandate, RenewalCall};
use muster_messages::{subject, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use serde_json::{Map, Value, json};

use super::samples::{
    Golden, as_bytes, assert_covers, from_wire, read_hex_lines, read_json, read_samples, read_text,
    to_wire,
};

const WIRE_FILES: [&str; 7] = [
    "wire/calls.json",
    "wire/cluster-requests.json",
    "wire/metrics.json",
    "wire/queries.json",
    "wire/secrets.json",
    "wire/tasks.json",
    "wire/words.json",
];

/// A cluster agent's answer. Samples call it `Result<T>`.
type Reply<T> = Result<T, Failure>;

/// Decodes a message as the type that its sample names, and encodes it again.
fn reencode(type_name: &str, bytes: &[u8]) -> Vec<u8> {
    let reencode = match type_name {
        "Answer" => through_wire::<Answer>,
        "Ask" => through_wire::<Ask>,
        "Call" => through_wire::<Call>,
        "Examination" => through_wire::<Examination>,
        "Grant" => through_wire::<Grant>,
        "Heartbeat" => through_wire::<Heartbeat>,
        "Mandate" => through_wire::<Mandate>,
        "Refusal" => through_wire::<Refusal>,
        "RenderInputs" => through_wire::<RenderInputs>,
        "RenewalCall" => through_wire::<RenewalCall>,
        "Sample" => through_wire::<Sample>,
        "SealedCredential" => through_wire::<SealedCredential>,
        "Task" => through_wire::<Task>,
        "UserData" => through_wire::<ByteBuf>,

        "Result<()>" => through_wire::<Reply<()>>,
        "Result<Drain>" => through_wire::<Reply<Drain>>,
        "Result<Lookup>" => through_wire::<Reply<Lookup>>,
        "Result<NodeList>" => through_wire::<Reply<NodeList>>,
        "Result<Option<NodeDetail>>" => through_wire::<Reply<Option<NodeDetail>>>,
        "Result<Option<Secret>>" => through_wire::<Reply<Option<Secret>>>,
        "Result<Page<Csr>>" => through_wire::<Reply<Page<Csr>>>,
        "Result<Piece>" => through_wire::<Reply<Piece>>,
        "Result<String>" => through_wire::<Reply<String>>,
        "Result<Survey>" => through_wire::<Reply<Survey>>,
        "Result<Ticket>" => through_wire::<Reply<Ticket>>,
        "Result<Vec<Artifact>>" => through_wire::<Reply<Vec<Artifact>>>,
        "Result<Vec<Check>>" => through_wire::<Reply<Vec<Check>>>,
        "Result<Vec<ClusterStatus>>" => through_wire::<Reply<Vec<ClusterStatus>>>,
        "Result<Vec<ReadyNode>>" => through_wire::<Reply<Vec<ReadyNode>>>,
        "Result<Whereabouts>" => through_wire::<Reply<Whereabouts>>,

        "Vec<Action>" => through_wire::<Vec<Action>>,
        "Vec<Cloud>" => through_wire::<Vec<Cloud>>,
        "Vec<Intent>" => through_wire::<Vec<Intent>>,
        "Vec<JobState>" => through_wire::<Vec<JobState>>,
        "Vec<Kind>" => through_wire::<Vec<Kind>>,
        "Vec<Reason>" => through_wire::<Vec<Reason>>,
        "Vec<Stage>" => through_wire::<Vec<Stage>>,
        "Vec<Standing>" => through_wire::<Vec<Standing>>,
        "Vec<Step>" => through_wire::<Vec<Step>>,
        "Vec<TaskState>" => through_wire::<Vec<TaskState>>,
        "Vec<Waiver>" => through_wire::<Vec<Waiver>>,
        _ => panic!("no type is called {type_name}"),
    };
    reencode(bytes)
}

fn through_wire<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Vec<u8> {
    match wire::decode::<T>(bytes) {
        Ok(message) => wire::encode(&message),
        Err(error) => panic!("{error}: {}", from_wire(bytes)),
    }
}

/// Decodes JSON as the type that its sample names, and encodes it again.
fn reencode_json(type_name: &str, sample: &Value) -> Value {
    let reencode = match type_name {
        "Applied" => through_json::<Applied>,
        "ErrorReply" => through_json::<ErrorReply>,
        "Event" => through_json::<Event>,
        "EventPage" => through_json::<EventPage>,
        "Excerpt" => through_json::<Excerpt>,
        "HostRecord" => through_json::<HostRecord>,
        "JobStatus" => through_json::<JobStatus>,
        "JobSummary" => through_json::<JobSummary>,
        "NodeList" => through_json::<NodeList>,
        "Page<AgentStatus>" => through_json::<Page<AgentStatus>>,
        "Page<ClusterStatus>" => through_json::<Page<ClusterStatus>>,
        "Page<Csr>" => through_json::<Page<Csr>>,
        "Page<Diagnosis>" => through_json::<Page<Diagnosis>>,
        "Page<HostRecord>" => through_json::<Page<HostRecord>>,
        "Page<JobSummary>" => through_json::<Page<JobSummary>>,
        "Page<LogSource>" => through_json::<Page<LogSource>>,
        "Page<Refusal>" => through_json::<Page<Refusal>>,
        "Page<RoleKey>" => through_json::<Page<RoleKey>>,
        "Page<SealedUserData>" => through_json::<Page<SealedUserData>>,
        "Progress" => through_json::<Progress>,
        "Submitted" => through_json::<Submitted>,
        "Transfer" => through_json::<Transfer>,
        _ => panic!("no type is called {type_name}"),
    };
    reencode(sample)
}

fn through_json<T: Serialize + DeserializeOwned>(sample: &Value) -> Value {
    match serde_json::from_str::<T>(&sample.to_string()) {
        Ok(message) => serde_json::to_value(message).unwrap(),
        Err(error) => panic!("{error}: {sample}"),
    }
}

/// Verifies a signed message, and encodes its content again.
fn verified<T: Signable>(verifier: &Verifier, signed: &[u8]) -> Vec<u8> {
    wire::encode(&verifier.verify::<T>(signed).unwrap())
}

/// Returns the content of a signed message, without checking the signature.
fn signed_content(signed: &[u8]) -> Value {
    from_wire(&as_bytes(&from_wire(signed)["message"]).unwrap())
}

/// Adds the field `new: true` to an encoded struct that has fewer than 15 fields.
fn with_unknown_field(bytes: &[u8]) -> Vec<u8> {
    // The first byte is the format's version, and the second counts the fields.
    [&[bytes[0], bytes[1] + 1], &bytes[2..], b"\xa3new\xc3"].concat()
}

#[test]
fn every_wire_message_is_read_whole() {
    for sample in WIRE_FILES.into_iter().flat_map(read_samples) {
        let current = from_wire(&reencode(&sample.type_name, &to_wire(&sample.value)));

        let what = format!("{} {:?}", sample.type_name, sample.name);
        assert_covers(&current, &sample.value, &what);
    }
}

#[test]
fn every_api_reply_and_event_is_read_whole() {
    for sample in read_samples("api.json") {
        let current = reencode_json(&sample.type_name, &sample.value);

        let what = format!("{} {:?}", sample.type_name, sample.name);
        assert_covers(&current, &sample.value, &what);
    }
}

#[test]
fn every_stored_event_is_read_whole_and_keeps_its_subject_and_id() {
    for (stored_at, sample) in read_json::<Vec<(String, Value)>>("store/events.json") {
        let event: Event = serde_json::from_value(sample.clone()).unwrap();

        assert_covers(&json!(event), &sample, &stored_at);
        assert_eq!(subject::event(&event), stored_at);
        assert_eq!(Event::new(event.time, event.body.clone()), event);
    }
}

#[test]
fn every_stored_job_and_host_record_is_read_whole() {
    for (key, record) in read_json::<Map<String, Value>>("store/values.json") {
        if key.starts_with("job.") {
            let job = &record["job"];
            assert_covers(&from_wire(&through_wire::<Job>(&to_wire(job))), job, &key);
        } else if key.starts_with("host.") {
            let current = from_wire(&through_wire::<HostRecord>(&to_wire(&record)));
            assert_covers(&current, &record, &key);
        }
    }
}

/// A job's digest names the directory of its embedded command, and tells a repeated submission
/// from a conflicting one.
#[test]
fn every_stored_job_keeps_its_digest() {
    let records: Map<String, Value> = read_json("store/values.json");

    for (key, digest) in read_json::<Map<String, Value>>("store/digests.json") {
        let job: Job = wire::decode(&to_wire(&records[&key]["job"])).unwrap();
        assert_eq!(job.digest(), digest, "{key}");
    }
}

#[test]
fn every_failure_code_is_still_known() {
    let known: Vec<_> = Code::ALL.iter().map(|(code, _)| code.to_string()).collect();

    for code in read_text("codes.txt").lines() {
        assert!(known.iter().any(|known| known == code), "{code}");
    }
}

#[test]
fn every_kind_of_signed_message_is_verified() {
    let verifier: Verifier = read_text("signer.pub").parse().unwrap();

    for sample in read_samples("signed.json") {
        let signed = to_wire(&sample.value);
        let content = match sample.type_name.as_str() {
            "Examination" => verified::<Examination>(&verifier, &signed),
            "Grant" => verified::<Grant>(&verifier, &signed),
            "Mandate" => verified::<Mandate>(&verifier, &signed),
            "Task" => verified::<Task>(&verifier, &signed),
            other => panic!("{other} is not signed"),
        };
        assert_covers(&from_wire(&content), &signed_content(&signed), &sample.name);
    }
}

#[test]
fn every_kind_of_sealed_message_is_opened() {
    let key: SealingKey = read_text("sealing-key.txt").parse().unwrap();

    for Golden {
        type_name, value, ..
    } in read_samples("sealed.json")
    {
        let sealed = value["sealed"].as_str().unwrap();
        let content = match type_name.as_str() {
            "RenderInputs" => wire::encode(&key.open::<RenderInputs>(sealed).unwrap()),
            "Result<Ticket>" => wire::encode(&key.open::<Reply<Ticket>>(sealed).unwrap()),
            "SealedCredential" => wire::encode(&key.open::<SealedCredential>(sealed).unwrap()),
            "UserData" => wire::encode(&key.open::<ByteBuf>(sealed).unwrap()),
            other => panic!("{other} is not sealed"),
        };
        assert_covers(&from_wire(&content), &value["content"], &type_name);
    }
}

#[test]
fn a_sealed_transfer_is_unpacked() {
    let key: SealingKey = read_text("sealing-key.txt").parse().unwrap();
    let sample: Value = read_json("transfer.json");
    let whole: Transfer = serde_json::from_value(sample["whole"].clone()).unwrap();

    let mut unpacker = Unpacker::default();
    let mut records = Vec::new();
    for id in whole.part_ids() {
        let sealed = as_bytes(&sample["parts"][subject::part(&id)]).unwrap();
        let part = key.open_bytes(&sealed).unwrap();
        records.extend(unpacker.feed::<Value>(&part).unwrap());
    }

    unpacker.verify(&whole).unwrap();
    assert_eq!(json!(records), sample["records"]);
}

#[test]
fn golden_messages_are_read_whole_also_with_a_field_that_is_unknown() {
    let verifier: Verifier = read_text("coordinator.pub").parse().unwrap();

    for (kind, bytes) in read_hex_lines("wire.txt") {
        let reencode = |bytes: &[u8]| match kind.as_str() {
            "answer" => through_wire::<Answer>(bytes),
            "ask" => through_wire::<Ask>(bytes),
            "call" => through_wire::<Call>(bytes),
            "examination" => verified::<Examination>(&verifier, bytes),
            "heartbeat" => through_wire::<Heartbeat>(bytes),
            "refusal" => through_wire::<Refusal>(bytes),
            "task" => verified::<Task>(&verifier, bytes),
            other => panic!("no message is called {other}"),
        };
        let released = match kind.as_str() {
            "examination" | "task" => signed_content(&bytes),
            _ => from_wire(&bytes),
        };

        let current = reencode(&bytes);
        assert_eq!(reencode(&with_unknown_field(&bytes)), current, "{kind}");
        assert_covers(&from_wire(&current), &released, &kind);
    }
}

#[test]
fn what_only_a_newer_peer_knows_is_refused_and_not_ignored() {
    let message = wire::encode(&json!({
        "attempt": {"task": {"job": "j1", "target": 0}, "number": 1},
        "holder": "h",
        "say": {"sing": 1},
        "want": {"tea": []},
    }));
    assert!(matches!(
        Call::read(&message).unwrap().say,
        Say::Report(Report::Failed(failure)) if failure.code == Code::TASK_UNSUPPORTED
    ));
    assert!(matches!(Ask::read(&message).unwrap().want, Want::Unknown));

    let newer_work = wire::encode(&json!({"kind": "teleport", "to": 2}));
    assert_eq!(wire::decode::<Work>(&newer_work).unwrap(), Work::Unknown);

    let newer_format = wire::decode::<Work>(&[2, 0x80]).unwrap_err();
    assert!(newer_format.to_string().contains("upgrade this program"));
}
