//! What a person sees, in a real terminal.

use crate::support::{Cluster, Host, Muster, assert_has, eventually, lab_file, output_of};

/// A tmux server of the test's own.
pub(crate) struct Terminal<'a>(&'a Muster);

impl<'a> Terminal<'a> {
    pub(crate) fn run(muster: &'a Muster, arguments: &str) -> Self {
        Self::as_wide_as(80, muster, arguments)
    }

    pub(crate) fn as_wide_as(columns: usize, muster: &'a Muster, arguments: &str) -> Self {
        muster.write(
            "command",
            &format!("muster {arguments}; echo \"exit status $?\"; sleep 600"),
        );
        let terminal = Self(muster);
        terminal.tmux(&format!("new-session -d -x {columns} -y 40 bash command"));
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        output_of(
            &mut self
                .0
                .shell(&format!("LANG=C.UTF-8 tmux -S tmux.sock {arguments}")),
        )
    }

    pub(crate) fn type_line(&self, text: &str) {
        self.tmux(&format!("send-keys '{text}' Enter"));
    }

    pub(crate) fn rows(&self) -> String {
        self.tmux("capture-pane -p")
    }

    /// The first screen that shows `text`.
    #[track_caller]
    pub(crate) fn until(&self, text: &str) -> String {
        let mut screen = String::new();
        eventually(&format!("the screen shows {text:?}"), || {
            screen = self.tmux("capture-pane -p -J");
            assert!(
                screen.contains(text) || !screen.contains("exit status"),
                "expected {text:?} on:\n{screen}"
            );
            screen.contains(text)
        });
        screen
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
    let (cluster, quick, slow) = (
        Cluster::main(),
        Host::new("live-quick"),
        Host::new("live-slow"),
    );
    [&quick, &slow]
        .iter()
        .for_each(|host| drop(host.sh("echo root:typed-secret | chpasswd")));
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
    assert!(
        !summary.contains('✓') && !summary.contains("typed-secret"),
        "{summary}"
    );
}
