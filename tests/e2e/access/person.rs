//! Someone with credentials from `muster enroll --operator`, who uses the CLI or nats-py.

use std::fmt::Display;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Deployment, Muster, Run, holder_of, output_of, repository};

pub(crate) struct Person {
    pub(crate) cli: Muster,
    pub(crate) creds: String,
    pub(crate) subject_prefix: String,
    pub(crate) inbox_prefix: String,
}

impl Person {
    /// Enrolls a person with these flags of `muster enroll`.
    pub(crate) fn enroll(deployment: &Deployment, name: &str, flags: &str) -> Self {
        let issued = deployment.enroll(&format!("--operator {name} {flags} -o json"));
        let issued: Value = serde_json::from_str(&issued).unwrap();
        let field = |name: &str| issued[name].as_str().unwrap().to_owned();

        Self {
            cli: holder_of(&field("file")),
            creds: field("file"),
            subject_prefix: field("subjectPrefix"),
            inbox_prefix: field("inboxPrefix"),
        }
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.cli.run(arguments)
    }

    /// Describes a request on the person's own subject, for [`Deployment::send_from_python`].
    pub(crate) fn request(&self, name: impl Display, body: impl Display) -> Value {
        self.message(&format!("{}.{name}", self.subject_prefix), body)
    }

    /// Describes a message on any subject.
    pub(crate) fn message(&self, subject: &str, body: impl Display) -> Value {
        json!({
            "creds": self.creds,
            "inbox": self.inbox_prefix,
            "subject": subject,
            "body": body.to_string(),
        })
    }
}

impl Deployment {
    /// Sends requests from nats-py, and returns what `client.py` says of each.
    #[track_caller]
    pub(crate) fn send_from_python(&self, requests: &[Value]) -> Vec<String> {
        let file = self
            .admin
            .write("requests.json", &json!(requests).to_string());
        let mut client = Command::new("python");
        client
            .arg(repository().join("tests/e2e/access/client.py"))
            .args([&self.url, &self.file("users/ca.crt"), &file]);
        serde_json::from_str(&output_of(&mut client)).unwrap()
    }
}

/// Returns the entries that `muster audit` lists, as `USER ACTION OUTCOME TARGET,...`.
///
/// A question mark follows a user who is not verified.
#[track_caller]
pub(crate) fn audit_rows(reader: &Muster, filters: &str) -> Vec<String> {
    let describe = |entry: &Value| {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let targets = entry["targets"].as_array().unwrap().iter();
        let names: Vec<_> = targets.map(|target| text(&target["name"])).collect();
        assert_eq!(entry["allowed"], entry["outcome"] != "refused", "{entry}");

        let row = format!(
            "{}{} {} {} {}",
            text(&entry["user"]),
            if entry["verified"] == true { "" } else { "?" },
            text(&entry["action"]),
            text(&entry["outcome"]),
            names.join(","),
        );
        row.trim_end().to_owned()
    };

    let entries = reader
        .run(&format!("audit -o json {filters}"))
        .exits(0)
        .json();
    entries.as_array().unwrap().iter().map(describe).collect()
}
