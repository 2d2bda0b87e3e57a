//! The shell that runs a task's scripts one after another, through the library alone.

use std::path::Path;
use std::time::Duration;

use muster_ssh::{Error, Keyring, KnownHosts, Output, Session, Setup, Upload};

use super::Server;
use crate::support::{Host, WAIT_LIMIT, block_on, lab_file};

/// Logs in to a server of the host that allows one session at a time.
fn connect(host: &Host) -> Session {
    let mut setup = Setup {
        known_hosts: Some(KnownHosts::new(vec![lab_file("known_hosts").into()])),
        ..Setup::default()
    };
    let key = Keyring::default().read(Path::new(&lab_file("id")));
    setup.credential.keys.push(key.unwrap());

    let destination = format!("root@{}", host.sshd(2201, "MaxSessions 1"));
    let login = setup.login(&destination.parse().unwrap(), None).unwrap();
    block_on(Session::connect(&login)).unwrap()
}

fn run(session: &Session, script: &str) -> Output {
    block_on(session.run_reusing_shell(script, WAIT_LIMIT)).unwrap()
}

fn upload_and_run(session: &Session, local: &Path, remote: &str) -> Result<Output, Error> {
    block_on(async {
        let upload = Upload::new(local, remote, &|_| ()).await?;
        let script = format!("wc -c <{remote}");
        session.upload_and_run(&upload, &script, WAIT_LIMIT).await
    })
}

#[test]
fn scripts_share_a_shell_and_nothing_else() {
    needs_lab!();
    let host = Host::light("ssh-reused");
    host.write("/root/.bashrc", "echo Welcome; exec 2>/dev/null");
    let session = connect(&host);
    let shell = run(&session, "echo $$").stdout;

    let first = run(&session, "x=1; cd /tmp; printf out; printf err >&2; exit 3");
    assert_eq!((first.status, &*first.stdout), (3, "out"));
    assert_eq!(first.stderr, "err");
    assert_ne!(run(&session, "echo 'unclosed").status, 0);
    assert_eq!(run(&session, "cat; echo $x $PWD").stdout, "/root\n");
    let kept = run(&session, "yes | head -c 3M").stdout.len();
    assert!((1_000_000..=1 << 20).contains(&kept), "{kept}");
    assert_eq!(run(&session, "echo $$").stdout, shell);

    // Each of these ends the shell, and the next script gets another.
    host.sh(&format!("kill -KILL {shell}"));
    assert_eq!(run(&session, "echo after a kill").status, 0);
    let other = block_on(session.run("echo another channel", WAIT_LIMIT)).unwrap();
    assert_eq!(other.stdout, "another channel\n");
    let endless = "while echo; do sleep 0.01; done";
    let late = block_on(session.run_reusing_shell(endless, Duration::from_secs(1)));
    assert!(matches!(late, Err(Error::TimedOut { .. })), "{late:?}");
    assert_eq!(run(&session, "echo last").stdout, "last\n");
}

#[test]
fn an_upload_continues_a_part_and_its_bytes_never_run_as_commands() {
    needs_lab!();
    let host = Host::light("ssh-uploaded");
    let session = connect(&host);
    let content = "touch /tmp/ran\n".repeat(200_000);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &content).unwrap();

    host.sh("mkdir /small; mount -t tmpfs -o size=1m small /small");
    let full = upload_and_run(&session, file.path(), "/small/file").unwrap_err();
    assert!(full.to_string().contains("No space left"), "{full}");

    host.sh("printf PART >/tmp/part; head -c 4M /dev/zero >/tmp/longer");
    host.sh("ln -s /tmp/ran /tmp/link");
    for (path, start) in [
        ("/tmp/part", "PARTh"),
        ("/tmp/longer", "touch"),
        ("/tmp/link", "touch"),
    ] {
        let output = upload_and_run(&session, file.path(), path).unwrap();
        assert_eq!(output.stdout, format!("{}\n", content.len()));
        assert_eq!(host.sh(&format!("head -c 5 {path}")), start);
    }
    assert!(!host.has("/tmp/ran"));

    block_on(session.upload(file.path(), "/tmp/part", 0, &|_| ())).unwrap();
    host.sh("cmp /tmp/part /tmp/longer");
    let refused = block_on(session.upload(file.path(), "/small/other", 0, &|_| ()));
    assert!(matches!(refused, Err(Error::Upload { .. })), "{refused:?}");
}
