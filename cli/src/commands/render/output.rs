//! Where user-data goes, and in which form.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use muster_agent::Press;
use muster_messages::job::{Blank, Profile, Render};
use muster_messages::value::Namespace;
use muster_render::package;

use crate::error::{Error, Result, with_file};

#[derive(clap::Args)]
#[command(next_help_heading = "Output [default: standard output]")]
pub(super) struct OutputFlags {
    /// Write a file for each machine in this folder, with mode 0600
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Compress it, which cloud-init undoes by itself
    #[arg(long)]
    gzip: bool,
    /// Encode it in base64
    #[arg(long)]
    base64: bool,
    /// Make it a NoCloud seed image, in ISO 9660
    #[arg(long, conflicts_with = "base64")]
    seed: bool,
    /// Store it in the cluster, in a Secret named after the machine, as Cluster API reads it
    #[arg(long, conflicts_with_all = ["out", "gzip", "base64", "seed"])]
    pub(super) secret: bool,
    /// That Secret's namespace [default: default]
    #[arg(long, value_name = "NAME", requires = "secret")]
    namespace: Option<Namespace>,
}

impl OutputFlags {
    pub(super) fn is_stdout(&self) -> bool {
        self.out.is_none() && !self.secret
    }

    /// Writes these flags into the job, and makes sure beforehand that its results have somewhere to go.
    pub(super) fn prepare(&self, render: &mut Render) -> Result<()> {
        let settings = &mut render.settings;
        settings.gzip |= self.gzip;
        settings.namespace = self
            .namespace
            .clone()
            .or(settings.namespace.take())
            .filter(|_| self.secret);
        let is_binary = self.seed || (settings.gzip && !self.base64);
        let refusal = match &self.out {
            _ if self.seed && settings.profile == Profile::Openshift => {
                "Ignition reads no NoCloud seed image; leave out --seed"
            }
            Some(folder) => return crate::state::make_private(folder),
            None if self.secret => return Ok(()),
            None if render.machines.len() > 1 => {
                "standard output takes one machine's user-data; give --out FOLDER"
            }
            None if is_binary && std::io::stdout().is_terminal() => {
                "this form is not text; redirect it, or give --out FOLDER"
            }
            None => return Ok(()),
        };
        Err(Error::bad_input(refusal))
    }

    /// Returns the file, if there is one.
    pub(super) fn write(
        &self,
        render: &Render,
        machine: &Blank,
        user_data: Vec<u8>,
    ) -> Result<Option<PathBuf>> {
        let kind = if render.settings.profile == Profile::Openshift {
            "ign"
        } else {
            "yaml"
        };
        let packed = if render.settings.gzip { ".gz" } else { "" };
        let (bytes, extension) = match self {
            Self { seed: true, .. } => (Press::seed_image(machine, &user_data)?, "iso".to_owned()),
            Self { base64: true, .. } => (
                (package::base64(&user_data) + "\n").into_bytes(),
                format!("{kind}{packed}.b64"),
            ),
            _ => (user_data, format!("{kind}{packed}")),
        };
        let Some(folder) = &self.out else {
            let mut stdout = std::io::stdout();
            return stdout
                .write_all(&bytes)
                .and_then(|()| stdout.flush())
                .map(|()| None)
                .map_err(with_file(Path::new("standard output")));
        };
        let path = folder.join(format!("{}.{extension}", machine.name));
        // A new file, so that it never has an older one's mode, and is whole or absent.
        let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut file| {
            file.write_all(&bytes)?;
            Ok(file.persist(&path)?)
        });
        written.map_err(with_file(&path))?;
        Ok(Some(path))
    }
}
