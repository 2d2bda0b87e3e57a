//! What a person sees, in a real terminal.

use crate::support::{Cluster, Host, Muster, assert_has, lab_file, output_of, wait_for};

/// A terminal in which `muster` runs. It is a tmux server of the test's own.
pub(crate) struct Terminal<'a>(&'a Muster);

impl<'a> Terminal<'a> {
    /// Runs `muster` in a terminal of 80 columns. After it, the screen shows `exit status N`.
    pub(crate) fn run(muster: &'a Muster, arguments: &str) -> Self {
        Self::with_width(80, muster, arguments)
    }

    pub(crate) fn with_width(columns: usize, muster: &'a Muster, arguments: &str) -> Self {
        muster.write(
            "command",
            &format!("muster {arguments}; echo \"exit status $?\"; sleep 600"),
        );
        let terminal = Self(muster);
        terminal.tmux(&format!("new-session -d -x {columns} -y 40 bash command"));
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        let script = format!("LANG=C.UTF-8 tmux -S tmux.sock {arguments}");
        output_of(&mut self.0.shell(&script))
    }

    pub(crate) fn type_line(&self, text: &str) {
        self.tmux(&format!("send-keys '{text}' Enter"));
    }

    /// Presses keys, which are named as for `tmux send-keys`.
    pub(crate) fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}"));
    }

    pub(crate) fn resize(&self, columns: usize, rows: usize) {
        self.tmux(&format!("resize-window -x {columns} -y {rows}"));
    }

    /// Returns the process ID of the shell that runs `muster`.
    pub(crate) fn shell_pid(&self) -> String {
        self.tmux("display-message -p '#{pane_pid}'")
    }

    /// Returns the screen, with wrapped lines left as separate rows.
    pub(crate) fn rows(&self) -> String {
        self.tmux("capture-pane -p")
    }

    /// Waits until the screen shows `text`, and returns that screen.
    #[track_caller]
    pub(crate) fn until(&self, text: &str) -> String {
        wait_for(&format!("the screen shows {text:?}"), || {
            let screen = self.tmux("capture-pane -p -J");
            if screen.contains(text) {
                return Some(screen);
            }
            assert!(
                !screen.contains("exit status"),
                "expected {text:?} on:\n{screen}"
            );
            None
        })
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.0.shell("tmux -S tmux.sock kill-server").output();
    }
}

#[test]
fn a_prompt_then_a_live_line_for_each_host_then_a_summary() {
    needs_lab!();
    let cluster = Cluster::main();
    let quick = Host::new("live-quick");
    let slow = Host::new("live-slow");

    for host in [&quick, &slow] {
        host.sh("echo root:typed-secret | chpasswd");
    }
    slow.hold_join();
    let muster = Muster::on(&cluster);
    let terminal = Terminal::run(
        &muster,
        &format!(
            "join --ask-password --known-hosts {} {} {}",
            lab_file("known_hosts"),
            quick.arg(),
            slow.arg()
        ),
    );
    terminal.until("Password for SSH and sudo:");
    terminal.type_line("typed-secret");

    terminal.until("running kubeadm join");
    terminal.until("live-slow   join");
    let live = terminal.until("✓ live-quick");
    assert_has(&live, "live-slow   join");
    assert_eq!(
        live.matches("live-slow").count(),
        1,
        "lines are redrawn, not added:\n{live}"
    );

    slow.release_join();
    let summary = terminal.until("exit status 0");
    assert_has(&summary, "2 succeeded");
    assert!(!summary.contains('✓'), "{summary}");
    assert!(!summary.contains("typed-secret"), "{summary}");
}
