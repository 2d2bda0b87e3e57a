//! Runs the real scripts in a directory, and kills them before each command that changes a file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::*;
use crate::host::Reply;

/// Stands in for each program that changes something. It ends the whole process group at the
/// `CUT_AT`th call, as a power cut would. Only the file tools go on to the real program.
const WRAPPER: &str = r#"#!/bin/sh
read -r calls <"$ROOT/calls"
echo $((calls + 1)) >"$ROOT/calls"
[ "$calls" != "$CUT_AT" ] || kill -KILL "-$GROUP" 0
case ${0##*/} in
  systemctl) echo "$*" >>"$ROOT/systemctl.log" ;;
  journalctl) echo 'panic: new' ;;
  sync) ;;
  *) PATH=${PATH#*:} exec "${0##*/}" "$@" ;;
esac
"#;

/// Overwrites one file in place and one through a link, and adds another.
const APPLY: &str = r#"cd "$ROOT/node"
echo half >program
sync
echo new >program
echo new >link
echo new >added
[ -z "$fails" ]"#;

const OLD: [Option<&str>; 3] = [Some("old\n"), Some("old\n"), None];
const NEW: [Option<&str>; 3] = [Some("new\n"); 3];
const UNIT_LINK: &str = "units/multi-user.target.wants/muster-rollback.service";

/// A directory in place of a host, in which the upgrade's task command has just started.
struct Host {
    root: TempDir,
    rollback: Rollback,
}

impl Host {
    fn new() -> Self {
        let host = Self {
            root: TempDir::new().unwrap(),
            rollback: Rollback {
                id: "run".into(),
                service: "node",
                marker: String::new(),
                timer: Duration::ZERO,
                discard: None,
            },
        };

        for directory in ["bin", "node", "state/tasks/run", "state/upgrade/staged"] {
            fs::create_dir_all(host.path(directory)).unwrap();
        }
        host.write("bin/wrapper", WRAPPER);
        fs::set_permissions(host.path("bin/wrapper"), PermissionsExt::from_mode(0o755)).unwrap();
        for program in ["cp", "journalctl", "ln", "mv", "rm", "sync", "systemctl"] {
            symlink("wrapper", host.path("bin").join(program)).unwrap();
        }

        host.write("node/program", "old\n");
        host.write("node/settings", "old\n");
        symlink("settings", host.path("node/link")).unwrap();
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
        host.write("state/tasks/run/boot", &boot);
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    fn run(&self, script: &str, cut_at: Option<usize>) -> Output {
        let root = self.root.path().display();
        let script = script
            .replace("/var/lib/muster", &format!("{root}/state"))
            .replace("/etc/systemd/system", &format!("{root}/units"));

        self.write("calls", "0\n");
        Command::new("sh")
            .args(["-c", &format!("export GROUP=$$\n{script}")])
            .env("PATH", format!("{root}/bin:/usr/bin:/bin"))
            .env("ROOT", self.root.path())
            .env("CUT_AT", cut_at.map(|n| n.to_string()).unwrap_or_default())
            .process_group(0)
            .output()
            .unwrap()
    }

    fn change(&self) -> Change {
        let files = ["node/program", "node/link", "node/added"];
        Change {
            files: files.map(|it| self.path(it).display().to_string()).into(),
            stop_to_save: true,
            apply: Script::new("apply", APPLY),
            restore: None,
        }
    }

    /// Runs the upgrade, and returns whether it was cut.
    fn upgrade(&self, change: &Change, cut_at: Option<usize>) -> bool {
        let script = self.rollback.upgrade_script("v1", change);
        let status = self.run(&script.text(), cut_at).status.code();
        if let Some(status) = status {
            self.write("state/tasks/run/status", &status.to_string());
        }
        status.is_none()
    }

    /// Runs the rollback's unit if it is installed, and returns its exit status unless it was cut.
    fn run_unit(&self, cut_at: Option<usize>) -> Option<i32> {
        if !self.path(UNIT_LINK).exists() {
            return Some(0);
        }
        let output = self.run("sh /var/lib/muster/upgrade/rollback.sh", cut_at);
        output.status.code()
    }

    fn boot(&self, cut_at: Option<usize>) -> Option<i32> {
        self.write("state/tasks/run/boot", "an earlier boot");
        self.run_unit(cut_at)
    }

    fn ask(&self, script: &Script) -> Record {
        let output = self.run(&script.text(), None);
        Record::read(&Reply(String::from_utf8(output.stdout).unwrap())).unwrap()
    }

    fn record(&self) -> Record {
        self.ask(&self.rollback.reporting_script("read", ""))
    }

    #[track_caller]
    fn assert_has(&self, expected: [Option<&str>; 3]) {
        let read = |name| fs::read_to_string(self.path("node").join(name)).ok();
        let found = ["program", "settings", "added"].map(read);
        assert_eq!(found.each_ref().map(Option::as_deref), expected);
        assert!(self.path("node/link").is_symlink());
    }

    #[track_caller]
    fn assert_is_clean(&self) {
        for name in ["state/upgrade", UNIT_LINK, "units/muster-rollback.service"] {
            assert!(self.path(name).symlink_metadata().is_err(), "{name}");
        }
    }

    fn systemctl_calls(&self, call: &str) -> usize {
        let log = fs::read_to_string(self.path("systemctl.log")).unwrap();
        log.lines().filter(|line| *line == call).count()
    }
}

fn upgraded() -> Host {
    let host = Host::new();
    host.upgrade(&host.change(), None);
    assert!(host.record().is_installed());
    host.assert_has(NEW);
    host
}

/// Runs a test with a cut at each step in turn, until it says that there was no such step.
fn at_each_step(at_least: usize, mut is_cut: impl FnMut(usize) -> bool) {
    let steps = (0..).take_while(|step| is_cut(*step)).count();
    assert!(steps >= at_least, "only {steps} steps were cut");
}

#[test]
fn after_a_power_cut_at_any_step_of_the_upgrade_the_boot_restores_the_old_version() {
    at_each_step(15, |step| {
        let host = Host::new();
        let is_cut = host.upgrade(&host.change(), Some(step));

        assert_eq!(host.boot(None), Some(0));
        host.assert_has(OLD);
        if host.record().phase == Phase::Unarmed {
            // Only the agent can delete its downloads, since the host may have no unit yet.
            host.ask(&host.rollback.recover_script());
        } else {
            assert_eq!(host.record().reason, Some(Reason::Reboot));
            assert_eq!(host.systemctl_calls("start --no-block node"), 1);
        }
        host.assert_is_clean();
        is_cut
    });
}

#[test]
fn after_a_power_cut_at_any_step_of_the_rollback_the_boot_finishes_it() {
    at_each_step(20, |step| {
        let host = upgraded();
        let is_cut = host.run_unit(Some(step)).is_none();

        assert_eq!(host.boot(None), Some(0));
        assert_eq!(host.record().phase, Phase::Restored);
        host.assert_has(OLD);
        host.assert_is_clean();
        is_cut
    });
}

#[test]
fn after_a_power_cut_at_any_step_of_the_confirmation_the_files_match_the_record() {
    at_each_step(5, |step| {
        let host = upgraded();
        let output = host.run(&host.rollback.confirm_script().text(), Some(step));

        assert_eq!(host.boot(None), Some(0));
        let is_confirmed = host.record().phase == Phase::Confirmed;
        assert_eq!(is_confirmed, step > 0);
        host.assert_has(if is_confirmed { NEW } else { OLD });
        host.assert_is_clean();
        !output.status.success()
    });
}

#[test]
fn a_confirmation_and_a_rollback_exclude_each_other() {
    let late = upgraded();
    late.run_unit(None);
    let record = late.ask(&late.rollback.confirm_script());
    assert_eq!(record.phase, Phase::Restored);
    assert_eq!(record.reason, Some(Reason::Timeout));
    assert_eq!(record.journal, ["panic: new"]);
    late.assert_has(OLD);

    let in_time = upgraded();
    in_time.ask(&in_time.rollback.confirm_script());
    let record = in_time.ask(&in_time.rollback.recover_script());
    assert_eq!(record.phase, Phase::Confirmed);
    in_time.assert_has(NEW);
}

#[test]
fn an_upgrade_is_not_confirmed_after_a_boot() {
    let host = upgraded();
    host.write("state/tasks/run/boot", "an earlier boot");

    assert!(!host.ask(&host.rollback.confirm_script()).is_installed());
}

#[test]
fn a_failed_installation_does_not_wait_for_the_timer() {
    let host = Host::new();
    let mut change = host.change();
    change.apply = change.apply.with("fails", "yes");
    host.upgrade(&change, None);

    assert_eq!(host.record().reason, Some(Reason::Failed));
    host.run_unit(None);
    host.assert_has(OLD);
}

#[test]
fn a_restore_that_fails_starts_the_service_and_is_tried_again_without_stopping_it() {
    let host = Host::new();
    let mut change = host.change();
    change.stop_to_save = false;
    change.restore = Some(Script::new("restore", r#"[ -e "$ROOT/unlocked" ]"#));
    host.upgrade(&change, None);

    assert_eq!([host.run_unit(None), host.run_unit(None)], [Some(1); 2]);
    assert_eq!(host.record().phase, Phase::Restoring);
    assert_eq!(host.systemctl_calls("stop node"), 1);
    assert_eq!(host.systemctl_calls("start --no-block node"), 1);
    host.assert_has(OLD);

    host.write("unlocked", "");
    assert_eq!(host.run_unit(None), Some(0));
    host.assert_is_clean();
}

#[test]
fn nothing_is_restored_on_a_host_that_has_since_been_reset() {
    let host = upgraded();
    host.write("state/marker", "left");

    host.run_unit(None);
    host.assert_has(NEW);
    host.assert_is_clean();
}

#[test]
fn no_upgrade_starts_while_another_is_armed() {
    let host = Host::new();
    fs::create_dir(host.path("state/tasks/other")).unwrap();
    host.write("state/tasks/other/armed", "");
    host.upgrade(&host.change(), None);

    assert_eq!(
        host.ask(&host.rollback.recover_script()).phase,
        Phase::Unarmed
    );
    host.assert_has(OLD);
    assert!(host.path("state/upgrade/staged").exists());
}

#[test]
fn a_file_that_cannot_be_restored_does_not_keep_the_service_stopped() {
    let host = upgraded();
    let obstacle = host.path("node/added");
    fs::remove_file(&obstacle).unwrap();
    fs::create_dir(&obstacle).unwrap();

    for _ in 0..2 {
        assert_eq!(host.boot(None), Some(1));
        assert_eq!(host.systemctl_calls("start --no-block node"), 1);
        host.assert_has(OLD);
    }

    fs::remove_dir(&obstacle).unwrap();
    assert_eq!(host.run_unit(None), Some(0));
    assert_eq!(host.record().phase, Phase::Restored);
}
