//! Gets the target release's keadm and installation image to a host.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::{Invalid, KeadmVersion};

use super::image::Image;
use super::installation::Installation;
use crate::artifacts::Archive;
use crate::methods::images;
use crate::methods::keadm::command;
use crate::methods::keadm::install::Installer;
use crate::methods::keadm::release::architecture;
use crate::methods::upgrade::UpgradeNode;
use crate::runtime::Abort;

/// Where the target's keadm waits. It has to run from there, which `/var` may not allow.
pub(super) const NEW_KEADM: &str = "/usr/local/bin/.keadm.muster-new";
/// Long enough for 100 MB at 256 kbit/s.
const PULL_LIMIT: Duration = Duration::from_secs(60 * 60);
const NO_IMAGE_FIX: &str =
    "provide it with --images-from, or name a repository that has it with --image-repository";

/// Where one host gets the target release from.
pub(super) struct Sources {
    pub(super) version: KeadmVersion,
    pub(super) installation: Installation,
    pub(super) image: Image,
    origin: ImageOrigin,
}

enum ImageOrigin {
    /// The host's runtime has it.
    Host,
    /// It is in one of the agent's archives.
    Archive(Arc<Archive>),
    Registry,
}

impl Sources {
    pub(super) async fn find(node: &mut UpgradeNode<'_>) -> Result<Self, Failure> {
        let version = node.to.parse().map_err(|error: Invalid| {
            let fix = "pass a release of KubeEdge to --to";
            Failure::new(Code::UPGRADE_SKEW, error.to_string(), fix)
        })?;
        let installation = Installation::read(node.host).await?;
        let present = installation.image_store(node.facts).list(node.host).await?;
        let architecture = architecture(&node.facts.system)?;
        let artifacts = &node.site.artifacts;
        let archives = artifacts.images(Some(node.claim), architecture).await?;

        let archived = archives.iter().flat_map(|archive| &archive.images);
        let available: Vec<_> = archived.chain(&present).map(String::as_str).collect();
        let given = node.settings.image_repository.as_deref();
        let image = Image::choose(given, &available, node.from, node.to);

        let archive = archives.iter().find(|it| image.is_among(&it.images));
        let origin = match archive {
            _ if image.is_among(&present) => ImageOrigin::Host,
            Some(archive) => ImageOrigin::Archive(Arc::clone(archive)),
            None => ImageOrigin::Registry,
        };
        Ok(Self {
            version,
            installation,
            image,
            origin,
        })
    }

    pub(super) fn installer<'a, 'node: 'a>(&'a self, node: &UpgradeNode<'node>) -> Installer<'a> {
        Installer {
            artifacts: &node.site.artifacts,
            claim: node.claim,
            mirror: node.settings.keadm_from.as_deref(),
            version: &self.version,
            system: &node.facts.system,
        }
    }

    /// Warns a dry run of an image that no registry seems to have. A real run just tries the pull.
    pub(super) async fn check_image(
        &self,
        node: &mut UpgradeNode<'_>,
    ) -> Result<Option<Check>, Failure> {
        if !node.claim.is_dry_run() || !matches!(self.origin, ImageOrigin::Registry) {
            return Ok(None);
        }

        let image = self.image.to_string();
        let kind = self.installation.image_store(node.facts).kind;
        let service = node.facts.service(kind.unit());
        if images::may_be_pulled(node.host, service, &image).await? {
            return Ok(None);
        }
        let message = format!("the host does not have {image}, and found no registry that has it");
        Ok(Some(Check::warning(
            Code::IMAGES_IMPORT,
            message,
            NO_IMAGE_FIX,
        )))
    }

    pub(super) fn describe_image(&self) -> Option<String> {
        match &self.origin {
            ImageOrigin::Host => None,
            ImageOrigin::Archive(archive) => Some(format!("upload and import {}", archive.name)),
            ImageOrigin::Registry => Some(format!("pull {}", self.image)),
        }
    }

    /// Gets the image to the host, so that keadm needs no network while edgecore is stopped.
    pub(super) async fn get_image(&self, node: &mut UpgradeNode<'_>) -> Result<(), Abort> {
        match &self.origin {
            ImageOrigin::Host => Ok(()),
            ImageOrigin::Archive(archive) => {
                let store = self.installation.image_store(node.facts);
                store.import(node.host, node.claim, archive).await
            }
            ImageOrigin::Registry => self.pull_image(node).await,
        }
    }

    async fn pull_image(&self, node: &mut UpgradeNode<'_>) -> Result<(), Abort> {
        let image = &self.image;
        let message = format!("pulling {image}");
        node.claim.step(Step::Download, message).await?;

        let arguments = [
            "config".to_owned(),
            "images".to_owned(),
            "pull".to_owned(),
            "--part=edge".to_owned(),
            format!("--kubeedge-version={}", image.version),
            format!("--image-repository={}", image.repository),
            format!("--remote-runtime-endpoint={}", self.installation.endpoint),
        ];
        let script = command::script("pull the image", include_str!("pull.sh"), &arguments)
            .with("keadm", NEW_KEADM)
            .within(PULL_LIMIT);
        let reply = node.host.run(&script).await?;
        if !reply.has("failed") {
            return Ok(());
        }

        let message = format!("the host could not pull {image}");
        let failure = Failure::new(Code::IMAGES_IMPORT, message, NO_IMAGE_FIX);
        Err(failure.with_evidence(reply.list("error")).into())
    }
}
