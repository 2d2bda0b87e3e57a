//! Works out one host's settings. As in OpenSSH, the first value found for a keyword wins.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::parse::Line;
use super::{Destination, SshConfig, expand_home, home};
use crate::Error;
use crate::known_hosts::matches_patterns;

/// What the configuration says of one host, with `~` and `%` tokens expanded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is the ssh_config keyword of that name")]
pub struct Settings {
    pub host_name: String,
    pub user: String,
    pub port: u16,
    /// Empty when the usual keys apply.
    pub identity_files: Vec<PathBuf>,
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
    pub connect_timeout: Option<u16>,
    pub address_family: String,
    /// What `PreferredAuthentications` and the three `…Authentication` keywords leave on.
    pub authentications: Vec<&'static str>,
}

const METHODS: [(&str, &str); 3] = [
    ("publickey", "pubkeyauthentication"),
    ("keyboard-interactive", "kbdinteractiveauthentication"),
    ("password", "passwordauthentication"),
];

struct Resolver<'a> {
    destination: &'a Destination,
    local_user: &'a str,
    values: HashMap<&'a str, Vec<&'a Line>>,
    wants_final_pass: bool,
    is_final_pass: bool,
}

impl SshConfig {
    /// The settings that `ssh -G` would print. It runs the commands of any `Match exec` that it reaches.
    pub fn resolve(&self, destination: &Destination, local_user: &str) -> Result<Settings, Error> {
        let values = HashMap::new();
        let mut resolver = Resolver { destination, local_user, values, wants_final_pass: false, is_final_pass: false };
        self.files.iter().try_for_each(|lines| resolver.walk(lines))?;
        if resolver.wants_final_pass {
            resolver.is_final_pass = true;
            self.files.iter().try_for_each(|lines| resolver.walk(lines))?;
        }
        resolver.settings()
    }
}

impl<'a> Resolver<'a> {
    fn walk(&mut self, lines: &'a [Line]) -> Result<(), Error> {
        let mut applies = true;
        for line in lines {
            let keyword = match line.keyword.as_str() {
                // Of these two, whichever comes first is used.
                "proxyjump" | "proxycommand" => "proxy",
                "challengeresponseauthentication" => "kbdinteractiveauthentication",
                other => other,
            };
            match keyword {
                "host" => {
                    let name = if self.is_final_pass { self.host_name() } else { self.destination.host.clone() };
                    applies = matches_patterns(line.arguments.iter().map(String::as_str), &name);
                }
                "match" => applies = self.matches(line)?,
                _ if !applies => {}
                "include" => line.included.iter().try_for_each(|lines| self.walk(lines))?,
                // The final pass matches against the host name, which is therefore fixed by then.
                "hostname" if self.is_final_pass => {}
                _ => self.values.entry(keyword).or_default().push(line),
            }
        }
        Ok(())
    }

    fn matches(&mut self, line: &Line) -> Result<bool, Error> {
        let mut words = line.arguments.iter().flat_map(|word| match word.split_once('=') {
            Some((criterion, value)) if criterion.chars().all(|c| c.is_ascii_alphabetic() || c == '!') => {
                vec![criterion, value]
            }
            _ => vec![word.as_str()],
        });
        let mut all_hold = true;
        while let Some(word) = words.next() {
            let criterion = word.trim_start_matches('!').to_lowercase();
            let mut argument = || words.next().ok_or_else(|| line.error(format!("Match {criterion} has no value")));
            let holds = match criterion.as_str() {
                "all" => true,
                "final" | "canonical" => {
                    self.wants_final_pass |= criterion == "final";
                    self.is_final_pass
                }
                "host" => matches_patterns(argument()?.to_lowercase().split(','), &self.host_name()),
                "originalhost" => {
                    matches_patterns(argument()?.to_lowercase().split(','), &self.destination.host.to_lowercase())
                }
                "user" => matches_patterns(argument()?.split(','), &self.user()),
                "localuser" => matches_patterns(argument()?.split(','), self.local_user),
                "exec" => {
                    let command = self.expand(argument()?, line)?;
                    all_hold && succeeds(&command)
                }
                // Newer criteria, such as tagged and localnetwork, have nothing to match here.
                _ => argument().map(|_| false)?,
            };
            all_hold &= holds != word.starts_with('!');
        }
        Ok(all_hold)
    }

