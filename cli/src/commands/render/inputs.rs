//! The local files that go into user-data. They may be secret, so a job carries them only encrypted.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use muster_cluster::kubeconfig::Standalone;
use muster_messages::document::decode;
use muster_messages::job::{ExtraFile, Profile};
use muster_messages::ticket::RenderInputs;
use muster_messages::value::HostPath;
use muster_render::package;

use crate::error::{Error, Result, with_file};
use crate::flags::pair;

#[derive(clap::Args)]
#[command(next_help_heading = "Local files")]
pub(super) struct InputFlags {
    /// Copy a local file to the machines, with its mode; may be repeated
    #[arg(long = "file", value_name = "PATH=LOCAL", value_parser = pair::<HostPath, PathBuf>)]
    files: Vec<(HostPath, PathBuf)>,
    /// Legacy: the cloud provider's configuration
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<PathBuf>,
    /// Legacy: the kubelet's first kubeconfig. With it, no cluster is needed
    #[arg(long, value_name = "FILE")]
    bootstrap_kubeconfig: Option<PathBuf>,
    /// Legacy: the registries' credentials [env: OPENSHIFT_DOCKER_CFG holds them itself]
    #[arg(long, value_name = "FILE")]
    pull_secret: Option<PathBuf>,
    /// The CA of --config-server. With both, no cluster is needed
    #[arg(long, value_name = "FILE", requires = "config_server")]
    config_server_ca: Option<PathBuf>,
}

impl InputFlags {
    pub(super) fn read(&self, profile: Profile) -> Result<RenderInputs> {
        let is_legacy = profile == Profile::OpenshiftLegacy;
        let unused = [
            (
                "--file",
                !self.files.is_empty() && !matches!(profile, Profile::Kubeadm | Profile::Keadm),
            ),
            ("--cloud-config", self.cloud_config.is_some() && !is_legacy),
            (
                "--bootstrap-kubeconfig",
                self.bootstrap_kubeconfig.is_some() && !is_legacy,
            ),
            ("--pull-secret", self.pull_secret.is_some() && !is_legacy),
        ];
        if let Some((flag, _)) = unused.iter().find(|(_, is_unused)| *is_unused) {
            return Err(Error::bad_input(format!(
                "the profile {profile} has no use for {flag}; check --profile"
            )));
        }
        let text = |path: &Option<PathBuf>| path.as_deref().map(text_of).transpose();
        let (kubeconfig, ca) = self
            .bootstrap_kubeconfig
            .as_deref()
            .map(kubeconfig)
            .transpose()?
            .map(|own| (own.text, own.ca))
            .unzip();
        Ok(RenderInputs {
            files: self
                .files
                .iter()
                .map(|(path, local)| file(path, local))
                .collect::<Result<_>>()?,
            cloud_config: text(&self.cloud_config)?,
            pull_secret: text(&self.pull_secret)?.or_else(|| {
                std::env::var("OPENSHIFT_DOCKER_CFG")
                    .ok()
                    .filter(|_| is_legacy)
            }),
            ca: ca.or(text(&self.config_server_ca)?),
            kubeconfig,
        })
    }
}

/// Without what an editor on Windows adds.
pub(super) fn text_of(path: &Path) -> Result<String> {
    Ok(decode(&std::fs::read(path).map_err(with_file(path))?).replace("\r\n", "\n"))
}

fn kubeconfig(path: &Path) -> Result<Standalone> {
    let unusable = |cause| Error::bad_input(format!("could not use {}: {cause}", path.display()));
    Standalone::extract(&text_of(path)?, path.parent().unwrap_or(Path::new(""))).map_err(unusable)
}

/// Byte for byte.
fn file(path: &HostPath, local: &Path) -> Result<ExtraFile> {
    let mode = local
        .metadata()
        .map_err(with_file(local))?
        .permissions()
        .mode()
        & 0o777;
    let (content, base64) = match String::from_utf8(std::fs::read(local).map_err(with_file(local))?)
    {
        Ok(text) => (text, false),
        Err(binary) => (package::base64(binary.as_bytes()), true),
    };
    Ok(ExtraFile {
        path: path.clone(),
        content,
        base64,
        mode: format!("{mode:04o}").parse().ok(),
    })
}
