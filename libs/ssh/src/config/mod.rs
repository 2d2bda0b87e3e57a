//! OpenSSH's client configuration. The crates that read it lack `Match`, `%` tokens or `Include`.

mod parse;
mod resolve;
mod settings;
mod tokens;

use std::path::{Path, PathBuf};
use std::str::FromStr;

pub(crate) use resolve::canonical;
pub use settings::Settings;

use crate::Error;

/// The lines of one or more ssh_config files, with all that they include.
#[derive(Clone, Debug, Default)]
pub struct SshConfig {
    files: Vec<Vec<parse::Line>>,
}

impl SshConfig {
    /// Reads one file alone, as `ssh -F` does.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            files: vec![parse::file(path, &home().join(".ssh"), 0)?],
        })
    }

    /// Reads `~/.ssh/config` and then the system's, where they exist.
    pub fn read_usual() -> Result<Self, Error> {
        let places = [
            (home().join(".ssh"), "config"),
            ("/etc/ssh".into(), "ssh_config"),
        ];
        let present = places
            .iter()
            .filter(|(folder, name)| folder.join(name).exists());
        Ok(Self {
            files: present
                .map(|(folder, name)| parse::file(&folder.join(name), folder, 0))
                .collect::<Result<_, _>>()?,
        })
    }
}

/// A host as a user names it. What is left out comes from the configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// An address, a host name or an alias.
    pub host: String,
    /// The user.
    pub user: Option<String>,
    /// The port.
    pub port: Option<u16>,
}

impl FromStr for Destination {
    type Err = Error;

    /// Reads one hop of `ProxyJump`: `[ssh://][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::Config {
            place: format!("the jump host {text:?}"),
            problem: "write it as [USER@]HOST[:PORT]".into(),
        };
        let rest = text.trim().trim_start_matches("ssh://");
        let (user, rest) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(user, rest)| (Some(user.to_owned()), rest));
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| malformed())?))
            }
            _ => (rest, None),
        };
        let host = host.trim_matches(['[', ']']);
        let is_plain = !host.is_empty()
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
        if is_plain {
            Ok(Self {
                host: host.to_owned(),
                user,
                port,
            })
        } else {
            Err(malformed())
        }
    }
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/")
        .map_or_else(|| path.into(), |rest| home().join(rest))
}
