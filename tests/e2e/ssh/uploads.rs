//! Uploads, over bad links and to awkward servers.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{PASSWORD, Server, User, user_on};
use crate::support::{Cluster, Host, Muster, assert_has, eventually, keadm_release, lab_file, sh};

const PADDING: u64 = 12 << 20;

fn logging_user(cluster: &Cluster) -> Muster {
    user_on(cluster)
        .with("MUSTER_LOG", "info")
        .with("MUSTER_SSH_PASSWORD", PASSWORD)
}

/// Creates a release of keadm that is [`PADDING`] bytes larger than usual.
fn big_release() -> TempDir {
    let release = keadm_release(Some("v1.23.1"));
    sh(&format!(
        "cd {}; archive=$(echo keadm-*.tar.gz); directory=${{archive%.tar.gz}}; tar -xzf $archive
         head -c {PADDING} /dev/urandom >$directory/padding; tar -c $directory | gzip -1 >$archive
         sha512sum $archive >checksum_$archive.txt",
        release.path().display()
    ));
    release
}

/// A link whose first connection goes silent a third of the way into an upload, whose second is
/// closed after another third, and whose third is closed at once.
struct BadLink {
    port: u16,
    /// The bytes that each connection took to the host.
    bytes_sent: Arc<Mutex<Vec<u64>>>,
}

impl BadLink {
    fn to(place: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self {
            port: listener.local_addr().unwrap().port(),
            bytes_sent: Arc::default(),
        };
        let bytes_sent = link.bytes_sent.clone();
        thread::spawn(move || {
            let mut held_open = Vec::new();
            for limit in [PADDING / 3, PADDING / 3, 0, u64::MAX] {
                let client = listener.accept().unwrap().0;
                let mut server = TcpStream::connect(&place).unwrap();
                for stream in [&client, &server] {
                    stream.set_nodelay(true).unwrap();
                }
                let mut from = server.try_clone().unwrap();
                let mut to = client.try_clone().unwrap();
                thread::spawn(move || {
                    let _ = io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Both);
                });

                let bytes = io::copy(&mut (&client).take(limit), &mut server).unwrap_or(0);
                bytes_sent.lock().push(bytes);
                if held_open.is_empty() {
                    held_open.push((client, server));
                } else {
                    let _ = client.shutdown(Shutdown::Both);
                    let _ = server.shutdown(Shutdown::Both);
                }
            }
            let _ = held_open[0].1.shutdown(Shutdown::Both);
        });
        link
    }

    fn assert_resumed(&self, output: &str) {
        assert_has(output, "the connection was lost");
        assert!(
            !output.contains("s while trying to"),
            "only the upload's own deadline noticed:\n{output}"
        );
        eventually("the last connection ends", || {
            self.bytes_sent.lock().len() == 4
        });
        let bytes_sent = self.bytes_sent.lock();
        assert!(
            (PADDING / 4..PADDING * 2 / 3).contains(&bytes_sent[3]),
            "{bytes_sent:?}"
        );
    }
}

/// Returns the flags for a join with that release.
fn flags(release: &TempDir) -> String {
    format!(
        "--identity {} --keadm-from {}",
        lab_file("id"),
        release.path().display()
    )
}

fn refused_for_a_full_disk(user: &Muster, host: &Host, arguments: &str) -> String {
    host.sh("mkdir /var/lib/muster; mount -t tmpfs -o size=1m small /var/lib/muster");
    let output = user.is_refused(
        arguments,
        "host.command",
        "could not write /var/lib/muster/upload/",
    );
    host.sh("umount --lazy /var/lib/muster");
    output
}

#[test]
fn an_upload_resumes_after_the_link_goes_silent_and_after_it_is_cut() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let host = Host::new("ssh-resumed");
    let user = logging_user(&cluster);
    let link = BadLink::to(format!("{}:22", host.address));

    user.write(
        ".ssh/config",
        &format!("HostKeyAlias {}\nServerAliveInterval 5", host.address),
    );
    let release = big_release();
    refused_for_a_full_disk(
        &user,
        &host,
        &format!("root@{} {}", host.address, flags(&release)),
    );

    let output = user.joins(&format!("root@127.0.0.1:{} {}", link.port, flags(&release)));
    cluster.assert_joined(&host);
    link.assert_resumed(&output);
}

#[test]
fn an_upload_resumes_under_sudo_with_one_session_and_needs_no_programs_in_tmp() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let host = Host::new("ssh-no-sftp");
    host.add_user("ops", "-G sudo -s /usr/bin/fish");
    host.sh("for directory in /tmp /var/tmp; do mount -t tmpfs -o noexec tmp $directory; done");
    let user = logging_user(&cluster);
    let link = BadLink::to(host.sshd(2201, "MaxSessions 1"));
    let release = big_release();
    let arguments = format!("ops@{}:2201 {}", host.address, flags(&release));
    assert_has(
        &refused_for_a_full_disk(&user, &host, &arguments),
        "No space left",
    );

    // A pipe holds little, so here the silence blocks writes.
    let relay = format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}; cat <&3 & exec cat >&3'",
        link.port
    );
    user.write(
        ".ssh/config",
        &format!("ProxyCommand {relay}\nServerAliveInterval 5"),
    );
    let output = user.joins(&arguments);
    cluster.assert_joined(&host);
    link.assert_resumed(&output);
}

#[test]
fn an_upload_resumes_through_a_jump_host_with_a_banner_and_a_sudo_that_needs_a_terminal() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let host = Host::new("ssh-garbled");
    let gate = Host::light("ssh-far-gate");

    host.add_user("ops", "-G sudo -s /bin/bash");
    host.write("/home/ops/.bashrc", "echo Welcome to the shop");
    host.write("/etc/sudoers.d/terminal", "Defaults requiretty");
    let user = logging_user(&cluster);
    let link = BadLink::to(format!("{}:22", gate.address));
    let config = format!(
        "Host gate\nHostName 127.0.0.1\nHostKeyAlias {}\nServerAliveInterval 5",
        gate.address
    );
    // The host's own keepalives are too rare to help: it has to learn of the break from the jump
    // host's connection.
    user.write(
        ".ssh/config",
        &format!("{config}\nHost *\nServerAliveInterval 10m"),
    );

    let release = big_release();
    let output = user.joins(&format!(
        "ops@{} --jump root@gate:{} {}",
        host.address,
        link.port,
        flags(&release)
    ));
    cluster.assert_joined(&host);
    link.assert_resumed(&output);
}
