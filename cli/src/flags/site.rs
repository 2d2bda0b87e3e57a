//! The flags that configure the site role: how hosts are reached, and where their software comes from.

use std::path::PathBuf;

use clap::Args;
use muster_agent::{Access, KeadmSource, SiteConfig};
use muster_messages::value::SiteName;

use super::SshFlags;
use crate::error::{Error, Result, with_file};
use crate::state::StateDir;

#[derive(Args)]
pub(crate) struct SiteFlags {
    #[command(flatten)]
    pub(crate) ssh: SshFlags,
    #[command(flatten)]
    pub(crate) sources: SourceFlags,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Software for hosts")]
pub(crate) struct SourceFlags {
    /// Where keadm's release archives and checksum files are [default: KubeEdge's releases on GitHub]
    #[arg(long, value_name = "FOLDER|URL")]
    pub(crate) keadm_from: Option<String>,
    /// Image archives, with checksum files, to import on hosts that reach no registry
    #[arg(long, value_name = "FOLDER")]
    pub(super) images_from: Option<PathBuf>,
}

impl SourceFlags {
    fn keadm(&self) -> Result<KeadmSource> {
        match &self.keadm_from {
            None => Ok(KeadmSource::default()),
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => Ok(KeadmSource::Url(url.clone())),
            Some(folder) => match std::fs::canonicalize(folder) {
                Ok(path) if path.is_dir() => Ok(KeadmSource::Folder(path)),
                _ => Err(Error::bad_input(format!("--keadm-from {folder} is neither a folder nor an http(s) URL"))),
            },
        }
    }

    pub(crate) fn config(
        &self,
        state: &StateDir,
        access: Access,
        sites: Vec<SiteName>,
        capacity: usize,
    ) -> Result<SiteConfig> {
        let cache = state.folder("cache")?;
        if let Some(folder) = &self.images_from {
            folder.read_dir().map_err(with_file(folder))?;
        }
        Ok(SiteConfig {
            sites,
            access,
            keadm_from: self.keadm()?,
            images_from: self.images_from.clone(),
            cache,
            capacity,
        })
    }
}
