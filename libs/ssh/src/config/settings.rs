//! Turns the lines that apply to a host into its settings.

use std::num::NonZeroU16;
use std::path::PathBuf;

use super::home::expand_home;
use super::parse::Line;
use super::resolve::{PROXY, Resolver};
use crate::Error;
use crate::host_name::DEFAULT_PORT;

const DEFAULT_USER_KNOWN_HOSTS: [&str; 2] = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const DEFAULT_GLOBAL_KNOWN_HOSTS: [&str; 2] =
    ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];
const DEFAULT_SERVER_ALIVE_COUNT_MAX: u16 = 3;
/// Each authentication method, and the keyword that turns it off.
const AUTHENTICATION_METHODS: [(&str, &str); 3] = [
    ("publickey", "pubkeyauthentication"),
    ("keyboard-interactive", "kbdinteractiveauthentication"),
    ("password", "passwordauthentication"),
];

/// What the configuration says about one host, with `~` and `%` tokens expanded.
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
    /// Whether the default key files apply: there is no `IdentityFile` line, not even `none`.
    pub uses_usual_keys: bool,
    pub certificate_files: Vec<PathBuf>,
    pub identities_only: bool,
    /// The ssh-agent's socket, from the configuration or from `SSH_AUTH_SOCK`.
    pub identity_agent: Option<PathBuf>,
    pub proxy_jump: Option<String>,
    pub proxy_command: Option<String>,
    pub host_key_alias: Option<String>,
    pub user_known_hosts_files: Vec<PathBuf>,
    pub global_known_hosts_files: Vec<PathBuf>,
    /// `Some(true)` for `yes`, `Some(false)` for `no` and `accept-new`, and `None` for `ask`.
    pub strict_host_key_checking: Option<bool>,
    pub hash_known_hosts: bool,
    /// `ConnectTimeout`, in seconds.
    pub connect_timeout: Option<u32>,
    /// `ServerAliveInterval`, in seconds.
    pub server_alive_interval: Option<u32>,
    pub server_alive_count_max: u16,
    /// `any`, `inet` or `inet6`.
    pub address_family: &'static str,
    /// The methods that `PreferredAuthentications` and the three `…Authentication` keywords leave
    /// on.
    pub authentications: Vec<&'static str>,
}

