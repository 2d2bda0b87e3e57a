//! The flags that say where the software for hosts comes from.

use clap::Args;
use muster_agent::{AgentOptions, Source, Sources};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::state::StateDir;

/// The flags that say where artifacts come from. An embedded job saves them for `muster resume`.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Downloads")]
pub(crate) struct SourceFlags {
    /// Directory or mirror with the kubelet and kubeadm as plain binaries, laid out as dl.k8s.io/release [default: dl.k8s.io/release]
    #[arg(long, value_name = "DIR|URL")]
    pub(crate) kubernetes_from: Option<String>,
    /// Directory or mirror with keadm's release archives and checksums [default: KubeEdge's releases on GitHub]
    #[arg(long, value_name = "DIR|URL")]
    pub(crate) keadm_from: Option<String>,
    /// Directory or URL with container image archives and checksums, to import on air-gapped hosts
    #[arg(long, value_name = "DIR|URL")]
    images_from: Option<String>,
}

impl SourceFlags {
    /// Returns flags that mean the same in any directory.
    pub(crate) fn to_absolute(&self) -> Self {
        Self {
            kubernetes_from: self.kubernetes_from.as_deref().map(canonical_if_path),
            keadm_from: self.keadm_from.as_deref().map(canonical_if_path),
            images_from: self.images_from.as_deref().map(canonical_if_path),
        }
    }

    /// Returns these flags, with an earlier command's in place of those that are not given.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            kubernetes_from: self.kubernetes_from.or(earlier.kubernetes_from),
            keadm_from: self.keadm_from.or(earlier.keadm_from),
            images_from: self.images_from.or(earlier.images_from),
        }
    }

    /// Returns the configuration for an agent on this machine.
    pub(crate) fn to_sources(&self, state: &StateDir) -> Result<Sources> {
        Ok(Sources {
            keadm: parse_source("--keadm-from", self.keadm_from.as_deref())?,
            images: parse_source("--images-from", self.images_from.as_deref())?,
            cache: state.cache()?,
        })
    }

    /// Returns the options that complete [`Self::to_sources`].
    pub(crate) fn to_options(&self) -> Result<AgentOptions> {
        let mut options = AgentOptions::default();
        options.kubernetes = parse_source("--kubernetes-from", self.kubernetes_from.as_deref())?;
        Ok(options)
    }

    /// Returns a given flag that only an agent on this machine could use.
    pub(crate) fn local_only_flag(&self) -> Option<&'static str> {
        self.images_from.as_ref().map(|_| "--images-from")
    }
}

fn canonical_if_path(location: &str) -> String {
    match std::fs::canonicalize(location) {
        Ok(path) => path.display().to_string(),
        Err(_) => location.to_owned(),
    }
}

fn parse_source(flag: &str, location: Option<&str>) -> Result<Option<Source>> {
    let Some(location) = location else {
        return Ok(None);
    };
    if location.starts_with("http://") || location.starts_with("https://") {
        return Ok(Some(Source::Url(location.to_owned())));
    }

    match std::fs::canonicalize(location) {
        Ok(path) if path.is_dir() => Ok(Some(Source::Folder(path))),
        _ => Err(Error::bad_input(format!(
            "{flag} {location} is neither a directory nor an http(s) URL"
        ))),
    }
}
