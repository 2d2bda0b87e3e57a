//! Reads OpenSSH's client configuration, ssh_config.
//!
//! The existing crates for it lack `Match`, `%` tokens or `Include`.
//!
//! `parse` splits the files into lines, `resolve` picks the lines that apply to one host, and
//! `settings` turns those into values, with the help of `tokens`.

mod destination;
mod home;
mod parse;
mod resolve;
mod settings;
mod tokens;

use std::path::{Path, PathBuf};

pub use destination::Destination;
pub(crate) use home::user_directory;
pub use settings::Settings;

use self::parse::Line;
use self::resolve::Resolver;
use crate::Error;

/// One or more parsed ssh_config files, with everything that they include.
#[derive(Clone, Debug, Default)]
pub struct SshConfig {
    files: Vec<Vec<Line>>,
}

impl SshConfig {
    /// Reads only this file, as `ssh -F` does.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let lines = parse::read_file(path, &user_directory())?;
        Ok(Self { files: vec![lines] })
    }

    /// Reads `~/.ssh/config` and then `/etc/ssh/ssh_config`, where they exist.
    pub fn read_usual() -> Result<Self, Error> {
        let locations = [
            (user_directory(), "config"),
            (PathBuf::from("/etc/ssh"), "ssh_config"),
        ];

        let mut files = Vec::new();
        for (directory, name) in locations {
            let path = directory.join(name);
            if path.exists() {
                files.push(parse::read_file(&path, &directory)?);
            }
        }
        Ok(Self { files })
    }

    /// Returns the settings for a host, as `ssh -G` would print them.
    ///
    /// It runs the command of any `Match exec` that it reaches.
    pub fn resolve(&self, destination: &Destination, local_user: &str) -> Result<Settings, Error> {
        Resolver::run(&self.files, destination, local_user)?.settings()
    }
}