impl Resolver<'_> {
    pub(super) fn settings(&self) -> Result<Settings, Error> {
        Ok(Settings {
            host_name: self.host_name(),
            user: self.user().to_owned(),
            port: self.port()?,
            identity_files: self.paths(self.lines("identityfile"))?,
            uses_usual_keys: self.lines("identityfile").is_empty(),
            certificate_files: self.paths(self.lines("certificatefile"))?,
            identities_only: self.flag("identitiesonly")?,
            identity_agent: self.identity_agent()?,
            proxy_jump: self.proxy("proxyjump", Line::first_argument)?,
            proxy_command: self.proxy("proxycommand", |line| &line.raw_arguments)?,
            host_key_alias: self.argument("hostkeyalias").map(str::to_lowercase),
            user_known_hosts_files: self
                .paths_or("userknownhostsfile", DEFAULT_USER_KNOWN_HOSTS)?,
            global_known_hosts_files: self
                .paths_or("globalknownhostsfile", DEFAULT_GLOBAL_KNOWN_HOSTS)?,
            strict_host_key_checking: self
                .value("stricthostkeychecking", parse_strictness)?
                .flatten(),
            hash_known_hosts: self.flag("hashknownhosts")?,
            connect_timeout: self.seconds("connecttimeout")?,
            server_alive_interval: self.seconds("serveraliveinterval")?,
            server_alive_count_max: self
                .value("serveralivecountmax", |word| word.parse().ok())?
                .unwrap_or(DEFAULT_SERVER_ALIVE_COUNT_MAX),
            address_family: self
                .value("addressfamily", parse_address_family)?
                .unwrap_or("any"),
            authentications: self.authentications()?,
        })
    }

    pub(super) fn port(&self) -> Result<u16, Error> {
        let configured = self.value("port", |word| word.parse().ok().map(NonZeroU16::get))?;
        Ok(self.destination.port.or(configured).unwrap_or(DEFAULT_PORT))
    }

    /// Parses a keyword's argument, in lowercase. One that `parse` refuses is an error, since a
    /// misspelled value may have been meant to forbid something.
    fn value<T>(&self, keyword: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
        let Some(line) = self.first_line(keyword) else {
            return Ok(None);
        };

        let argument = line.first_argument();
        match parse(&argument.to_lowercase()) {
            Some(value) => Ok(Some(value)),
            None => Err(line.error(format!(
                "{argument} is not a valid value for {}",
                line.keyword
            ))),
        }
    }

    /// Reads a keyword that is `no` by default.
    fn flag(&self, keyword: &str) -> Result<bool, Error> {
        Ok(self.value(keyword, parse_flag)?.unwrap_or(false))
    }

    /// Reads a length of time, for which zero means that it is not set.
    fn seconds(&self, keyword: &str) -> Result<Option<u32>, Error> {
        let seconds = self.value(keyword, parse_seconds)?;
        Ok(seconds.filter(|&seconds| seconds > 0))
    }

    /// Reads `ProxyJump` or `ProxyCommand`, unless the other one comes first.
    fn proxy(&self, keyword: &str, value: fn(&Line) -> &str) -> Result<Option<String>, Error> {
        match self.first_line(PROXY) {
            Some(line) if line.keyword == keyword && line.first_argument() != "none" => {
                Ok(Some(self.expand_tokens(value(line), line)?))
            }
            _ => Ok(None),
        }
    }

    fn authentications(&self) -> Result<Vec<&'static str>, Error> {
        let preferred = self.argument("preferredauthentications");

        let mut methods = Vec::new();
        for (method, keyword) in AUTHENTICATION_METHODS {
            let is_enabled = self.value(keyword, parse_method_flag)?.unwrap_or(true);
            let is_listed = preferred.is_none_or(|list| list.split(',').any(|name| name == method));
            if is_enabled && is_listed {
                methods.push(method);
            }
        }
        Ok(methods)
    }

    /// Returns the distinct paths on these lines.
    fn paths(&self, lines: &[&Line]) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for line in lines {
            for argument in line.arguments.iter().filter(|text| *text != "none") {
                let path = self.expand_path(argument, line)?;
                if !paths.contains(&path) {
                    paths.push(path);
                }
            }
        }
        Ok(paths)
    }

    /// Returns the paths on a keyword's first line, or else the defaults.
    fn paths_or(&self, keyword: &str, defaults: [&str; 2]) -> Result<Vec<PathBuf>, Error> {
        match self.first_line(keyword) {
            Some(line) => self.paths(&[line]),
            None => Ok(defaults.map(expand_home).to_vec()),
        }
    }

    fn identity_agent(&self) -> Result<Option<PathBuf>, Error> {
        const DEFAULT_VARIABLE: &str = "SSH_AUTH_SOCK";

        let Some(line) = self.first_line("identityagent") else {
            return Ok(path_from_variable(DEFAULT_VARIABLE));
        };
        let argument = line.first_argument();
        if argument == DEFAULT_VARIABLE {
            return Ok(path_from_variable(DEFAULT_VARIABLE));
        }
        if let Some(name) = argument.strip_prefix('$')
            && !name.starts_with('{')
        {
            return Ok(path_from_variable(name));
        }
        Ok(self.paths(&[line])?.pop())
    }
}

fn path_from_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

fn parse_flag(word: &str) -> Option<bool> {
    match word {
        "yes" | "true" => Some(true),
        "no" | "false" => Some(false),
        _ => None,
    }
}

/// Parses the flag of an authentication method, which may also be `unbound` or `host-bound`.
fn parse_method_flag(word: &str) -> Option<bool> {
    if word.ends_with("bound") {
        return Some(true);
    }
    parse_flag(word)
}

/// Parses a value for [`Settings::strict_host_key_checking`].
fn parse_strictness(word: &str) -> Option<Option<bool>> {
    match word {
        "ask" => Some(None),
        "off" | "accept-new" => Some(Some(false)),
        _ => parse_flag(word).map(Some),
    }
}

fn parse_address_family(word: &str) -> Option<&'static str> {
    let families = ["any", "inet", "inet6"];
    families.into_iter().find(|family| *family == word)
}

/// Parses `90`, `1m30s` or `none`.
fn parse_seconds(word: &str) -> Option<u32> {
    if word == "none" {
        return Some(0);
    }

    let mut total: u32 = 0;
    for part in word.split_inclusive(char::is_alphabetic) {
        let digits = part.trim_end_matches(char::is_alphabetic);
        let unit = match &part[digits.len()..] {
            "" | "s" => 1,
            "m" => 60,
            "h" => 60 * 60,
            "d" => 24 * 60 * 60,
            "w" => 7 * 24 * 60 * 60,
            _ => return None,
        };
        let count: u32 = digits.parse().ok()?;
        total = total.checked_add(count.checked_mul(unit)?)?;
    }
    Some(total)
}
