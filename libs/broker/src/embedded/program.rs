//! Finds the nats-server program, or downloads it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_fetch::{Hasher, SHA256};
use muster_messages::failure::describe;

use crate::error::{Error, Result};
use crate::files::create_private_dir;

const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";
const VERSION: &str = "v2.14.5";

/// The release archive of [`VERSION`] for one kind of Linux machine.
struct Build {
    /// The CPU, as the archive's name has it.
    arch: &'static str,
    sha256: &'static str,
}

impl Build {
    fn for_this_system() -> Option<Self> {
        match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => Some(Self {
                arch: "amd64",
                sha256: "5e3b603d47c447bda1f77f9ac16dbf91c90aac4ff3681f8fbbc7201e4ed99355",
            }),
            ("linux", "aarch64") => Some(Self {
                arch: "arm64",
                sha256: "673a98d3faa79dde3f9ebf16d6dfac36a5f694e7ad2015e4954dd7939c85cd4c",
            }),
            ("linux", "arm") => Some(Self {
                arch: "arm7",
                sha256: "c8796b63a8603fdebabd63146ac3d3997c29a2829fdd2af6db320f4a287f2e71",
            }),
            _ => None,
        }
    }

    fn url(&self) -> String {
        let arch = self.arch;
        format!("{RELEASES}/{VERSION}/nats-server-{VERSION}-linux-{arch}.tar.gz")
    }
}

/// Returns the installed nats-server, or else the one in `cache`, which is downloaded on first use.
pub(super) async fn find(cache: &Path, on_download: fn(&str)) -> Result<PathBuf> {
    if let Some(program) = find_installed() {
        return Ok(program);
    }

    create_private_dir(cache)?;
    let program = cache.join(format!("nats-server-{VERSION}"));
    if program.exists() {
        return Ok(program);
    }

    let build = Build::for_this_system().ok_or_else(|| {
        Error::ProgramMissing(
            "no download is available for this operating system and CPU".to_owned(),
        )
    })?;
    on_download(VERSION);
    install(&build.url(), build.sha256, &program)
        .await
        .map_err(|error| Error::ProgramMissing(describe(&*error)))?;
    Ok(program)
}

fn find_installed() -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let program = std::env::split_paths(&search_path)
        // Debian installs it there, which is not on an ordinary user's PATH.
        .chain(["/usr/sbin".into()])
        .map(|directory| directory.join("nats-server"))
        .find(|candidate| candidate.is_file())?;

    std::path::absolute(program).ok()
}

/// Downloads a release archive, verifies it, and unpacks its nats-server to `program`.
async fn install(
    url: &str,
    sha256: &str,
    program: &Path,
) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let directory = program
        .parent()
        .ok_or("the installation path has no parent directory")?;
    let archive = muster_fetch::download(url, directory).await?;
    if Hasher::of_file(&SHA256, archive.path())? != sha256 {
        return Err("the download does not have the expected checksum".into());
    }

    let mut unpacked = tempfile::NamedTempFile::new_in(directory)?;
    muster_fetch::read_member(archive.path(), "nats-server", &mut unpacked)?;
    let file = unpacked.as_file();
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.sync_all()?;
    unpacked.persist(program)?;
    Ok(())
}

/// Whether the server knows `sync_interval`. Releases before 2.10 refuse to start with it.
pub(super) fn supports_sync_interval(program: &Path) -> bool {
    let Ok(output) = Command::new(program).arg("--version").output() else {
        return true;
    };
    minor_version(&String::from_utf8_lossy(&output.stdout)).is_none_or(|minor| minor >= 10)
}

/// Reads the 9 in `nats-server: v2.9.10`.
fn minor_version(version_line: &str) -> Option<u32> {
    let (_, rest) = version_line.split_once("v2.")?;
    rest.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    /// Serves `body` on loopback, in place of the release server, and returns its URL.
    fn serve(body: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/archive", listener.local_addr().unwrap());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());

        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                assert!(client.read(&mut [0; 4096]).unwrap() > 0);
                client.write_all(head.as_bytes()).unwrap();
                client.write_all(&body).unwrap();
            }
        });
        url
    }

    /// Packs a nats-server that only prints the version of an old release.
    fn old_release_archive(directory: &Path) -> Vec<u8> {
        let script = "mkdir r && printf '#!/bin/sh\\necho nats-server: v2.9.10' >r/nats-server \
                      && tar -czf - r";
        let packing = Command::new("sh")
            .args(["-c", script])
            .current_dir(directory)
            .output();
        packing.unwrap().stdout
    }

    #[tokio::test]
    #[expect(deprecated, reason = "the program uses ring too")]
    async fn a_download_is_installed_only_with_the_expected_checksum() {
        let _ = rustls::crypto::ring::default_provider().install_default();
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("program");
        let archive = old_release_archive(directory.path());
        let sha256 = muster_messages::wire::sha256_hex(&archive);
        let url = serve(archive);

        let refusal = install(&url, &"0".repeat(64), &program).await.unwrap_err();
        assert!(refusal.to_string().contains("checksum"));
        assert!(!program.exists());

        install(&url, &sha256, &program).await.unwrap();
        assert!(
            !supports_sync_interval(&program),
            "it runs, and is an old release"
        );
    }
}
