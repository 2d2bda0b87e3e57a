//! Running `muster`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Cluster, eventually, lab_file, output_of};

pub(crate) fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(given) = std::env::var_os("MUSTER_BINARY") {
            return given.into();
        }
        // `cargo test` does not build another package's binary. After `scripts/test` has, this does nothing.
        let mut cargo = Command::new(env!("CARGO"));
        // Build scripts watch the variables that describe this package, and would run again.
        for (name, _) in std::env::vars().filter(|(name, _)| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
        output_of(cargo.args([
            "build",
            "--workspace",
            "--all-targets",
            "--offline",
            "--quiet",
        ]));
        std::env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("muster")
    });
    &BINARY
}

/// One user's `muster`, with a home and state folder of its own.
pub(crate) struct Muster {
    pub(crate) home: TempDir,
    pub(crate) program: PathBuf,
    pub(crate) env: Vec<(String, String)>,
}

impl Muster {
    pub(crate) fn new() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            program: binary().into(),
            env: Vec::new(),
        }
    }

    pub(crate) fn on(cluster: &Cluster) -> Self {
        Self::new().with("KUBECONFIG", &cluster.kubeconfig)
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.home.path().join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn write(&self, name: &str, content: &str) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The flags that reach the lab's hosts.
    pub(crate) fn ssh_flags() -> String {
        format!(
            "--identity {} --known-hosts {}",
            lab_file("id"),
            lab_file("known_hosts")
        )
    }

    /// Runs `script` with bash, in this user's environment.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        let path = format!(
            "{}:{}",
            self.program.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        command
            .args(["-c", script])
            .current_dir(&self.home)
            .env_clear()
            .stdin(Stdio::null());
        command
            .env("PATH", path)
            .env("HOME", self.home.path())
            .env("MUSTER_STATE_DIR", self.path("state"));
        command.envs(self.env.iter().cloned());
        command
    }

    pub(crate) fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.shell(&format!("exec muster {arguments}")))
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.start(arguments).wait()
    }

    pub(crate) fn start_join(&self, arguments: &str) -> Process {
        self.start(&format!("join -o json {} {arguments}", Self::ssh_flags()))
    }

    pub(crate) fn join(&self, arguments: &str) -> Run {
        self.start_join(arguments).wait()
    }

    pub(crate) fn leave(&self, arguments: &str) -> Run {
        self.run(&format!(
            "leave --yes -o json {} {arguments}",
            Self::ssh_flags()
        ))
    }
}

/// A process that is killed if the test ends first.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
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

    pub(crate) fn stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub(crate) fn until_it_says(mut self, words: &str) -> Self {
        eventually(&format!("a process says {words:?}"), || {
            let exited = self.child.try_wait().unwrap().is_some();
            let said = self.stderr().contains(words);
            assert!(
                said || !exited,
                "it exited without saying {words:?}:\n{}",
                self.stderr()
            );
            said
        });
        self
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The most memory that it has had, in MB.
    pub(crate) fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            / 1000
    }

    pub(crate) fn send(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn signal(self, signal: Signal) -> Run {
        self.send(signal);
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Run {
        eventually("a process exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        Run {
            status: self.child.wait().unwrap().code(),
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
            eprintln!(
                "--- a process that was still running said:\n{}",
                self.stderr()
            );
        }
    }
}

pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.text());
        self
    }

    pub(crate) fn text(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }

    pub(crate) fn job(&self) -> String {
        self.json()["job"].as_str().unwrap().to_owned()
    }

    /// The codes of one target's checks that had this outcome.
    pub(crate) fn checks(&self, target: usize, outcome: &str) -> Vec<String> {
        let checks = self.json()["tasks"][target]["checks"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        checks
            .iter()
            .filter(|check| check["outcome"] == outcome)
            .map(|check| check["code"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The only target's failure, which must have this code.
    #[track_caller]
    pub(crate) fn fails_with(self, code: &str) -> String {
        let run = self.exits(1);
        let failure = &run.json()["tasks"][0]["failure"];
        assert_eq!(failure["code"], code, "{}", run.text());
        failure.to_string()
    }
}
