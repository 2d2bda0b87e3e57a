//! Turns the lines that apply to a host into its settings.

use std::num::NonZeroU16;
use std::path::PathBuf;

use super::expand_home;
use super::parse::Line;
use super::resolve::Resolver;
use crate::Error;

/// What the configuration says of one host, with `~` and `%` tokens expanded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each field is the ssh_config keyword of that name"
)]
pub struct Settings {
    pub host_name: String,
    pub user: String,
    pub port: u16,
    pub identity_files: Vec<PathBuf>,
    /// Whether there is no `IdentityFile` line, not even `none`.
    pub uses_usual_keys: bool,
    pub certificate_files: Vec<PathBuf>,
    pub identities_only: bool,
    /// The agent's socket, from the configuration or from `SSH_AUTH_SOCK`.
    pub identity_agent: Option<PathBuf>,
    pub proxy_jump: Option<String>,
    pub proxy_command: Option<String>,
    pub host_key_alias: Option<String>,
    pub user_known_hosts_files: Vec<PathBuf>,
    pub global_known_hosts_files: Vec<PathBuf>,
    /// `Some(true)` for `yes`, `Some(false)` for `no` and `accept-new`, and `None` for `ask`.
    pub strict_host_key_checking: Option<bool>,
    pub hash_known_hosts: bool,
    /// In seconds.
    pub connect_timeout: Option<u32>,
    /// In seconds.
    pub server_alive_interval: Option<u32>,
    pub server_alive_count_max: u16,
    pub address_family: &'static str,
    /// What `PreferredAuthentications` and the three `…Authentication` keywords leave on.
    pub authentications: Vec<&'static str>,
}

const METHODS: [(&str, &str); 3] = [
    ("publickey", "pubkeyauthentication"),
    ("keyboard-interactive", "kbdinteractiveauthentication"),
    ("password", "passwordauthentication"),
];

impl<'a> Resolver<'a> {
    pub(super) fn settings(&self) -> Result<Settings, Error> {
        let files_or = |keyword, usual: [&str; 2]| match self.first(keyword) {
            Some(line) => self.paths([line]),
            None => Ok(usual.map(expand_home).to_vec()),
        };
        let proxy = |keyword| {
            self.first("proxy")
                .filter(|line| line.keyword == keyword && line.arguments[0] != "none")
        };
        let family = |word: &str| {
            ["any", "inet", "inet6"]
                .into_iter()
                .find(|family| *family == word)
        };
        let period = |keyword| Ok(self.value(keyword, seconds)?.filter(|&seconds| seconds > 0));
        Ok(Settings {
            host_name: self.host_name(),
            user: self.user(),
            port: self.port()?,
            identity_files: self.paths(self.every("identityfile"))?,
            uses_usual_keys: self.first("identityfile").is_none(),
            certificate_files: self.paths(self.every("certificatefile"))?,
            identities_only: self.value("identitiesonly", flag)?.unwrap_or(false),
            identity_agent: self.identity_agent()?,
            proxy_jump: proxy("proxyjump")
                .map(|line| self.expand(&line.arguments[0], line))
                .transpose()?,
            proxy_command: proxy("proxycommand")
                .map(|line| self.expand(&line.raw, line))
                .transpose()?,
            host_key_alias: self.word("hostkeyalias").map(str::to_lowercase),
            user_known_hosts_files: files_or(
                "userknownhostsfile",
                ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"],
            )?,
            global_known_hosts_files: files_or(
                "globalknownhostsfile",
                ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"],
            )?,
            strict_host_key_checking: self.value("stricthostkeychecking", strictness)?.flatten(),
            hash_known_hosts: self.value("hashknownhosts", flag)?.unwrap_or(false),
            connect_timeout: period("connecttimeout")?,
            server_alive_interval: period("serveraliveinterval")?,
            server_alive_count_max: self
                .value("serveralivecountmax", |word| word.parse().ok())?
                .unwrap_or(3),
            address_family: self.value("addressfamily", family)?.unwrap_or("any"),
            authentications: self.authentications()?,
        })
    }

    pub(super) fn port(&self) -> Result<u16, Error> {
        let configured = self.value("port", |word| word.parse().ok().map(NonZeroU16::get))?;
        Ok(self.destination.port.or(configured).unwrap_or(22))
    }

    /// A misspelt value is an error, since it may have been meant to forbid something.
    fn value<T>(
        &self,
        keyword: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let read = |line: &Line| {
            read(&line.arguments[0].to_lowercase()).ok_or_else(|| {
                line.error(format!(
                    "{} is not a value for {}",
                    line.arguments[0], line.keyword
                ))
            })
        };
        self.first(keyword).map(read).transpose()
    }

    fn authentications(&self) -> Result<Vec<&'static str>, Error> {
        let mut methods = Vec::new();
        for (method, keyword) in METHODS {
            let is_on = self.value(keyword, |word| {
                flag(word).or(word.ends_with("bound").then_some(true))
            })?;
            let preferred = self.word("preferredauthentications");
            if is_on != Some(false)
                && preferred.is_none_or(|list| list.split(',').any(|name| name == method))
            {
                methods.push(method);
            }
        }
        Ok(methods)
    }

    fn paths(&self, lines: impl IntoIterator<Item = &'a Line>) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for line in lines {
            for text in line.arguments.iter().filter(|text| *text != "none") {
                paths.extend(Some(self.path(text, line)?).filter(|path| !paths.contains(path)));
            }
        }
        Ok(paths)
    }

    fn identity_agent(&self) -> Result<Option<PathBuf>, Error> {
        let from_variable = |name: &str| {
            Ok(std::env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from))
        };
        match self.word("identityagent") {
            None | Some("SSH_AUTH_SOCK") => from_variable("SSH_AUTH_SOCK"),
            Some(name) if name.starts_with('$') && !name.starts_with("${") => {
                from_variable(&name[1..])
            }
            Some(_) => Ok(self.paths(self.first("identityagent"))?.pop()),
        }
    }
}

fn flag(word: &str) -> Option<bool> {
    match word {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}

fn strictness(word: &str) -> Option<Option<bool>> {
    match word {
        "ask" => Some(None),
        "off" | "accept-new" => Some(Some(false)),
        _ => flag(word).map(Some),
    }
}

/// Reads `90`, `1m30s` or `none`.
fn seconds(word: &str) -> Option<u32> {
    const UNITS: [(char, u32); 5] = [
        ('s', 1),
        ('m', 60),
        ('h', 3600),
        ('d', 86_400),
        ('w', 604_800),
    ];
    if word == "none" {
        return Some(0);
    }
    word.split_inclusive(char::is_alphabetic)
        .try_fold(0_u32, |sum, part| {
            let with_unit = UNITS
                .iter()
                .find_map(|&(unit, size)| Some((part.strip_suffix(unit)?, size)));
            let (number, size) = with_unit.unwrap_or((part, 1));
            sum.checked_add(number.parse::<u32>().ok()?.checked_mul(size)?)
        })
}
