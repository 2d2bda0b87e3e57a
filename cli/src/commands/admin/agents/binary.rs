//! An agent binary on this machine, its signature, and `muster agents sign`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use muster_broker::Deployment;
use muster_messages::job::AgentBinary;
use muster_messages::self_update::BinaryManifest;
use muster_messages::wire::sha256_hex;
use serde::Serialize;

use crate::commands::admin::flags::DeploymentFlag;
use crate::display;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::GlobalFlags;

#[derive(clap::Args)]
pub(crate) struct SignArgs {
    /// Linux binaries of muster. Each signature is written to FILE.sig
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    directory: DeploymentFlag,
}

/// One line of the result of `muster agents sign`.
#[derive(Serialize)]
struct SignedFile {
    signature: String,
    arch: &'static str,
    sha256: String,
}

pub(super) fn sign(args: &SignArgs, global: &GlobalFlags) -> Result<Status> {
    let deployment = Deployment::open(&args.directory.deployment)?;

    let mut signed = Vec::new();
    for path in &args.files {
        let binary = Binary::read(path)?;
        let file = binary.signature_file();
        std::fs::write(&file, binary.sign(&deployment)? + "\n").map_err(with_file(&file))?;
        signed.push(SignedFile {
            signature: file.display().to_string(),
            arch: binary.arch,
            sha256: binary.sha256,
        });
    }

    let header = ["SIGNATURE", "ARCH", "SHA256"];
    display::list(global.output, &signed, header, |row| {
        [
            row.signature.clone(),
            row.arch.to_owned(),
            row.sha256.clone(),
        ]
    });
    Ok(Status::Success)
}

/// A Linux executable.
pub(super) struct Binary {
    pub(super) path: PathBuf,
    pub(super) content: Vec<u8>,
    pub(super) arch: &'static str,
    sha256: String,
}

impl Binary {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let metadata = std::fs::metadata(path).map_err(with_file(path))?;
        if !metadata.is_file() || metadata.len() > AgentBinary::MAX_BYTES {
            let cause =
                "it is not a file of at most 512 MiB; pass bin/muster from a release archive";
            return Err(Error::unusable_file(path, cause));
        }

        let content = std::fs::read(path).map_err(with_file(path))?;
        let arch = architecture(&content).ok_or_else(|| {
            let cause = "it is not a Linux executable for x86-64, Arm or RISC-V; unpack the release \
                 archive for Linux, and pass its bin/muster";
            Error::unusable_file(path, cause)
        })?;
        Ok(Self {
            path: path.to_owned(),
            sha256: sha256_hex(&content),
            content,
            arch,
        })
    }

    /// Returns a new signature by the deployment's root key.
    pub(super) fn sign(&self, deployment: &Deployment) -> Result<String> {
        let size = self.content.len() as u64;
        let arch = self.arch.to_owned();
        let manifest = BinaryManifest::new(self.sha256.clone(), size, arch, Timestamp::now());
        Ok(BASE64_STANDARD.encode(deployment.sign_binary(&manifest)?))
    }

    /// Returns the signature in the file beside the binary, if there is such a file.
    ///
    /// Only the agents can tell whose signature it is.
    pub(super) fn stored_signature(&self) -> Result<Option<String>> {
        let file = self.signature_file();
        let text = match muster_bus::read_text(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(with_file(&file))?,
        };

        let signature: String = text.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(&signature).unwrap_or_default();
        let cause = match muster_bus::read_unverified::<BinaryManifest>(&bytes) {
            Ok(manifest) if manifest.sha256 == self.sha256 => return Ok(Some(signature)),
            Ok(_) => "it is the signature of another binary",
            Err(_) => "it is not a complete signature from Muster",
        };
        Err(Error::unusable_file(&file, cause).with_hint(&self.how_to_sign()))
    }

    pub(super) fn how_to_sign(&self) -> String {
        let path = muster_ssh::quote(&self.path.to_string_lossy());
        format!("run `muster agents sign {path}` where the deployment directory is")
    }

    fn signature_file(&self) -> PathBuf {
        self.path.with_added_extension("sig")
    }
}

/// Returns the architecture of a little-endian ELF file, as Rust names it.
fn architecture(content: &[u8]) -> Option<&'static str> {
    const MACHINE_OFFSET: usize = 18;

    if !content.starts_with(b"\x7fELF") {
        return None;
    }
    match content.get(MACHINE_OFFSET..MACHINE_OFFSET + 2)? {
        [40, 0] => Some("arm"),
        [62, 0] => Some("x86_64"),
        [183, 0] => Some("aarch64"),
        [243, 0] => Some("riscv64"),
        _ => None,
    }
}
