//! The flags that configure the site role: how hosts are reached, and where their software comes from.

use clap::Args;
use muster_agent::{Source, Sources};
use serde::{Deserialize, Serialize};

use super::SshFlags;
use crate::error::{Error, Result};
use crate::state::StateDir;

#[derive(Args)]
pub(crate) struct SiteFlags {
    #[command(flatten)]
    pub(crate) ssh: SshFlags,
    #[command(flatten)]
    pub(crate) sources: SourceFlags,
}

#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Software for hosts")]
pub(crate) struct SourceFlags {
    /// Where keadm's release archives and checksum files are [default: KubeEdge's releases on GitHub]
    #[arg(long, value_name = "FOLDER|URL")]
    pub(crate) keadm_from: Option<String>,
    /// Image archives, with checksum files, to import on hosts that reach no registry
    #[arg(long, value_name = "FOLDER|URL")]
    pub(super) images_from: Option<String>,
}

impl SourceFlags {
    /// The same from any folder.
    pub(crate) fn settled(&self) -> Self {
        let settle = |text: &String| {
            std::fs::canonicalize(text)
                .map_or_else(|_| text.clone(), |path| path.display().to_string())
        };
        Self {
            keadm_from: self.keadm_from.as_ref().map(settle),
            images_from: self.images_from.as_ref().map(settle),
        }
    }

    /// These flags, with an earlier command's in place of those that are left out.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            keadm_from: self.keadm_from.or(earlier.keadm_from),
            images_from: self.images_from.or(earlier.images_from),
        }
    }

    pub(crate) fn sources(&self, state: &StateDir) -> Result<Sources> {
        let source = |flag: &str, text: &String| match std::fs::canonicalize(text) {
            _ if text.starts_with("http://") || text.starts_with("https://") => {
                Ok(Source::Url(text.clone()))
            }
            Ok(path) if path.is_dir() => Ok(Source::Folder(path)),
            _ => Err(Error::bad_input(format!(
                "{flag} {text} is neither a folder nor an http(s) URL"
            ))),
        };
        Ok(Sources {
            keadm: self
                .keadm_from
                .as_ref()
                .map(|text| source("--keadm-from", text))
                .transpose()?,
            images: self
                .images_from
                .as_ref()
                .map(|text| source("--images-from", text))
                .transpose()?,
            cache: state.folder("cache")?,
        })
    }
}
