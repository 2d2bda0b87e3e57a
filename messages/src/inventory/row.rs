//! One host as text, on its way to being checked.

use std::fmt::Display;
use std::str::FromStr;

use super::{Draft, Entry};
use crate::document::Problem;
use crate::job::{Host, HostSettings, Reach};
use crate::value::{HostPort, Ip, LabelKey, LabelValue};

/// An empty field was not given.
#[derive(Clone, Default)]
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
    pub(super) groups: Vec<String>,
}

impl Row {
    /// Reads `KEY=VALUE` pairs, with commas, semicolons or spaces between them.
    pub(super) fn add_labels(&mut self, text: &str) {
        let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let pairs = words(&text).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        self.labels
            .extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;|".contains(c))
        .filter(|word| !word.is_empty())
}

impl Draft {
    pub(super) fn add(&mut self, row: Row) {
        let given = if row.address.is_empty() {
            &row.name
        } else {
            &row.address
        };
        if given.is_empty() {
            return self.refuse(row.line, "this host has neither a name nor an address");
        }
        let place = HostPort::split(given)
            .map_err(|error| self.refuse_field(row.line, "address", error))
            .ok();
        let name = Some(&row.name)
            .filter(|name| name.parse::<Ip>().is_err())
            .map(|name| self.as_name(name))
            .unwrap_or_default();
        let site = self.as_name(&row.site);
        let number = row.port.strip_suffix(".0").unwrap_or(&row.port);
        let port = Some(number)
            .filter(|number| !number.is_empty())
            .and_then(|number| {
                number
                    .parse()
                    .map_err(|_| {
                        self.refuse_field(
                            row.line,
                            "port",
                            format!("{number:?} is not a number from 1 to 65535"),
                        )
                    })
                    .ok()
            });
        let label = |(key, value): &(String, String)| {
            let pair = key
                .parse::<LabelKey>()
                .and_then(|key| Ok((key, value.parse::<LabelValue>()?)));
            pair.map_err(|error| self.refuse_field(row.line, "labels", error))
                .ok()
        };
        let labels = row.labels.iter().filter_map(label).collect();
        let (name, host_key) = (
            self.field(row.line, "name", &name),
            self.field(row.line, "hostKey", &row.host_key),
        );
        let (site, user) = (
            self.field(row.line, "site", &site),
            self.field(row.line, "user", &row.user),
        );
        let credential = self.field(row.line, "credential", &row.credential);

        let Some((address, own_port)) = place else {
            return;
        };
        if port.zip(own_port).is_some_and(|(port, own)| port != own) {
            self.refuse(
                row.line,
                "the address has another port than the one beside it; keep one",
            );
        }
        let reach = Reach {
            site,
            user,
            port: port.or(own_port),
            credential,
        };
        let host = Host {
            name,
            address,
            host_key,
            settings: HostSettings {
                reach,
                labels,
                taints: Vec::new(),
            },
        };
        self.inventory.entries.push(Entry {
            host,
            groups: row.groups,
            line: row.line,
        });
    }

    /// Kubernetes' names have no capitals, spaces or underscores.
    fn as_name(&mut self, text: &str) -> String {
        let name = text
            .split(|c: char| c.is_whitespace() || c == '_')
            .collect::<Vec<_>>()
            .join("-");
        if name != text {
            self.note("spaces and '_' in the names of hosts and sites are read as '-'");
        }
        name.to_lowercase()
    }

    fn field<T: FromStr<Err: Display>>(
        &mut self,
        line: usize,
        field: &str,
        text: &str,
    ) -> Option<T> {
        Some(text)
            .filter(|text| !text.is_empty())?
            .parse()
            .map_err(|error| self.refuse_field(line, field, error))
            .ok()
    }

    fn refuse_field(&mut self, line: usize, field: &str, error: impl Display) {
        self.problems.push(Problem {
            line: Some(line),
            ..Problem::new(field, error.to_string())
        });
    }
}
