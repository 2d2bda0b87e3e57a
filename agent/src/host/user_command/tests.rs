//! Runs the real scripts in a local shell, with a directory in place of `/run` and `/var/lib`.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::*;

struct Host(TempDir);

/// One run of the scripts.
struct Shell {
    child: Child,
    decoder: Decoder,
    updates: VecDeque<Update>,
    output: [Vec<u8>; 2],
}

impl Host {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn spawn(&self, script: Script) -> Child {
        let text = script.with("state", &self.path("state")).text();
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(text).stdin(Stdio::null());
        shell.stdout(Stdio::piped()).spawn().unwrap()
    }

    fn follow(&self, command: &UserCommand, may_start: bool) -> Shell {
        Shell {
            child: self.spawn(command.follow_script(&self.path(""), may_start)),
            decoder: Decoder::default(),
            updates: VecDeque::new(),
            output: Default::default(),
        }
    }

    fn remove(&self, command: &UserCommand) {
        let mut shell = self.spawn(command.remove_script(&self.path("")));
        assert!(shell.wait().unwrap().success());
    }
}

impl Shell {
    /// Returns the next update that is not output.
    fn next(&mut self) -> Update {
        loop {
            match self.updates.pop_front() {
                Some(Update::Output(stream, bytes)) => self.output[stream as usize].extend(bytes),
                Some(update) => return update,
                None => {
                    // A small buffer splits lines, as a network does.
                    let mut buffer = [0; 61];
                    let stdout = self.child.stdout.as_mut().unwrap();
                    let length = stdout.read(&mut buffer).unwrap();
                    assert!(length > 0, "the scripts ended early");
                    self.updates.extend(self.decoder.feed(&buffer[..length]));
                }
            }
        }
    }

    /// Returns the next update that says more than that the command is running.
    fn next_news(&mut self) -> Update {
        loop {
            match self.next() {
                Update::Running => {}
                update => return update,
            }
        }
    }

    /// Returns the last update, with the standard output and the standard error.
    fn result(mut self) -> (Update, String, String) {
        let last = self.next_news();
        let [stdout, stderr] =
            take(&mut self.output).map(|bytes| String::from_utf8(bytes).unwrap());
        (last, stdout, stderr)
    }