    fn first(&self, keyword: &str) -> Option<&'a Line> {
        self.values.get(keyword)?.first().copied()
    }

    fn word(&self, keyword: &str) -> Option<&'a str> {
        self.first(keyword).map(|line| line.arguments[0].as_str())
    }

    fn flag(&self, keyword: &str) -> Option<bool> {
        match self.word(keyword)?.to_lowercase().as_str() {
            "yes" | "true" => Some(true),
            "no" | "false" | "off" | "accept-new" => Some(false),
            _ => None,
        }
    }

    fn number(&self, keyword: &str) -> Result<Option<u16>, Error> {
        let parse =
            |line: &Line| line.arguments[0].parse().map_err(|_| line.error(format!("{} is not a number", line.raw)));
        self.first(keyword).map(parse).transpose()
    }

    fn host_name(&self) -> String {
        let given = &self.destination.host;
        let name =
            self.word("hostname").map_or_else(|| given.clone(), |name| name.replace("%h", given).replace("%%", "%"));
        name.to_lowercase()
    }

    fn user(&self) -> String {
        self.destination.user.as_deref().or(self.word("user")).unwrap_or(self.local_user).to_owned()
    }

    fn port(&self) -> Result<u16, Error> {
        Ok(self.destination.port.or(self.number("port")?).unwrap_or(22))
    }

    fn expand(&self, text: &str, line: &Line) -> Result<String, Error> {
        let (mut expanded, mut characters) = (String::new(), text.chars());
        while let Some(c) = characters.next() {
            expanded += &match (c, (c == '%').then(|| characters.next()).flatten()) {
                ('%', Some('%')) => "%".to_owned(),
                ('%', Some('h')) => self.host_name(),
                ('%', Some('n')) => self.destination.host.clone(),
                ('%', Some('k')) => self.word("hostkeyalias").unwrap_or(&self.destination.host).to_owned(),
                ('%', Some('p')) => self.port()?.to_string(),
                ('%', Some('r')) => self.user(),
                ('%', Some('u')) => self.local_user.to_owned(),
                ('%', Some('d')) => home().display().to_string(),
                ('%', other) => return Err(line.error(format!("Muster does not expand %{}", other.unwrap_or(' ')))),
                (plain, _) => plain.to_string(),
            };
        }
        Ok(expanded)
    }

    fn path(&self, text: &str, line: &Line) -> Result<PathBuf, Error> {
        let mut parts = text.split("${");
        let mut path = self.expand(parts.next().unwrap_or_default(), line)?;
        for part in parts {
            let (name, rest) = part.split_once('}').ok_or_else(|| line.error("a ${ is not closed"))?;
            path += &std::env::var(name).map_err(|_| line.error(format!("the variable {name} is not set")))?;
            path += &self.expand(rest, line)?;
        }
        Ok(expand_home(&path))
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
        let from_variable = |name: &str| Ok(std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from));
        match self.word("identityagent") {
            None | Some("SSH_AUTH_SOCK") => from_variable("SSH_AUTH_SOCK"),
            Some(name) if name.starts_with('$') && !name.starts_with("${") => from_variable(&name[1..]),
            Some(_) => Ok(self.paths(self.first("identityagent"))?.pop()),
        }
    }

    fn settings(&self) -> Result<Settings, Error> {
        let every = |keyword| self.paths(self.values.get(keyword).into_iter().flatten().copied());
        let files_or = |keyword, usual: [&str; 2]| match self.first(keyword) {
            Some(line) => self.paths([line]),
            None => Ok(usual.map(expand_home).to_vec()),
        };
        let proxy = |keyword| self.first("proxy").filter(|line| line.keyword == keyword && line.arguments[0] != "none");
        let preferred = |method| {
            self.word("preferredauthentications").is_none_or(|list| list.split(',').any(|name| name == method))
        };
        let methods =
            METHODS.into_iter().filter(|&(method, keyword)| preferred(method) && self.flag(keyword) != Some(false));
        Ok(Settings {
            host_name: self.host_name(),
            user: self.user(),
            port: self.port()?,
            identity_files: every("identityfile")?,
            certificate_files: every("certificatefile")?,
            identities_only: self.flag("identitiesonly").unwrap_or(false),
            identity_agent: self.identity_agent()?,
            proxy_jump: proxy("proxyjump").map(|line| self.expand(&line.arguments[0], line)).transpose()?,
            proxy_command: proxy("proxycommand").map(|line| self.expand(&line.raw, line)).transpose()?,
            host_key_alias: self.word("hostkeyalias").map(str::to_lowercase),
            user_known_hosts_files: files_or("userknownhostsfile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])?,
            global_known_hosts_files: files_or(
                "globalknownhostsfile",
                ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"],
            )?,
            strict_host_key_checking: self.flag("stricthostkeychecking"),
            hash_known_hosts: self.flag("hashknownhosts").unwrap_or(false),
            // OpenSSH also takes units and "none" here, which leave Muster's own limit in force.
            connect_timeout: self.number("connecttimeout").ok().flatten().filter(|&seconds| seconds > 0),
            address_family: self.word("addressfamily").unwrap_or("any").to_lowercase(),
            authentications: methods.map(|(method, _)| method).collect(),
        })
    }
}

fn succeeds(command: &str) -> bool {
    Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}
