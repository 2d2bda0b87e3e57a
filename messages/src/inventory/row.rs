//! One host as unchecked text, which the readers of other programs' formats fill in.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::draft::Draft;
use super::limits::MAX_PROBLEMS_PER_HOST;
use super::listing::Listing;
use super::location::{LocatedProblem, Location};
use crate::job::{HostSettings, SshAccess};
use crate::value::{Address, HostPort, Ip, NodeVersion};

/// The fields of one host, as the file has them. An empty field was not given.
pub(super) struct Row {
    pub(super) location: Location,
    pub(super) name: String,
    pub(super) address: String,
    pub(super) port: String,
    pub(super) user: String,
    pub(super) site: String,
    pub(super) credential: String,
    pub(super) host_key: String,
    pub(super) labels: Vec<(String, String)>,
    pub(super) taints: Vec<String>,
    pub(super) node_ip: Vec<String>,
    pub(super) kubelet_args: Vec<(String, String)>,
    pub(super) ignore_preflight_errors: Vec<String>,
    pub(super) groups: Vec<String>,
    pub(super) version: String,
    /// The locations of the fields that are set elsewhere, such as in a group's variables.
    pub(super) field_locations: Vec<(Field, Location)>,
    /// The problems that the reader has found already.
    pub(super) problems: Vec<LocatedProblem>,
}

/// A field of a [`Row`] that can be invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Field {
    Name,
    Address,
    Port,
    User,
    Site,
    Credential,
    HostKey,
    Labels,
    Taints,
    NodeIp,
    KubeletArgs,
    IgnorePreflightErrors,
}

impl Field {
    /// Returns the name that errors use, which is the name in a job file.
    fn name(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Address => "address",
            Self::Port => "port",
            Self::User => "user",
            Self::Site => "site",
            Self::Credential => "credential",
            Self::HostKey => "hostKey",
            Self::Labels => "labels",
            Self::Taints => "taints",
            Self::NodeIp => "nodeIp",
            Self::KubeletArgs => "kubeletArgs",
            Self::IgnorePreflightErrors => "ignorePreflightErrors",
        }
    }
}

impl Row {
    pub(super) fn new(location: Location) -> Self {
        Self {
            location,
            name: String::new(),
            address: String::new(),
            port: String::new(),
            user: String::new(),
            site: String::new(),
            credential: String::new(),
            host_key: String::new(),
            labels: Vec::new(),
            taints: Vec::new(),
            node_ip: Vec::new(),
            kubelet_args: Vec::new(),
            ignore_preflight_errors: Vec::new(),
            groups: Vec::new(),
            version: String::new(),
            field_locations: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// Records a problem with the whole row.
    pub(super) fn refuse(&mut self, message: impl Into<String>) {
        self.problems.push(self.location.problem("", message));
    }

    /// Sets a field that has one value, or adds the items in `text` to a field that is a list.
    pub(super) fn set(&mut self, field: Field, text: &str) {
        match field {
            Field::Name => text.clone_into(&mut self.name),
            Field::Address => text.clone_into(&mut self.address),
            Field::Port => text.clone_into(&mut self.port),
            Field::User => text.clone_into(&mut self.user),
            Field::Site => text.clone_into(&mut self.site),
            Field::Credential => text.clone_into(&mut self.credential),
            Field::HostKey => text.clone_into(&mut self.host_key),
            Field::Labels => self.add_labels(text),
            Field::Taints => self.taints.extend(split_list(text)),
            Field::NodeIp => self.node_ip.extend(split_list(text)),
            Field::KubeletArgs => self.add_kubelet_args(text),
            Field::IgnorePreflightErrors => self.ignore_preflight_errors.extend(split_list(text)),
        }
    }

    /// Adds the labels in a list of `KEY=VALUE` pairs. Spaces around `=` are ignored.
    pub(super) fn add_labels(&mut self, list: &str) {
        let list = list.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        for pair in split_list(&list) {
            let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
            self.labels.push((key.to_owned(), value.to_owned()));
        }
    }

    /// Adds the kubelet arguments in a list of `KEY=VALUE` pairs. A value may have commas, so only
    /// spaces, semicolons and `|` separate the pairs.
    fn add_kubelet_args(&mut self, list: &str) {
        let pairs = list.split(|c: char| c.is_whitespace() || matches!(c, ';' | '|'));
        for pair in pairs.filter(|pair| !pair.is_empty()) {
            let Some((flag, value)) = pair.split_once('=') else {
                let fix = "write each kubelet argument as KEY=VALUE, with spaces between them";
                let problem = self.problem(Field::KubeletArgs, fix);
                return self.problems.push(problem);
            };
            self.kubelet_args.push((flag.to_owned(), value.to_owned()));
        }
    }

    /// Adds the groups in a list of names.
    pub(super) fn add_groups(&mut self, list: &str) {
        self.groups.extend(split_list(list));
    }

    /// Checks every field, and returns the host with its problems. Notes go to `draft`.
    pub(super) fn check(self, draft: &mut Draft) -> Listing {
        let mut parser = FieldParser {
            row: &self,
            problems: self.problems.clone(),
            draft,
        };

        let (address, port) = parser.address_and_port();
        let name = match self.name.parse::<Ip>() {
            Ok(_) => None,
            Err(_) => parser.name(Field::Name, &self.name),
        };
        let host_key = parser.optional(Field::HostKey, &self.host_key);
        let settings = HostSettings {
            reach: SshAccess {
                site: parser.name(Field::Site, &self.site),
                user: parser.optional(Field::User, &self.user),
                port,
                credential: parser.optional(Field::Credential, &self.credential),
            },
            labels: parser.pairs(Field::Labels, &self.labels),
            taints: parser.list(Field::Taints, &self.taints),
            node_ip: parser.optional(Field::NodeIp, &self.node_ip.join(",")),
            kubelet_args: parser.pairs(Field::KubeletArgs, &self.kubelet_args),
            ignore_preflight_errors: parser
                .list(Field::IgnorePreflightErrors, &self.ignore_preflight_errors),
        };

        let version = parser.version();

        let problems = parser.problems;
        Listing {
            location: self.location,
            title: if self.name.is_empty() {
                self.address
            } else {
                self.name
            },
            name,
            address,
            host_key,
            settings,
            version,
            groups: self.groups.into(),
            problems,
        }
    }

    /// Creates a problem at the place where a field was last set.
    fn problem(&self, field: Field, message: impl Into<String>) -> LocatedProblem {
        let set_at = self
            .field_locations
            .iter()
            .rfind(|(other, _)| *other == field);
        let location = set_at.map_or(&self.location, |(_, location)| location);
        location.problem(field.name(), message)
    }
}

/// Splits a list whose items are separated by spaces, commas, semicolons or `|`.
fn split_list(list: &str) -> impl Iterator<Item = String> {
    list.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|'))
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
}

/// Parses the fields of one row. An invalid field gives `None` and a problem.
struct FieldParser<'a> {
    row: &'a Row,
    problems: Vec<LocatedProblem>,
    draft: &'a mut Draft,
}

impl FieldParser<'_> {
    fn address_and_port(&mut self) -> (Option<Address>, Option<NonZeroU16>) {
        let row = self.row;
        let port = self.port(&row.port);

        let text = if row.address.is_empty() {
            // The reader's problem may be the reason that there is no address.
            if !row.problems.is_empty() {
                return (None, port);
            }
            &row.name
        } else {
            &row.address
        };
        if text.is_empty() {
            let message = "this host has no name and no address; add one, or remove the host";
            self.problems.push(row.location.problem("", message));
            return (None, port);
        }

        let Some((address, port_in_address)) = self.check(Field::Address, HostPort::split(text))
        else {
            return (None, port);
        };
        if port.is_some() && port_in_address.is_some() && port != port_in_address {
            let message = "the address includes a different port; give the port only once";
            self.problems.push(row.problem(Field::Port, message));
        }
        (Some(address), port.or(port_in_address))
    }

