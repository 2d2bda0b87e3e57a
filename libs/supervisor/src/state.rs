//! What an agent runs with, and the change that is being tried. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How many reverts are remembered. Each is needed only until its task has reported it.
const MAX_REVERTS: usize = 16;

/// The content of `state.json`.
///
/// The supervisor writes it only while no agent runs, so the two need no lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// A random ID, which tells this agent from others with the same hostname.
    pub id: String,
    /// The SHA-256 of the installed binary, which is the supervisor itself.
    pub installed: String,
    /// The setup that has been confirmed.
    pub current: Setup,
    /// The change that has not been confirmed yet.
    pub trial: Option<Trial>,
    reverts: Vec<Revert>,
    /// The fields of a newer agent, which are kept as they are.
    #[serde(flatten)]
    newer: Map<String, Value>,
}

/// What an agent runs with in place of what was installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    /// The SHA-256 of the binary.
    pub binary: Option<String>,
    /// When the last binary that the agent has accepted was signed.
    pub signed: Option<Timestamp>,
    /// The name of the secret with the credentials.
    pub credentials: Option<String>,
    /// The names of the secrets with SSH keys, newest first.
    pub ssh_keys: Vec<String>,
    #[serde(flatten)]
    newer: Map<String, Value>,
}

/// A setup that is reverted unless the agent confirms it in time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    /// Identifies the trial. A setup that is tried again on a user's request gets a new ID.
    pub id: String,
    /// The task that has asked for the change.
    pub task: String,
    /// What is tried.
    pub setup: Setup,
    timeout_seconds: u64,
}

/// Why a trial has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revert {
    /// The trial's ID.
    pub id: String,
    /// What happened to the agent, as a sentence that starts with "it".
    pub cause: String,
    /// The last lines of the agent's log.
    pub log: Vec<String>,
}

impl Trial {
    /// Describes a trial that must be confirmed within `timeout` of its start.
    pub fn new(id: String, task: String, setup: Setup, timeout: Duration) -> Self {
        Self {
            id,
            task,
            setup,
            timeout_seconds: timeout.as_secs(),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds)
    }
}

impl State {
    /// Makes the trial's setup the current one.
    pub fn confirm(&mut self) {
        if let Some(trial) = self.trial.take() {
            self.current = trial.setup;
        }
    }

    /// Returns why the trial with this ID has failed, if it has.
    pub fn revert_of(&self, id: &str) -> Option<&Revert> {
        self.reverts.iter().find(|revert| revert.id == id)
    }

    /// Returns the trial's setup, or else the current one.
    pub(crate) fn next_setup(&self) -> &Setup {
        match &self.trial {
            Some(trial) => &trial.setup,
            None => &self.current,
        }
    }

    /// Ends the trial without a change, and records why.
    pub(crate) fn revert(&mut self, cause: String, log: Vec<String>) {
        if let Some(Trial { id, .. }) = self.trial.take() {
            self.reverts.insert(0, Revert { id, cause, log });
            self.reverts.truncate(MAX_REVERTS);
        }
    }

    /// Prepares the state for a supervisor that has just started, and whose binary is `installed`.
    pub(crate) fn recover(&mut self, installed: String) {
        let cause = "it was interrupted by a restart of its machine or its service";
        self.revert(cause.to_owned(), Vec::new());

        // Whoever has installed another binary wants that one to run.
        if self.installed != installed {
            self.installed = installed;
            self.current.binary = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A state as the first supervisor writes it. This text never changes.
    const FROZEN: &str = r#"{
        "id": "5c1e07", "installed": "aa",
        "current": {"binary": "bb", "signed": "2027-01-01T00:00:00Z", "credentials": "c1", "sshKeys": ["k1"]},
        "trial": {
            "id": "j1.0-1-0", "task": "j1.0", "timeoutSeconds": 315,
            "setup": {"binary": "cc", "signed": null, "credentials": "c2", "sshKeys": []}
        },
        "reverts": [{"id": "j0.0-1-0", "cause": "it crashed", "log": ["panicked"]}]
    }"#;

    fn frozen() -> State {
        serde_json::from_str(FROZEN).unwrap()
    }

    #[test]
    fn the_format_is_frozen_and_keeps_the_fields_of_a_newer_agent() {
        let mut sample: Value = serde_json::from_str(FROZEN).unwrap();
        assert_eq!(json!(frozen()), sample);
        assert_eq!(frozen().next_setup().binary.as_deref(), Some("cc"));
        assert!(frozen().newer.is_empty() && frozen().current.newer.is_empty());

        sample["future"] = json!([1]);
        sample["current"]["future"] = json!({"a": 2});
        let state: State = serde_json::from_value(sample.clone()).unwrap();
        assert_eq!(json!(state), sample);
    }

    #[test]
    fn a_restart_reverts_a_trial_and_keeps_what_was_confirmed() {
        let mut interrupted = frozen();
        interrupted.recover("aa".to_owned());
        assert_eq!(*interrupted.next_setup(), frozen().current);
        assert!(interrupted.revert_of("j1.0-1-0").is_some());

        let mut confirmed = frozen();
        confirmed.confirm();
        confirmed.recover("aa".to_owned());
        assert_eq!(confirmed.next_setup().binary.as_deref(), Some("cc"));
        assert_eq!(confirmed.revert_of("j1.0-1-0"), None);
    }

    #[test]
    fn a_newly_installed_binary_replaces_an_upgrade_and_keeps_the_credentials() {
        let mut state = frozen();
        state.recover("dd".to_owned());

        assert_eq!(state.current.binary, None);
        assert_eq!(state.current.credentials.as_deref(), Some("c1"));
    }
}
