//! Writes user-data where the flags say, and in the form that they say.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use muster_agent::UserDataBuilder;
use muster_messages::job::{Profile, Render, RenderTarget};
use muster_messages::value::Namespace;
use muster_render::package;

use crate::error::{Error, Result, with_file};
use crate::state::create_private_dir;

/// The flags that say where user-data goes, and in which form.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// Write one file for each machine to this directory [default: standard output]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compress the user-data. cloud-init decompresses it automatically
    #[arg(long)]
    gzip: bool,
    /// Encode the user-data in base64
    #[arg(long)]
    base64: bool,
    /// Write a cloud-init NoCloud seed image (ISO 9660)
    #[arg(long, conflicts_with = "base64")]
    seed: bool,
    /// Store the user-data in a Secret named after the machine. With --workload, the Secret is in the management cluster
    #[arg(long, conflicts_with_all = ["out", "gzip", "base64", "seed"])]
    pub(super) secret: bool,
    /// Namespace for --secret [default: that of --workload, or else "default"]
    #[arg(long, value_name = "NAME", requires = "secret")]
    namespace: Option<Namespace>,
}

impl OutputFlags {
    pub(super) fn is_stdout(&self) -> bool {
        self.out.is_none() && !self.secret
    }

    pub(super) fn write_into(&self, render: &mut Render) {
        let settings = &mut render.settings;
        settings.gzip |= self.gzip;

        if !self.secret {
            settings.namespace = None;
        } else if self.namespace.is_some() {
            settings.namespace.clone_from(&self.namespace);
        }
    }

    /// Makes sure that the job's results have somewhere to go, before any token is created.
    pub(super) fn prepare(&self, render: &Render) -> Result<()> {
        if self.seed && render.settings.profile == Profile::Openshift {
            return Err(Error::bad_input(
                "Ignition does not support NoCloud seed images; remove --seed",
            ));
        }
        if let Some(directory) = &self.out {
            return create_private_dir(directory);
        }
        if self.secret {
            return Ok(());
        }

        if render.machines.len() > 1 {
            return Err(Error::bad_input(
                "only one machine's user-data can go to standard output; pass --out DIR",
            ));
        }
        let is_binary = self.seed || (render.settings.gzip && !self.base64);
        if is_binary && io::stdout().is_terminal() {
            return Err(Error::bad_input(
                "the output is binary, so it is not printed to a terminal; redirect it, or \
                 pass --out DIR",
            ));
        }
        Ok(())
    }

    /// Writes one machine's user-data. Returns its file, or `None` for standard output.
    pub(super) fn write(
        &self,
        render: &Render,
        machine: &RenderTarget,
        user_data: Vec<u8>,
    ) -> Result<Option<PathBuf>> {
        let bytes = if self.seed {
            UserDataBuilder::seed_image(machine, &user_data)?
        } else if self.base64 {
            (package::base64(&user_data) + "\n").into_bytes()
        } else {
            user_data
        };

        let Some(directory) = &self.out else {
            write_to_stdout(&bytes).map_err(with_file(Path::new("standard output")))?;
            return Ok(None);
        };
        let path = directory.join(format!("{}.{}", machine.name, self.extension(render)));
        replace_file(directory, &path, &bytes).map_err(with_file(&path))?;
        Ok(Some(path))
    }

    fn extension(&self, render: &Render) -> String {
        if self.seed {
            return "iso".to_owned();
        }

        let mut extension = match render.settings.profile {
            Profile::Openshift => "ign".to_owned(),
            _ => "yaml".to_owned(),
        };
        if render.settings.gzip {
            extension += ".gz";
        }
        if self.base64 {
            extension += ".b64";
        }
        extension
    }
}

fn write_to_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes)?;
    stdout.flush()
}

/// Renames a new file into place, so that it is never partial and never has an older file's mode.
fn replace_file(directory: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
