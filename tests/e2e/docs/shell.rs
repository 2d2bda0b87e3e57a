//! The terminal in which the reader of a guide types its commands.

use std::process::Command;

use tempfile::TempDir;

use crate::support::{Host, Muster, output_of, wait_for};

/// Starts each script where the last one ended, as if one shell ran them all.
const KEEP_DIRECTORY: &str = r#"cd "$(cat ~/.directory 2>/dev/null || echo ~)"
trap 'pwd >~/.directory' EXIT"#;

/// What follows a script's output on the screen.
const END_MARK: &str = "end of script, with status ";

/// Where the reader types.
#[derive(Clone, Copy)]
pub(super) enum Shell<'a> {
    /// On this machine, as this user.
    Local(&'a Muster),
    /// On a host of the lab, as root.
    Remote(&'a Host),
}

impl Shell<'_> {
    /// Runs a script in a terminal until a command fails. Returns its status and the final screen.
    pub(super) fn run(self, script: &str) -> (i32, String) {
        let terminal = Terminal {
            shell: self,
            directory: tempfile::tempdir().unwrap(),
        };
        let bash = match self {
            Self::Local(_) => "bash".to_owned(),
            Self::Remote(host) => format!("lab on {} bash", host.name),
        };

        let script = terminal.write("script", &format!("{KEEP_DIRECTORY}\n{script}"));
        let session = terminal.write(
            "session",
            &format!(r#"{bash} -ec "$(cat {script})"; echo "{END_MARK}$?."; read -r"#),
        );
        output_of(&mut terminal.tmux(&format!("new-session -d -x 120 -y 200 bash {session}")));

        wait_for("a command of the guide ends", || {
            let screen = output_of(&mut terminal.tmux("capture-pane -p -J -S -"));
            let (output, rest) = screen.split_once(END_MARK)?;
            let (status, _) = rest.split_once('.')?;
            let lines = output.lines().map(|line| line.trim_end().to_owned() + "\n");
            Some((status.parse().unwrap(), lines.collect()))
        })
    }
}

/// A tmux server that runs one script. It is stopped when dropped.
struct Terminal<'a> {
    shell: Shell<'a>,
    directory: TempDir,
}

impl Terminal<'_> {
    /// Writes a temporary file, and returns its path.
    fn write(&self, name: &str, content: &str) -> String {
        let path = self.directory.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    fn tmux(&self, arguments: &str) -> Command {
        let socket = self.directory.path().join("socket");
        let script = format!(
            "LANG=C.UTF-8 tmux -f /dev/null -S {} {arguments}",
            socket.display()
        );
        match self.shell {
            Shell::Local(user) => user.shell(&script),
            Shell::Remote(_) => {
                // `lab` needs the test's own environment.
                let mut command = Command::new("bash");
                command.args(["-c", &script]);
                command
            }
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.tmux("kill-server").output();
    }
}
