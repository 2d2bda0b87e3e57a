//! Finds nats-server, or downloads it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_fetch::{Hasher, SHA256};
use muster_messages::failure::describe;

use crate::display;
use crate::error::{Error, Result};
use crate::state::StateDir;

const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";
const VERSION: &str = "v2.14.5";
/// Rust's name for each Linux CPU, the release's, and the archive's SHA-256.
const BUILDS: [(&str, &str, &str); 3] = [
    (
        "x86_64",
        "amd64",
        "5e3b603d47c447bda1f77f9ac16dbf91c90aac4ff3681f8fbbc7201e4ed99355",
    ),
    (
        "aarch64",
        "arm64",
        "673a98d3faa79dde3f9ebf16d6dfac36a5f694e7ad2015e4954dd7939c85cd4c",
    ),
    (
        "arm",
        "arm7",
        "c8796b63a8603fdebabd63146ac3d3997c29a2829fdd2af6db320f4a287f2e71",
    ),
];

pub(super) async fn find(state: &StateDir) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
    let mut candidates = std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join("nats-server"));
    if let Some(found) = candidates
        .find(|path| path.is_file())
        .and_then(|path| std::path::absolute(path).ok())
    {
        return Ok(found);
    }
    let program = state
        .folder("cache")?
        .join(format!("nats-server-{VERSION}"));
    if program.exists() {
        return Ok(program);
    }
    let missing = |cause: &str| {
        Error::unreachable(format!(
            "nats-server is not on PATH, and {cause}; install it, or give --nats"
        ))
    };
    let build = BUILDS
        .iter()
        .find(|(cpu, ..)| cfg!(target_os = "linux") && *cpu == std::env::consts::ARCH);
    let (_, arch, sha256) =
        build.ok_or_else(|| missing("no download is pinned for this system"))?;
    display::note(&format!("downloading nats-server {VERSION}"));
    let url = format!("{RELEASES}/{VERSION}/nats-server-{VERSION}-linux-{arch}.tar.gz");
    install(&url, sha256, &program)
        .await
        .map_err(|error| missing(&describe(&*error)))?;
    Ok(program)
}

async fn install(
    url: &str,
    sha256: &str,
    program: &Path,
) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let folder = program.parent().ok_or("it has no folder to go in")?;
    let archive = muster_fetch::download(url, folder).await?;
    if Hasher::of_file(&SHA256, archive.path())? != sha256 {
        return Err("its download does not have the pinned checksum".into());
    }
    let mut unpacked = tempfile::NamedTempFile::new_in(folder)?;
    muster_fetch::read_member(archive.path(), "nats-server", &mut unpacked)?;
    unpacked
        .as_file()
        .set_permissions(std::fs::Permissions::from_mode(0o755))?;
    unpacked.as_file().sync_all()?;
    Ok(unpacked.persist(program).map(drop)?)
}

/// Whether the server knows `sync_interval`, which came with 2.10.
pub(super) fn can_sync(program: &Path) -> bool {
    let output = Command::new(program)
        .arg("--version")
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let minor = String::from_utf8_lossy(&output)
        .split("v2.")
        .nth(1)
        .and_then(|rest| rest.split('.').next()?.parse().ok());
    minor.is_none_or(|minor: u32| minor >= 10)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    /// Stands in for the release server.
    fn serve(body: Vec<u8>) -> String {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/archive", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                assert!(client.read(&mut [0; 4096]).unwrap() > 0);
                write!(
                    client,
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                )
                .unwrap();
                client.write_all(&body).unwrap();
            }
        });
        url
    }

    #[tokio::test]
    async fn a_download_is_installed_only_with_the_pinned_checksum() {
        crate::choose_tls_provider();
        let folder = tempfile::tempdir().unwrap();
        let pack = "mkdir r && printf '#!/bin/sh\\necho nats-server: v2.9.10' >r/nats-server && tar -czf - r";
        let archive = Command::new("sh")
            .args(["-c", pack])
            .current_dir(&folder)
            .output()
            .unwrap()
            .stdout;
        let (sha256, program) = (
            muster_messages::wire::sha256_hex(&archive),
            folder.path().join("program"),
        );
        let url = serve(archive);

        let refusal = install(&url, &"0".repeat(64), &program).await.unwrap_err();
        assert!(refusal.to_string().contains("checksum") && !program.exists());
        install(&url, &sha256, &program).await.unwrap();
        assert!(!can_sync(&program), "it runs, and is an old release");
    }
}
