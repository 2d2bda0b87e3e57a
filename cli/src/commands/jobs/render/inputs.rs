//! Reads the local files that go into user-data.
//!
//! They may be secret, so a job carries them only encrypted.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use muster_cluster::kubeconfig::Standalone;
use muster_messages::job::{ExtraFile, Profile};
use muster_messages::sealed::RenderInputs;
use muster_messages::value::HostPath;
use muster_render::package;

use crate::error::{Error, Result, with_file};
use crate::flags::parse_pair;
use crate::input::read_text;

/// The flags that name local files.
#[derive(clap::Args)]
#[command(next_help_heading = "Local files")]
pub(super) struct InputFlags {
    /// Copy the file LOCAL to PATH on the machines, with its permissions (repeatable)
    #[arg(long = "file", value_name = "PATH=LOCAL", value_parser = parse_pair::<HostPath, PathBuf>)]
    files: Vec<(HostPath, PathBuf)>,
    /// For openshift-legacy: the cloud provider's configuration file
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<PathBuf>,
    /// For openshift-legacy: the kubelet's bootstrap kubeconfig. With it, Muster needs no access to the cluster
    #[arg(long, value_name = "FILE")]
    bootstrap_kubeconfig: Option<PathBuf>,
    /// For openshift-legacy: file with credentials for container registries [env: OPENSHIFT_DOCKER_CFG holds the credentials themselves]
    #[arg(long, value_name = "FILE")]
    pull_secret: Option<PathBuf>,
    /// CA certificate of --config-server. With both, Muster needs no access to the cluster
    #[arg(long, value_name = "FILE", requires = "config_server")]
    config_server_ca: Option<PathBuf>,
}

impl InputFlags {
    /// Reads the files. It fails if `profile` would ignore one of them.
    pub(super) fn read(&self, profile: Profile) -> Result<RenderInputs> {
        if let Some(flag) = self.unused_flag(profile) {
            return Err(Error::bad_input(format!(
                "the profile {profile} does not use {flag}; remove it, or change --profile"
            )));
        }

        let mut inputs = RenderInputs::default();
        if let Some(path) = &self.config_server_ca {
            inputs.ca = Some(read_unix_text(path)?);
        }
        if let Some(path) = &self.bootstrap_kubeconfig {
            let kubeconfig = read_kubeconfig(path)?;
            inputs.kubeconfig = Some(kubeconfig.text);
            inputs.ca = Some(kubeconfig.ca);
        }
        for (destination, local) in &self.files {
            inputs.files.push(read_extra_file(destination, local)?);
        }
        if let Some(path) = &self.cloud_config {
            inputs.cloud_config = Some(read_unix_text(path)?);
        }
        if let Some(path) = &self.pull_secret {
            inputs.pull_secret = Some(read_unix_text(path)?);
        } else if profile == Profile::OpenshiftLegacy {
            inputs.pull_secret = std::env::var("OPENSHIFT_DOCKER_CFG").ok();
        }
        Ok(inputs)
    }

    /// Returns a given flag that `profile` would ignore.
    fn unused_flag(&self, profile: Profile) -> Option<&'static str> {
        if !self.files.is_empty() && !matches!(profile, Profile::Kubeadm | Profile::Keadm) {
            Some("--file")
        } else if profile == Profile::OpenshiftLegacy {
            None
        } else if self.cloud_config.is_some() {
            Some("--cloud-config")
        } else if self.bootstrap_kubeconfig.is_some() {
            Some("--bootstrap-kubeconfig")
        } else if self.pull_secret.is_some() {
            Some("--pull-secret")
        } else {
            None
        }
    }
}

/// Reads a text file, without the byte order mark and the line endings of Windows.
pub(super) fn read_unix_text(path: &Path) -> Result<String> {
    Ok(read_text(path)?.replace("\r\n", "\n"))
}

/// Reads a kubeconfig, and embeds the files that it refers to.
fn read_kubeconfig(path: &Path) -> Result<Standalone> {
    let directory = path.parent().unwrap_or(Path::new(""));
    Standalone::extract(&read_unix_text(path)?, directory)
        .map_err(|cause| Error::unusable_file(path, cause))
}

/// Reads a file of `--file` byte for byte, with its mode. Binary content is encoded in base64.
fn read_extra_file(destination: &HostPath, local: &Path) -> Result<ExtraFile> {
    let metadata = local.metadata().map_err(with_file(local))?;
    let mode = metadata.permissions().mode() & 0o777;
    let text = String::from_utf8(std::fs::read(local).map_err(with_file(local))?);

    Ok(ExtraFile {
        path: destination.clone(),
        base64: text.is_err(),
        content: text.unwrap_or_else(|binary| package::base64(binary.as_bytes())),
        mode: format!("{mode:04o}").parse().ok(),
    })
}
