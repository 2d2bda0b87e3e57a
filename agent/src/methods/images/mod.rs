//! Lists and imports the images of a host's container runtime, and looks for them in registries.

use std::time::Duration;

use muster_messages::failure::{Code, Failure};

use crate::artifacts::Archive;
use crate::host::{Remote, Reply, RuntimeKind, Script, Service, Upload};
use crate::runtime::{Abort, Claim};

/// Long enough for a small board to hash and unpack a few hundred MB.
const TIME_LIMIT: Duration = Duration::from_secs(900);

/// The images of one container runtime.
pub(crate) struct ImageStore<'a> {
    pub(crate) kind: RuntimeKind,
    /// The path of the runtime's socket, or empty for its default.
    pub(crate) socket: &'a str,
}

impl ImageStore<'_> {
    /// Returns the images with their tags. It returns none if the host has no tool to list them.
    pub(crate) async fn list(&self, host: &mut Remote) -> Result<Vec<String>, Failure> {
        let script = self.script().with("archive", "");
        Ok(host.run(&script).await?.list("image"))
    }

    /// Uploads and imports an archive, unless the runtime has its images.
    pub(crate) async fn import(
        &self,
        host: &mut Remote,
        claim: &Claim,
        archive: &Archive,
    ) -> Result<(), Abort> {
        let script = self.script().with("sha256", &archive.sha256);
        let upload = Upload {
            title: &archive.name,
            path: &archive.path,
            size: archive.size,
            sha256: &archive.sha256,
            may_be_installed: true,
        };
        let has_images = |reply: &Reply| archive.is_among(&reply.list("image"));
        // Another upload would not cure an error from the runtime.
        let is_done = |reply: &Reply| has_images(reply) || reply.has("error");

        let reply = host
            .upload_and_install(claim, &upload, &script, is_done)
            .await?;
        if has_images(&reply) {
            return Ok(());
        }

        let message = format!(
            "the host's container runtime does not have {} after importing {}",
            archive.images.join(", "),
            archive.name
        );
        let failure = Failure::new(
            Code::IMAGES_IMPORT,
            message,
            "check that the archive is for the host's CPU architecture, and that ctr, docker or \
             podman is installed on the host",
        );
        Err(failure.with_evidence(reply.list("error")).into())
    }

    fn script(&self) -> Script {
        Script::new("import images", include_str!("import.sh"))
            .within(TIME_LIMIT)
            .with("runtime", self.kind.name())
            .with("socket", self.socket)
    }
}

/// Returns false if neither an image's registry nor a mirror has it for the runtime's `service`.
pub(crate) async fn may_be_pulled(
    host: &mut Remote,
    service: &Service,
    image: &str,
) -> Result<bool, Failure> {
    let (registry, manifest) = manifest_location(image);
    let script = Script::new("look for an image", include_str!("registry.sh"))
        .with("registry", registry)
        .with("manifest", &manifest);

    let reply = host.run(&service.lend_proxies(script)).await?;
    Ok(!reply.has("unavailable"))
}

/// Returns an image's registry, and the path of its manifest below `/v2/`.
fn manifest_location(image: &str) -> (&str, String) {
    let (registry, name) = match image.split_once('/') {
        Some((host, name)) if host.contains(['.', ':']) || host == "localhost" => (host, name),
        _ => ("docker.io", image),
    };
    let (repository, reference) = match name.split_once('@') {
        Some((tagged, digest)) => (tagged.split(':').next().unwrap_or(tagged), digest),
        None => name.split_once(':').unwrap_or((name, "latest")),
    };
    (registry, format!("{repository}/manifests/{reference}"))
}

#[cfg(test)]
mod tests {
    use super::manifest_location;

    #[test]
    fn an_image_is_found_by_its_registry_and_its_tag_or_digest() {
        for (image, registry, manifest) in [
            (
                "registry.k8s.io/pause:3.10",
                "registry.k8s.io",
                "pause/manifests/3.10",
            ),
            (
                "kubeedge/pause",
                "docker.io",
                "kubeedge/pause/manifests/latest",
            ),
            (
                "r:5000/a/b:1@sha256:00",
                "r:5000",
                "a/b/manifests/sha256:00",
            ),
        ] {
            assert_eq!(manifest_location(image), (registry, manifest.to_owned()));
        }
    }
}
