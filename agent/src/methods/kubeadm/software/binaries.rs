//! Kubernetes' programs as plain binaries, from dl.k8s.io/release or a copy of it.

use muster_fetch::{ChecksumFile, SHA256};
use muster_messages::check::Check;
use muster_messages::cluster_op::{Freshness, SourceFile};
use muster_messages::failure::{Code, Failure};

use super::Request;
use super::new_file::{Form, NewFile, Origin};
use crate::host::{Remote, System};
use crate::runtime::{Abort, run_blocking};

/// Where a join puts the programs.
const FIRST_DIRECTORY: &str = "/usr/local/bin";

/// Downloads a program to the agent, and verifies it. `target` is its path on the host.
pub(super) async fn find(
    request: Request<'_>,
    name: &str,
    target: String,
) -> Result<NewFile, Failure> {
    let Request {
        artifacts,
        claim,
        version,
        ..
    } = request;
    let path = format!(
        "{version}/bin/linux/{}/{name}",
        architecture(request.system)?
    );

    let checksum_file = SourceFile::Release(format!("{path}.sha256"));
    let checksums = artifacts.kubernetes(claim, &checksum_file, &Freshness::Latest);
    let checksums = checksums.await?;
    let checksums = run_blocking(move || ChecksumFile::read(&checksums.path)).await;
    let sha256 = match checksums.unwrap_or_default().first() {
        Some(checksum) if *checksum.algorithm == SHA256 => checksum.digest.clone(),
        _ => {
            return Err(Failure::new(
                Code::KUBERNETES_CHECKSUM,
                format!("{path}.sha256 contains no SHA-256 checksum"),
                "replace that file at its source with the original, and run the job again",
            ));
        }
    };

    let program = SourceFile::Release(path);
    let file = artifacts
        .kubernetes(claim, &program, &Freshness::Sha256(sha256))
        .await?;
    Ok(NewFile {
        title: format!("{name} {version}"),
        target,
        size: file.size,
        origin: Origin::Agent(file),
        form: Form::Binary,
    })
}

/// Returns the name that Kubernetes' releases have for the host's CPU.
fn architecture(system: &System) -> Result<&str, Failure> {
    match (system.architecture(), system.cpu.as_str()) {
        (Some(name), _) => Ok(name),
        (None, name @ ("ppc64le" | "s390x")) => Ok(name),
        (None, cpu) => Err(Failure::new(
            Code::HOST_CPU,
            format!("Kubernetes has no release for this system on {cpu}"),
            "use a 64-bit system on amd64, arm64, ppc64le or s390x",
        )),
    }
}

/// The kubelet and kubeadm for a host that is about to join.
pub(crate) struct FirstBinaries<'a>(pub(crate) Request<'a>);

impl FirstBinaries<'_> {
    /// Downloads what the host lacks to the agent, and checks that no other version is in the way.
    pub(crate) async fn check(&self) -> Check {
        let Request {
            system, version, ..
        } = self.0;

        if let Some(name) = self.lacking().find(|name| system.has_tool(name)) {
            return Check::failed(
                Code::HOST_PACKAGES,
                format!(
                    "the host has {name} {}, and the cluster needs {version}",
                    system.version_of(name)
                ),
                format!("remove {name} from the host, or join without --install"),
            );
        }
        match self.files().await {
            Ok(_) => Check::passed(
                Code::KUBERNETES_CHECKSUM,
                format!("kubeadm and kubelet {version} are available as plain binaries"),
            ),
            Err(failure) => failure.into(),
        }
    }

    /// Uploads the programs that the host lacks.
    pub(crate) async fn install(&self, host: &mut Remote) -> Result<(), Abort> {
        for file in self.files().await? {
            file.deliver(self.0.claim, host).await?;
        }
        Ok(())
    }

    /// Describes [`Self::install`] for a dry run.
    pub(crate) fn describe(&self) -> Vec<String> {
        let version = self.0.version;
        let step = |name| format!("upload {name} {version} to {FIRST_DIRECTORY}");
        self.lacking().map(step).collect()
    }

    fn lacking(&self) -> impl Iterator<Item = &'static str> {
        let is_lacking = |name: &&str| self.0.system.version_of(name) != self.0.version;
        ["kubeadm", "kubelet"].into_iter().filter(is_lacking)
    }

    async fn files(&self) -> Result<Vec<NewFile>, Failure> {
        let names: Vec<_> = self.lacking().collect();
        let mut files = Vec::new();
        for name in names {
            files.push(find(self.0, name, format!("{FIRST_DIRECTORY}/{name}")).await?);
        }
        Ok(files)
    }
}
