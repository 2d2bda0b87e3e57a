//! One host as unchecked text, which the readers of other programs' formats fill in.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::Entry;
use super::draft::Draft;
use crate::document::Problem;
use crate::job::{Host, HostSettings, SshAccess};
use crate::value::{HostPort, Ip};

/// The fields of one host, as the file has them. An empty field was not given.
#[derive(Default)]
pub(super) struct Row {
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) address: String,
    pub(super) port: String,
    pub(super) user: String,
    pub(super) site: String,
    pub(super) credential: String,
    pub(super) host_key: String,
    pub(super) labels: Vec<(String, String)>,
    pub(super) node_ip: String,
    pub(super) kubelet_args: Vec<(String, String)>,
    pub(super) ignore_preflight_errors: String,
    pub(super) groups: Vec<String>,
}

impl Row {
    /// Adds the labels in a list of `KEY=VALUE` pairs. Spaces around `=` are ignored.
    pub(super) fn add_labels(&mut self, list: &str) {
        let list = list.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        for pair in split_list(&list) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            self.labels.push((key.to_owned(), value.to_owned()));
        }
    }

    /// Adds the kubelet's arguments in a list of `KEY=VALUE` pairs. A value may hold commas, so only
    /// spaces, semicolons and `|` separate them.
    pub(super) fn add_kubelet_args(&mut self, list: &str) -> Result<(), String> {
        let pairs = list.split(|c: char| c.is_whitespace() || matches!(c, ';' | '|'));
        for pair in pairs.filter(|pair| !pair.is_empty()) {
            let Some((flag, value)) = pair.split_once('=') else {
                return Err(
                    "write each of the kubelet's arguments as KEY=VALUE, with spaces between them"
                        .to_owned(),
                );
            };
            self.kubelet_args.push((flag.to_owned(), value.to_owned()));
        }
        Ok(())
    }

    /// Adds the groups in a list of names.
    pub(super) fn add_groups(&mut self, list: &str) {
        self.groups.extend(split_list(list).map(str::to_owned));
    }

    /// Checks every field, and adds the host and its problems to `draft`.
    pub(super) fn add_to(self, draft: &mut Draft) {
        let line = self.line;
        let address = if self.address.is_empty() {
            &self.name
        } else {
            &self.address
        };
        if address.is_empty() {
            return draft.refuse(line, "this host has neither a name nor an address");
        }

        let mut parser = FieldParser { line, draft };
        let address = parser.check("address", HostPort::split(address));
        let port = parser.port(&self.port);
        let labels = parser.pairs("labels", &self.labels);
        let node_ip = parser.optional(
            "nodeIp",
            &split_list(&self.node_ip).collect::<Vec<_>>().join(","),
        );
        let kubelet_args = parser.pairs("kubeletArgs", &self.kubelet_args);
        let ignore_preflight_errors = split_list(&self.ignore_preflight_errors)
            .filter_map(|name| parser.optional("ignorePreflightErrors", name))
            .collect();
        let name = match self.name.parse::<Ip>() {
            Ok(_) => None,
            Err(_) => parser.name("name", &self.name),
        };
        let host_key = parser.optional("hostKey", &self.host_key);
        let site = parser.name("site", &self.site);
        let user = parser.optional("user", &self.user);
        let credential = parser.optional("credential", &self.credential);

        let Some((address, port_in_address)) = address else {
            return;
        };
        if port.is_some() && port_in_address.is_some() && port != port_in_address {
            draft.refuse(
                line,
                "the address has another port than the one beside it; keep one",
            );
        }

        let settings = HostSettings {
            reach: SshAccess {
                site,
                user,
                port: port.or(port_in_address),
                credential,
            },
            labels,
            taints: Vec::new(),
            node_ip,
            kubelet_args,
            ignore_preflight_errors,
        };
        draft.add(Entry {
            host: Host {
                name,
                address,
                host_key,
                settings,
            },
            groups: self.groups,
            line,
        });
    }
}

/// Splits a list whose items are separated by spaces, commas, semicolons or `|`.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '|'))
        .filter(|item| !item.is_empty())
}

/// Parses the fields of one row. An invalid field gives `None`, and a problem in the draft.
struct FieldParser<'a> {
    line: usize,
    draft: &'a mut Draft,
}

impl FieldParser<'_> {
    fn optional<T: FromStr<Err: Display>>(&mut self, field: &str, text: &str) -> Option<T> {
        if text.is_empty() {
            return None;
        }
        self.check(field, text.parse())
    }

    /// Parses a name after adapting it to Kubernetes, which allows no capitals, spaces or `_`.
    fn name<T: FromStr<Err: Display>>(&mut self, field: &str, text: &str) -> Option<T> {
        let hyphenated = text.replace(|c: char| c.is_whitespace() || c == '_', "-");
        if hyphenated != text {
            self.draft
                .note("spaces and '_' in the names of hosts and sites are read as '-'");
        }
        self.optional(field, &hyphenated.to_lowercase())
    }

    fn port(&mut self, text: &str) -> Option<NonZeroU16> {
        // Spreadsheets turn 22 into 22.0.
        let digits = text.strip_suffix(".0").unwrap_or(text);
        if digits.is_empty() {
            return None;
        }
        let port = digits
            .parse()
            .map_err(|_| format!("{digits:?} is not a number from 1 to 65535"));
        self.check("port", port)
    }

    fn pairs<K, V>(&mut self, field: &str, pairs: &[(String, String)]) -> BTreeMap<K, V>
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

    fn check<T>(&mut self, field: &str, parsed: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &parsed {
            let problem = Problem::new(field, error.to_string()).on_line(self.line);
            self.draft.add_problems([problem]);
        }
        parsed.ok()
    }
}
