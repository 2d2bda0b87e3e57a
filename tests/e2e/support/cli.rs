//! Running `muster` as a user would.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Cluster, Process, Run, lab_file, output_of};

/// Returns the `muster` under test: `MUSTER_BINARY`, or else the one that this workspace builds.
pub(crate) fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os("MUSTER_BINARY") {
        Some(given) => given.into(),
        None => build_binary(),
    });
    &BINARY
}

/// Builds `muster`, since `cargo test` does not build another package's binary.
fn build_binary() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--workspace",
        "--all-targets",
        "--offline",
        "--quiet",
    ]);
    // Build scripts watch the variables that describe this package, and would run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    output_of(&mut cargo);

    // This program is target/PROFILE/deps/e2e-HASH.
    let test_program = std::env::current_exe().unwrap();
    test_program.ancestors().nth(2).unwrap().join("muster")
}

/// One user's `muster`, with its own home directory, state directory and environment.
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

    /// Creates a user whose kubeconfig is that of `cluster`.
    pub(crate) fn on(cluster: &Cluster) -> Self {
        Self::new().with("KUBECONFIG", &cluster.kubeconfig)
    }

    /// Makes this user run another binary named `muster`.
    pub(crate) fn running(mut self, program: &Path) -> Self {
        self.program = program.into();
        self
    }

    /// Adds a variable to the environment.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Moves the clock of this user's commands ahead by some seconds.
    pub(crate) fn with_clock_ahead(self, seconds: i64) -> Self {
        let library = self.build_clock_library();
        let skew = self.write("skew", &seconds.to_string());
        self.with("LD_PRELOAD", &library).with("SKEW_FILE", &skew)
    }

    /// Compiles `clock.c`, and returns the path of the library.
    pub(crate) fn build_clock_library(&self) -> String {
        let library = self.path("clock.so");
        let source = super::repository().join("tests/e2e/support/clock.c");
        output_of(
            Command::new("cc")
                .args(["-shared", "-fPIC", "-o", &library])
                .arg(source),
        );
        library
    }

    /// Returns the path of a file in the home directory.
    pub(crate) fn path(&self, name: &str) -> String {
        self.home.path().join(name).to_str().unwrap().to_owned()
    }

    /// Reads a file in the home directory.
    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect(name)
    }

    /// Writes a file in the home directory, and returns its path.
    pub(crate) fn write(&self, name: &str, content: &str) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Returns the flags with which `muster` can log in to the lab's hosts.
    pub(crate) fn ssh_flags() -> String {
        format!(
            "--identity {} --known-hosts {}",
            lab_file("id"),
            lab_file("known_hosts")
        )
    }

    /// Prepares a bash script to run in this user's home directory and environment.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            self.program.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );

        let mut command = Command::new("bash");
        command
            .args(["-c", script])
            .current_dir(&self.home)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home.path())
            .env("MUSTER_STATE_DIR", self.path("state"))
            .envs(self.env.iter().cloned());
        command
    }

    /// Runs a bash script, and returns whether it exited with status 0.
    pub(crate) fn succeeds(&self, script: &str) -> bool {
        self.shell(script).output().unwrap().status.success()
    }

    /// Starts `muster`. Bash splits and expands the arguments.
    pub(crate) fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.shell(&format!("exec muster {arguments}")))
    }

    /// Runs `muster` until it exits.
    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.start(arguments).wait()
    }

    /// Starts `muster join` for hosts of the lab, with JSON output.
    pub(crate) fn start_join(&self, arguments: &str) -> Process {
        self.start(&format!("join -o json {} {arguments}", Self::ssh_flags()))
    }

    /// Runs `muster join` for hosts of the lab, with JSON output.
    pub(crate) fn join(&self, arguments: &str) -> Run {
        self.start_join(arguments).wait()
    }

    /// Runs `muster leave` for hosts of the lab, with JSON output.
    pub(crate) fn leave(&self, arguments: &str) -> Run {
        self.run(&format!(
            "leave --yes -o json {} {arguments}",
            Self::ssh_flags()
        ))
    }
}
