//! Expands `%` tokens, `${VARIABLES}` and `~`, as the TOKENS section of ssh_config(5) describes.

use std::path::PathBuf;

use ring::digest;

use super::home::{expand_home, home};
use super::parse::Line;
use super::resolve::Resolver;
use crate::Error;

impl Resolver<'_> {
    /// Expands the `%` tokens in `text`, which is on `line`.
    pub(super) fn expand_tokens(&self, text: &str, line: &Line) -> Result<String, Error> {
        let mut expanded = String::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            if character == '%' {
                expanded += &self.token(characters.next().unwrap_or(' '), line)?;
            } else {
                expanded.push(character);
            }
        }
        Ok(expanded)
    }

    /// Expands the tokens, the environment variables and the leading `~` of a path.
    pub(super) fn expand_path(&self, text: &str, line: &Line) -> Result<PathBuf, Error> {
        let mut parts = text.split("${");
        let mut path = self.expand_tokens(parts.next().unwrap_or_default(), line)?;
        for part in parts {
            let Some((name, rest)) = part.split_once('}') else {
                return Err(line.error("a ${ has no closing }"));
            };
            path += &std::env::var(name)
                .map_err(|_| line.error(format!("the variable {name} is not set")))?;
            path += &self.expand_tokens(rest, line)?;
        }
        Ok(expand_home(&path))
    }

    fn token(&self, letter: char, line: &Line) -> Result<String, Error> {
        let alias = &self.destination.host;
        Ok(match letter {
            '%' => "%".to_owned(),
            'h' => self.host_name(),
            'n' => alias.clone(),
            'k' => self.argument("hostkeyalias").unwrap_or(alias).to_owned(),
            'p' => self.port()?.to_string(),
            'r' => self.user().to_owned(),
            'u' => self.local_user.to_owned(),
            'd' => home().display().to_string(),
            'i' => rustix::process::getuid().as_raw().to_string(),
            'l' => local_host_name(),
            'L' => without_domain(&local_host_name()).to_owned(),
            'C' => sha1_hex(&self.expand_tokens("%l%h%p%r", line)?),
            other => return Err(line.error(format!("Muster does not expand %{other}"))),
        })
    }
}

fn local_host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}

fn without_domain(host_name: &str) -> &str {
    host_name.split('.').next().unwrap_or_default()
}

fn sha1_hex(text: &str) -> String {
    let hash = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    hex::encode(hash)
}
