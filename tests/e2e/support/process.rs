//! Child processes, while they run and after they have exited.

use std::fs::File;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_has, eventually, sh, wait_for};

/// A running process, which is killed when dropped.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let child = command
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap())
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    /// Returns the standard output so far.
    pub(crate) fn stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    /// Returns the standard error so far.
    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until the standard error contains `text`, and fails if the process exits first.
    #[track_caller]
    pub(crate) fn wait_for_log(mut self, text: &str) -> Self {
        eventually(&format!("a process logs {text:?}"), || {
            let has_exited = self.has_exited();
            let log = self.stderr();
            let is_logged = log.contains(text);
            assert!(
                is_logged || !has_exited,
                "it exited without logging {text:?}:\n{log}"
            );
            is_logged
        });
        self
    }

    /// Waits until the standard error contains all of these texts, in any order.
    #[track_caller]
    pub(crate) fn wait_for_logs(mut self, texts: &[&str]) -> Self {
        for text in texts {
            self = self.wait_for_log(text);
        }
        self
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Returns the peak of the resident memory, in MB.
    pub(crate) fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let kilobytes: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
        kilobytes / 1000
    }

    /// Returns the `HOST:PORT` at which a Muster service serves its metrics.
    pub(crate) fn metrics_address(&self) -> String {
        let log = self.stderr();
        let (_, rest) = log.split_once("metrics at http://").unwrap();
        let (address, _) = rest.split_once('/').unwrap();
        address.to_owned()
    }

    /// Returns a Muster service's page of metrics.
    pub(crate) fn metrics(&self) -> String {
        let address = self.metrics_address();
        sh(&format!("curl -fsS --noproxy '*' http://{address}/metrics"))
    }

    /// Returns whether a Muster service's `/readyz` succeeds.
    pub(crate) fn is_ready(&self) -> bool {
        let address = self.metrics_address();
        sh(&format!("curl -sS --noproxy '*' http://{address}/readyz")) == "ok"
    }

    /// Waits until a Muster service's metrics contain `series`, and returns the page.
    #[track_caller]
    pub(crate) fn wait_for_metric(&self, series: &str) -> String {
        wait_for(&format!("the metrics have {series}"), || {
            let page = self.metrics();
            page.contains(series).then_some(page)
        })
    }

    /// Sends a signal, and does not wait.
    pub(crate) fn send(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns the IDs of the process's children.
    pub(crate) fn children(&self) -> Vec<Pid> {
        let ids = sh(&format!("pgrep -P {} || true", self.child.id()));
        let parse = |id: &str| Pid::from_raw(id.parse().unwrap());
        ids.lines().filter_map(parse).collect()
    }

    /// Sends a signal, and waits for the process to exit.
    pub(crate) fn signal(self, signal: Signal) -> Run {
        self.send(signal);
        self.wait()
    }

    /// Waits for the process to exit.
    pub(crate) fn wait(mut self) -> Run {
        let status = wait_for("a process exits", || self.child.try_wait().unwrap());
        Run {
            status: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the log of a process:\n{}", self.stderr());
        }
    }
}

/// The result of a process that has exited.
pub(crate) struct Run {
    /// The exit status, or `None` if a signal ended the process.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    /// Asserts the exit status.
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.text());
        self
    }

    /// Asserts that the standard output contains `part`.
    #[track_caller]
    pub(crate) fn stdout_has(&self, part: &str) {
        assert_has(&self.stdout, part);
    }

    /// Asserts that the standard error contains `part`.
    #[track_caller]
    pub(crate) fn stderr_has(&self, part: &str) {
        assert_has(&self.stderr, part);
    }

    /// Returns the standard output, followed by the standard error.
    pub(crate) fn text(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    /// Parses the standard output as JSON.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }

    /// Returns the id of the job in the JSON output.
    pub(crate) fn job(&self) -> String {
        self.json()["job"].as_str().unwrap().to_owned()
    }

    /// Returns the codes of one target's checks that had this outcome.
    pub(crate) fn checks(&self, target: usize, outcome: &str) -> Vec<String> {
        let status = self.json();
        let checks = status["tasks"][target]["checks"].as_array();
        checks
            .into_iter()
            .flatten()
            .filter(|check| check["outcome"] == outcome)
            .map(|check| check["code"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Asserts that the first target failed with this code, and returns the failure as JSON.
    #[track_caller]
    pub(crate) fn fails_with(self, code: &str) -> String {
        let run = self.exits(1);
        let failure = &run.json()["tasks"][0]["failure"];
        assert_eq!(failure["code"], code, "{}", run.text());
        failure.to_string()
    }
}
