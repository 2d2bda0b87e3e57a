//! Expands `%` tokens, `${VARIABLES}` and `~`.

use std::path::PathBuf;

use ring::digest;

use super::parse::Line;
use super::resolve::Resolver;
use super::{expand_home, home};
use crate::Error;

impl Resolver<'_> {
    pub(super) fn expand(&self, text: &str, line: &Line) -> Result<String, Error> {
        let (mut expanded, mut characters) = (String::new(), text.chars());
        while let Some(c) = characters.next() {
            match c {
                '%' => expanded += &self.token(characters.next().unwrap_or(' '), line)?,
                plain => expanded.push(plain),
            }
        }
        Ok(expanded)
    }

    pub(super) fn path(&self, text: &str, line: &Line) -> Result<PathBuf, Error> {
        let mut parts = text.split("${");
        let mut path = self.expand(parts.next().unwrap_or_default(), line)?;
        for part in parts {
            let (name, rest) = part
                .split_once('}')
                .ok_or_else(|| line.error("a ${ is not closed"))?;
            path += &std::env::var(name)
                .map_err(|_| line.error(format!("the variable {name} is not set")))?;
            path += &self.expand(rest, line)?;
        }
        Ok(expand_home(&path))
    }

    fn token(&self, letter: char, line: &Line) -> Result<String, Error> {
        Ok(match letter {
            '%' => "%".to_owned(),
            'h' => self.host_name(),
            'n' => self.destination.host.clone(),
            'k' => self
                .word("hostkeyalias")
                .unwrap_or(&self.destination.host)
                .to_owned(),
            'p' => self.port()?.to_string(),
            'r' => self.user(),
            'u' => self.local_user.to_owned(),
            'd' => home().display().to_string(),
            'i' => rustix::process::getuid().as_raw().to_string(),
            'l' => rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
            'L' => self
                .token('l', line)?
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned(),
            'C' => {
                let hash = digest::digest(
                    &digest::SHA1_FOR_LEGACY_USE_ONLY,
                    self.expand("%l%h%p%r", line)?.as_bytes(),
                );
                hex::encode(hash)
            }
            other => return Err(line.error(format!("Muster does not expand %{other}"))),
        })
    }
}
