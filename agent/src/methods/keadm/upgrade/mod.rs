//! Upgrades edgecore with the target release's own `keadm upgrade edge`.
//!
//! keadm exits with 0 once systemd has started edgecore, even if that then crashes. Its backup is
//! taken while the database is in use. So neither is relied on: the kind `upgrade` saves the files,
//! watches the Node, and rolls back.

mod checks;
mod image;
mod installation;
mod sources;

use futures::FutureExt;
use futures::future::BoxFuture;
use muster_messages::value::KeadmVersion;

use self::checks::VersionChange;
use self::image::Image;
use self::sources::{NEW_KEADM, Sources};
use super::command;
use super::install::REPLACE_SCRIPT;
use crate::host::Script;
use crate::methods::upgrade::{Change, Forecast, Staged, UpgradeMethod, UpgradeNode};
use crate::runtime::Abort;

/// The first minor release whose `upgrade edge` prompts, and adds the image's tag by itself.
const FIRST_WITH_FORCE: u32 = 21;

/// The upgrade of a KubeEdge node.
pub(in crate::methods) struct KeadmUpgrade;

impl UpgradeMethod for KeadmUpgrade {
    fn version<'a>(&self, kubelet_version: &'a str) -> &'a str {
        let parts = kubelet_version.split_once("-kubeedge-");
        parts.map_or(kubelet_version, |(_, edgecore)| edgecore)
    }

    fn assess<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Forecast, Abort>> {
        assess(node).boxed()
    }

    fn stage<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Staged, Abort>> {
        stage(node).boxed()
    }

    fn discard(&self) -> Option<Script> {
        Some(discard_script(""))
    }
}

async fn assess(mut node: UpgradeNode<'_>) -> Result<Forecast, Abort> {
    let step = VersionChange {
        name: node.name,
        from: node.from,
        to: node.to,
    };
    let mut releases = step.check_releases(node.survey);
    releases.waive(&node.claim.task.waive);
    if releases.failure().is_some() {
        // The other checks would look for software that may not exist.
        return Ok(Forecast {
            checks: vec![releases],
            ..Forecast::default()
        });
    }

    let sources = Sources::find(&mut node).await?;
    let mut checks = vec![releases];
    checks.extend(step.check_host(&sources.installation, node.facts));
    checks.extend(sources.installer(&node).check().await?);
    checks.extend(sources.check_image(&mut node).await?);

    let mut download_steps = vec![format!("upload keadm {}", node.to)];
    download_steps.extend(sources.describe_image());
    let arguments = upgrade_arguments(node.from, &sources.version, &sources.image);
    Ok(Forecast {
        checks,
        download_steps,
        steps: vec![
            "stop edgecore, and save it with its configuration and database".to_owned(),
            format!("run keadm {}", arguments.join(" ")),
        ],
    })
}

async fn stage(mut node: UpgradeNode<'_>) -> Result<Staged, Abort> {
    let sources = Sources::find(&mut node).await?;
    let installer = sources.installer(&node);
    installer.install_as(node.host, NEW_KEADM).await?;
    sources.get_image(&mut node).await?;

    let arguments = upgrade_arguments(node.from, &sources.version, &sources.image);
    let apply = command::script("upgrade edgecore", REPLACE_SCRIPT, &arguments)
        .followed_by(include_str!("apply.sh"))
        .with("new_keadm", NEW_KEADM)
        .with("to", node.to);
    Ok(Staged {
        checks: Vec::new(),
        change: Change {
            files: sources.installation.files(),
            stop_to_save: true,
            apply,
            restore: Some(discard_script(node.to)),
        },
    })
}

/// Returns the arguments of the upgrade, in the form that the target's keadm takes.
fn upgrade_arguments(from: &str, to: &KeadmVersion, image: &Image) -> Vec<String> {
    // Without --toVersion, keadm may choose a release that is not its own.
    let mut arguments = vec!["upgrade".into(), "edge".into(), format!("--toVersion={to}")];
    if to.minor() >= FIRST_WITH_FORCE {
        arguments.extend([format!("--image={}", image.name()), "--force".into()]);
    } else {
        arguments.extend([
            format!("--image={image}"),
            format!("--fromVersion={from}"),
            "--disable-backup".into(),
        ]);
    }
    arguments
}

fn discard_script(to: &str) -> Script {
    Script::new("delete the new keadm", include_str!("discard.sh"))
        .with("new_keadm", NEW_KEADM)
        .with("to", to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_has_the_form_of_the_targets_keadm() {
        let line = |to: &str| {
            let image = Image::choose(None, &[], "v1.19.2", to);
            upgrade_arguments("v1.19.2", &to.parse().unwrap(), &image).join(" ")
        };

        assert_eq!(
            line("v1.20.0"),
            "upgrade edge --toVersion=v1.20.0 --image=kubeedge/installation-package:v1.20.0 \
             --fromVersion=v1.19.2 --disable-backup"
        );
        assert_eq!(
            line("v1.21.0"),
            "upgrade edge --toVersion=v1.21.0 --image=kubeedge/installation-package --force"
        );
    }

    #[test]
    fn the_version_is_edgecores_and_not_its_kubelets() {
        assert_eq!(KeadmUpgrade.version("v1.32.10-kubeedge-v1.23.1"), "v1.23.1");
    }
}