    /// Returns the first line of the standard output, while the command goes on.
    fn first_line(&mut self) -> String {
        while self.output[0].is_empty() {
            assert_eq!(self.next(), Update::Running);
        }
        String::from_utf8_lossy(&self.output[0]).trim().to_owned()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn command(id: &str, words: &[&str]) -> UserCommand {
    let mut command = ExecCommand::default();
    command.words = words.iter().map(ToString::to_string).collect();
    UserCommand {
        id: id.to_owned(),
        command,
        time_limit: None,
        deadline: Instant::now() + Duration::from_secs(60),
        max_output: 2000,
        takes_lock: true,
    }
}

fn sh(id: &str, line: &str) -> UserCommand {
    command(id, &["sh", "-c", line])
}

fn exited(status: u32) -> Update {
    Update::Exited(Exit {
        status,
        is_timed_out: false,
    })
}

fn is_alive(process: &str) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/stat"));
    status.is_ok_and(|status| !status.contains(") Z "))
}

#[track_caller]
fn assert_ends(process: &str) {
    for _ in 0..1000 {
        if !is_alive(process) {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("the process {process} is still running");
}

#[test]
fn arguments_arrive_exactly_as_given() {
    let arguments = [
        "a b",
        "",
        "it's \"x\"",
        "1\n  # 2\n",
        "-n",
        "$(id)",
        "*",
        "\\",
        "é",
    ];
    let words = [&["printf", "<%s>"], arguments.as_slice()].concat();

    let (last, stdout, _) = Host::new().follow(&command("a", &words), true).result();
    assert_eq!(last, exited(0));
    assert_eq!(stdout, arguments.map(|word| format!("<{word}>")).concat());
}

#[test]
fn a_script_runs_in_its_interpreter_or_else_in_sh() {
    for (script, expected) in [
        ("echo \"$1\"", "a b\n"),
        ("#! /bin/sh -e\necho first\nfalse\necho second\n", "first\n"),
        ("#!/usr/bin/env sh\necho $#", "1\n"),
        ("#!/bin/sed 1d\n  text\n", "  text\n"),
    ] {
        let host = Host::new();
        let mut command = command("a", &["a b"]);
        command.command.script = Some(script.to_owned());

        assert_eq!(host.follow(&command, true).result().1, expected);
        assert!(!fs::exists(host.path("muster-exec.a.script")).unwrap());
    }
}

#[test]
fn a_later_attempt_reads_the_result_and_starts_nothing_once_it_is_gone() {
    let host = Host::new();
    let runs = host.path("runs");
    let command = sh(
        "a",
        &format!("echo x >>{runs}; echo out; echo err >&2; exit 124"),
    );
    let expected = (exited(124), "out\n".to_owned(), "err\n".to_owned());

    assert_eq!(host.follow(&command, true).result(), expected);
    assert_eq!(host.follow(&command, false).result(), expected);
    let kept = fs::metadata(host.path("muster-exec.a.stdout")).unwrap();
    assert_eq!(kept.permissions().mode() & 0o777, 0o600);

    host.remove(&command);
    assert_eq!(host.follow(&command, false).next(), Update::Gone);
    assert_eq!(fs::read_to_string(runs).unwrap(), "x\n");
}

#[test]
fn the_host_keeps_little_more_than_the_limit_and_the_command_goes_on() {
    let command = sh("a", "seq 1000000 && echo done >&2");
    let host = Host::new();
    let mut shell = host.follow(&command, true);
    assert_eq!(shell.next_news(), Update::Cut(Stream::Stdout));
    let (last, stdout, stderr) = shell.result();

    assert_eq!((last, &*stderr), (exited(0), "done\n"));
    assert!((2001..=4096).contains(&stdout.len()), "{}", stdout.len());
}

#[test]
fn the_time_limit_ends_every_process_of_the_command() {
    let mut command = sh("a", "(trap '' TERM; exec sleep 60) & echo $!; wait");
    command.time_limit = Some(Duration::from_secs(2));

    let (last, stdout, _) = Host::new().follow(&command, true).result();
    let timed_out = Exit {
        status: 124,
        is_timed_out: true,
    };
    assert_eq!(last, Update::Exited(timed_out));
    assert_ends(stdout.trim());
}

#[test]
fn a_daemon_goes_on_and_holds_neither_the_result_nor_the_lock() {
    let host = Host::new();
    let parent = sh("a", "sleep 60 & echo $!");
    let (last, daemon, _) = host.follow(&parent, true).result();
    assert_eq!(last, exited(0));
    host.remove(&parent);

    assert!(is_alive(daemon.trim()));
    let kill = sh("b", &format!("kill {daemon}"));
    assert_eq!(host.follow(&kill, true).result().0, exited(0));
}

#[test]
fn a_command_waits_for_the_lock_until_its_holder_is_stopped() {
    let host = Host::new();
    let holder = sh("a", "sleep 60 & echo $!; wait");
    let child = host.follow(&holder, true).first_line();

    let waiter = sh("b", "true");
    assert!(matches!(
        host.follow(&waiter, true).next(),
        Update::Busy(Some(_))
    ));
    let mut unlocked = sh("c", "true");
    unlocked.takes_lock = false;
    assert_eq!(host.follow(&unlocked, true).result().0, exited(0));

    host.remove(&holder);
    assert_ends(&child);
    assert!(!fs::exists(host.path("muster-exec.a.stdout")).unwrap());

    // Any attempt may start a command that is known to have only waited.
    let mut last = host.follow(&waiter, false).result().0;
    while matches!(last, Update::Busy(_)) {
        last = host.follow(&waiter, false).result().0;
    }
    assert_eq!(last, exited(0));
    assert!(!fs::exists(host.path("muster-exec.b.waiting")).unwrap());
}

#[test]
fn a_result_that_nobody_collects_is_deleted_after_a_day() {
    let host = Host::new();
    for id in ["old", "recent"] {
        host.follow(&sh(id, "true"), true).result();
    }
    let status = fs::File::open(host.path("muster-exec.old.status")).unwrap();
    status.set_modified(std::time::UNIX_EPOCH).unwrap();

    host.follow(&sh("new", "true"), true).result();
    assert!(!fs::exists(host.path("muster-exec.old.stdout")).unwrap());
    assert!(fs::exists(host.path("muster-exec.recent.stdout")).unwrap());
}

#[test]
fn output_that_finds_no_room_is_reported_even_while_a_daemon_keeps_it_open() {
    let host = Host::new();
    symlink("/dev/full", host.path("muster-exec.a.stderr")).unwrap();
    let mut shell = host.follow(&sh("a", "echo out; echo err >&2; sleep 5 &"), true);

    assert_eq!(shell.next_news(), Update::Cut(Stream::Stderr));
    assert_eq!(shell.result(), (exited(0), "out\n".into(), String::new()));
}

#[test]
fn a_command_does_not_start_without_room_for_its_status() {
    let host = Host::new();
    symlink("/dev/full", host.path("muster-exec.a.status")).unwrap();
    let touch = command("a", &["touch", &host.path("ran")]);

    assert_eq!(host.follow(&touch, true).next(), Update::Unwritable);
    assert!(!fs::exists(host.path("ran")).unwrap());
}

#[test]
fn a_missing_interpreter_stops_both_a_dry_run_and_a_start() {
    for script in ["#!/usr/bin/python9\n", "#!/usr/bin/env python9\n"] {
        let host = Host::new();
        let mut command = command("a", &[]);
        command.command.script = Some(script.to_owned());

        let checked = host.spawn(command.check_script()).wait_with_output();
        let updates = Decoder::default().feed(&checked.unwrap().stdout);
        assert_eq!(updates, [Update::MissingInterpreter]);
        assert_eq!(
            host.follow(&command, true).next(),
            Update::MissingInterpreter
        );
    }
    assert_eq!(program_needed_by("#!/bin/env -S sh -e"), "/bin/env");
}
