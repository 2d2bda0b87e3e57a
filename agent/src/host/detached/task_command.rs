//! Runs a task's command at most once, and keeps its result on the host for later attempts.
//!
//! It never touches the host's marker, so it does not change what a join may clear.

use muster_messages::failure::Failure;

use super::Limits;
use crate::host::boot::BootId;
use crate::host::remote::Remote;
use crate::host::script::{Reply, Script};

/// How many results a host keeps. A task holds its node's lease, so few can follow its own.
const RESULTS_KEPT: usize = 50;

/// A command that must not run twice for one task.
pub(crate) struct TaskCommand<'a> {
    /// Names the result's directory. It must be the same in every attempt, so it starts with the
    /// claim's run id.
    pub(crate) id: String,
    /// The marker that was there when the host was read. If it has changed, so has the host.
    pub(crate) marker: &'a str,
    /// A shell script. It is kept in memory-backed storage, and only while it runs.
    pub(crate) commands: &'a str,
    pub(crate) limits: Limits,
}

/// How a [`TaskCommand`] ended, in this attempt or in an earlier one.
#[derive(Debug, PartialEq)]
pub(crate) enum TaskResult {
    /// It ran to its end.
    Exited {
        status: u32,
        /// Its last lines.
        output: Vec<String>,
        /// The boot of the host in which it ran.
        boot: BootId,
    },
    /// It has not started, because another task got to the host first.
    Preempted,
    /// It started but left no exit status, as after a power cut. It will not start again.
    Unknown,
}

impl TaskCommand<'_> {
    fn start_script(&self) -> Script {
        self.limits
            .script("start the command", include_str!("task_start.sh"))
            .with("id", &self.id)
            .with("marker", self.marker)
            .with("commands", self.commands)
            .with("kept", &RESULTS_KEPT.to_string())
    }

    fn result_script(&self) -> Script {
        self.limits
            .script("wait for the command", include_str!("task_result.sh"))
            .with("id", &self.id)
    }
}

impl TaskResult {
    /// Reads the result, or returns `None` while the command is running.
    fn read(reply: &Reply) -> Option<Self> {
        if reply.has("busy") {
            return None;
        }
        Some(match reply.text("status").parse() {
            Ok(status) => Self::Exited {
                status,
                output: reply.list("output"),
                boot: BootId::read(reply),
            },
            Err(_) => Self::Unknown,
        })
    }
}

impl Remote {
    /// Starts the command unless some attempt has started it, and waits for its result.
    pub(crate) async fn run_once(
        &mut self,
        command: &TaskCommand<'_>,
    ) -> Result<TaskResult, Failure> {
        if !self.run(&command.start_script()).await?.has("started") {
            return Ok(TaskResult::Preempted);
        }

        let script = command.result_script();
        loop {
            if let Some(result) = TaskResult::read(&self.run(&script).await?) {
                return Ok(result);
            }
        }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::fs;
    use std::process::Command;
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;

    const JOIN_MARKER: &str = "cluster=c attempt=a method=kubeadm";

    /// A directory in place of a host's `/var/lib/muster`, on which the real scripts run.
    struct State(TempDir);

    impl State {
        fn after_join() -> Self {
            let state = Self(TempDir::new().unwrap());
            fs::write(state.path("marker"), JOIN_MARKER).unwrap();
            fs::write(state.path("ready"), "").unwrap();
            fs::write(state.path("status"), "0").unwrap();
            state
        }

        fn path(&self, name: &str) -> String {
            self.0.path().join(name).to_str().unwrap().to_owned()
        }

        fn run(&self, script: Script) -> Reply {
            let script = script
                .with("state", &self.path(""))
                .with("scratch", &self.path("scratch"));
            let output = Command::new("sh").arg("-c").arg(script.text()).output();
            let output = output.unwrap();
            assert!(output.status.success(), "{output:?}");
            Reply(String::from_utf8(output.stdout).unwrap())
        }

        fn start(&self, command: &TaskCommand<'_>) -> bool {
            self.run(command.start_script()).has("started")
        }

        fn run_once(&self, command: &TaskCommand<'_>) -> (u32, Vec<String>) {
            assert!(self.start(command));
            match TaskResult::read(&self.run(command.result_script())) {
                Some(TaskResult::Exited { status, output, .. }) => (status, output),
                other => panic!("{other:?}"),
            }
        }
    }

    fn command<'a>(id: &str, commands: &'a str) -> TaskCommand<'a> {
        TaskCommand {
            id: id.to_owned(),
            marker: JOIN_MARKER,
            commands,
            limits: Limits::default(),
        }
    }

    #[test]
    fn a_later_attempt_reads_the_result_even_after_another_task() {
        let state = State::after_join();
        let expected = (3, vec!["first".to_owned()]);

        assert_eq!(
            state.run_once(&command("a", "echo first; exit 3")),
            expected
        );
        assert_eq!(state.run_once(&command("b", "true")).0, 0);
        assert_eq!(state.run_once(&command("a", "echo again")), expected);
    }

    #[test]
    fn the_joins_marker_and_result_are_left_alone() {
        let state = State::after_join();
        state.run_once(&command("a", "exit 1"));

        assert_eq!(
            fs::read_to_string(state.path("marker")).unwrap(),
            JOIN_MARKER
        );
        assert_eq!(fs::read_to_string(state.path("status")).unwrap(), "0");
        assert!(fs::exists(state.path("ready")).unwrap());
    }

    #[test]
    fn a_command_that_left_no_status_is_unknown_and_does_not_start_again() {
        let state = State::after_join();
        state.run_once(&command("a", "true"));
        fs::remove_file(state.path("tasks/a/status")).unwrap();

        let again = command("a", "true");
        assert!(state.start(&again));
        let result = TaskResult::read(&state.run(again.result_script()));
        assert_eq!(result, Some(TaskResult::Unknown));
    }

    #[test]
    fn nothing_starts_while_another_command_runs_or_after_the_marker_has_changed() {
        let state = State::after_join();
        let release = state.path("release");
        let wait = format!("until [ -e {release} ]; do sleep 0.1; done");
        let running = command("a", &wait);
        assert!(state.start(&running));

        assert!(!state.start(&command("b", "true")));
        fs::write(release, "").unwrap();
        state.run_once(&running);

        fs::write(state.path("marker"), "left").unwrap();
        assert!(!state.start(&command("b", "true")));
    }

    #[test]
    fn the_limits_stop_a_command_and_shorten_its_output() {
        let mut endless = command("a", "seq 9; exec sleep 600");
        endless.limits = Limits {
            time: Duration::from_secs(2),
            output_lines: 2,
        };

        let (status, output) = State::after_join().run_once(&endless);
        assert_eq!(status, 124);
        assert_eq!(output, ["8", "9"]);
    }

    #[test]
    fn only_the_newest_results_are_kept() {
        let state = State::after_join();
        for number in 0..RESULTS_KEPT + 5 {
            fs::create_dir_all(state.path(&format!("tasks/old-{number}"))).unwrap();
        }
        state.run_once(&command("new", "true"));

        let kept = fs::read_dir(state.path("tasks")).unwrap().count();
        assert_eq!(kept, RESULTS_KEPT);
    }
}