    fn optional<T: FromStr<Err: Display>>(&mut self, field: Field, text: &str) -> Option<T> {
        if text.is_empty() {
            return None;
        }
        self.check(field, text.parse())
    }

    /// Parses a name after adapting it to Kubernetes, which allows no capitals, spaces or `_`.
    fn name<T: FromStr<Err: Display>>(&mut self, field: Field, text: &str) -> Option<T> {
        let hyphenated = text.replace(|c: char| c.is_whitespace() || c == '_', "-");
        if hyphenated != text {
            let note = "spaces and '_' in the names of hosts and sites are changed to '-'";
            self.draft.note(&self.row.location, note);
        }
        self.optional(field, &hyphenated.to_lowercase())
    }

    /// Parses the version. An invalid one is only noted, because it may be another program's.
    fn version(&mut self) -> Option<NodeVersion> {
        let version = self.row.version.parse().ok();
        if version.is_none() && !self.row.version.is_empty() {
            let note = "a version is read only if it is one of Kubernetes or KubeEdge, such as \
                        v1.34 or v1.34.3";
            self.draft.note(&self.row.location, note);
        }
        version
    }

    fn port(&mut self, text: &str) -> Option<NonZeroU16> {
        // Spreadsheets turn 22 into 22.0 or 22.00.
        let digits = match text.split_once('.') {
            Some((whole, "0" | "00")) if !whole.is_empty() => whole,
            _ => text,
        };
        if digits.is_empty() {
            return None;
        }
        let port = digits
            .parse()
            .map_err(|_| format!("\"{digits:.80}\" is not a number from 1 to 65535"));
        self.check(Field::Port, port)
    }

    /// Parses the items of a list, and keeps one of each.
    fn list<T: FromStr<Err: Display>>(&mut self, field: Field, items: &[String]) -> Vec<T> {
        let mut seen = HashSet::new();
        items
            .iter()
            .filter(|item| seen.insert(*item))
            .filter_map(|item| self.optional(field, item))
            .collect()
    }

    fn pairs<K, V>(&mut self, field: Field, pairs: &[(String, String)]) -> BTreeMap<K, V>
    where
        K: FromStr<Err: Display> + Ord,
        V: FromStr<Err: Display>,
    {
        let mut map = BTreeMap::new();
        for (key, value) in pairs {
            if let Some(key) = self.check(field, key.parse())
                && let Some(value) = self.check(field, value.parse())
            {
                map.insert(key, value);
            }
        }
        map
    }

    fn check<T>(&mut self, field: Field, parsed: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &parsed
            && self.problems.len() < MAX_PROBLEMS_PER_HOST
        {
            self.problems
                .push(self.row.problem(field, error.to_string()));
        }
        parsed.ok()
    }
}
