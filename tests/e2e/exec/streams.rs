//! Commands whose standard streams are redirected.

use crate::support::{Host, Muster, Process};

#[test]
fn unread_input_and_unwritten_output_are_reported() {
    needs_lab!();
    let host = Host::light("x-streams");
    let user = Muster::new();
    let exec = format!("muster exec {} {}", Muster::ssh_flags(), host.arg());
    let shell = |line: String| Process::start(&mut user.shell(&line)).wait();

    let piped = shell(format!("echo hello | {exec} -- cat")).exits(0);
    piped.stderr_has("does not get this standard input");
    for quiet in [
        format!("true | {exec} -- true"),
        format!("echo true | {exec} --script -"),
    ] {
        assert!(!shell(quiet).exits(0).stderr.contains("standard input"));
    }

    for format in ["table", "json"] {
        let full = shell(format!("{exec} -o {format} -- echo hi >/dev/full"));
        full.exits(1).stderr_has("could not write the output");
    }

    let endless = "sh -c 'while echo line; do sleep 0.2; done'";
    let cut = shell(format!(
        "({exec} --command-timeout 1m -- {endless}; echo status $? >&2) | head -1"
    ));
    assert_eq!(cut.stdout, "line\n");
    cut.stderr_has("status 130");
}
