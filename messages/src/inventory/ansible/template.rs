//! Fills in plain references to variables, such as `{{ admin }}` or `{{ net.prefix }}.21`.
//!
//! The rest of Jinja is refused, including filters, lookups and conditions.

use std::cell::Cell;

use super::VAULT_HEADER;
use super::variables::{Variable, Variables};
use crate::document;
use crate::document::tree::Content;
use crate::inventory::limits::weight;
use crate::inventory::location::Location;

/// How many references may lead to each other. A cycle exceeds any depth.
const MAX_DEPTH: usize = 32;
/// The most work for the variables of one host, in the units of [`weight`].
const MAX_WORK: usize = 10_000;

const NOT_PLAIN: &str = "this template is not a plain reference such as {{ name }}, and Muster does \
    not evaluate filters, lookups or conditions; write the value itself";

/// Why a value can't be worked out, and where the cause is.
pub(super) struct Unresolved {
    pub(super) location: Location,
    pub(super) message: String,
}

impl Unresolved {
    pub(super) fn new(variable: &Variable, message: impl Into<String>) -> Self {
        Self {
            location: variable.location.clone(),
            message: message.into(),
        }
    }
}

/// The variables that one host can see.
pub(super) struct Scope<'a> {
    pub(super) host: &'a str,
    /// Where the host is first listed.
    pub(super) location: &'a Location,
    /// From the lowest precedence to the highest.
    pub(super) layers: Vec<&'a Variables>,
    work: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(host: &'a str, location: &'a Location) -> Self {
        Self {
            host,
            location,
            layers: Vec::new(),
            work: Cell::new(0),
        }
    }

    /// Adds variables that override the ones so far.
    pub(super) fn extend(&mut self, layers: impl IntoIterator<Item = &'a Variables>) {
        let layers = layers.into_iter();
        self.layers.extend(layers.filter(|layer| !layer.is_empty()));
    }

    /// Returns how much work the host's variables have taken so far.
    pub(super) fn work(&self) -> usize {
        self.work.get()
    }

    /// Returns a variable as it is written.
    pub(super) fn get(&self, name: &str) -> Option<Variable> {
        let host = match name {
            "inventory_hostname" => self.host,
            "inventory_hostname_short" => self.host.split('.').next()?,
            _ => {
                return self
                    .layers
                    .iter()
                    .rev()
                    .find_map(|layer| layer.get(name))
                    .cloned();
            }
        };
        Some(Variable::text(host, self.location))
    }

    /// Returns a single value as text, with its references filled in.
    pub(super) fn text(&self, variable: &Variable) -> Result<String, Unresolved> {
        self.text_at(variable, 0)
    }

    /// Fills in the references in text. A list or a mapping is returned as it is written.
    pub(super) fn resolve(&self, variable: &Variable) -> Result<Variable, Unresolved> {
        self.resolve_at(variable, 0)
    }

    fn text_at(&self, variable: &Variable, depth: usize) -> Result<String, Unresolved> {
        match &self.resolve_at(variable, depth)?.value.content {
            Content::Text(text) => Ok(text.clone()),
            Content::Null => Ok(String::new()),
            Content::List(_) | Content::Map(_) => Err(Unresolved::new(
                variable,
                "expected a single value, not a list or a mapping",
            )),
        }
    }

    fn resolve_at(&self, variable: &Variable, depth: usize) -> Result<Variable, Unresolved> {
        let text = variable.value.text().unwrap_or_default().trim();
        self.check(variable, text, depth)?;
        if !text.contains("{{") {
            return Ok(variable.clone());
        }

        let mut filled = String::new();
        let mut rest = text;
        while let Some((literal, after_start)) = rest.split_once("{{") {
            let Some((expression, after_end)) = after_start.split_once("}}") else {
                return Err(Unresolved::new(variable, "this template has {{ without }}"));
            };
            let target = self.follow(expression.trim(), variable, depth + 1)?;

            // A value that is only one reference may be a list or a mapping.
            if rest.len() == text.len() && literal.is_empty() && after_end.is_empty() {
                return self.resolve_at(&target, depth + 1);
            }
            filled += literal;
            filled += &self.text_at(&target, depth + 1)?;
            rest = after_end;
        }
        Ok(Variable::text(&(filled + rest), &variable.location))
    }

    /// Counts the work for one value, and fails if the value can't or must not be evaluated.
    fn check(&self, variable: &Variable, text: &str, depth: usize) -> Result<(), Unresolved> {
        self.work.set(self.work() + weight(text));
        let message = if depth > MAX_DEPTH {
            "this variable refers to itself, directly or through other variables".to_owned()
        } else if self.work() > MAX_WORK {
            format!("the variables of one host expand to more than {MAX_WORK} values")
        } else if text.starts_with(VAULT_HEADER) {
            "this value is encrypted with Ansible Vault, which Muster does not read; write it in \
             clear text"
                .to_owned()
        } else if text.contains("{%") {
            NOT_PLAIN.to_owned()
        } else {
            return Ok(());
        };
        Err(Unresolved::new(variable, message))
    }

    /// Returns the value that an expression in `referrer` refers to.
    fn follow(
        &self,
        expression: &str,
        referrer: &Variable,
        depth: usize,
    ) -> Result<Variable, Unresolved> {
        let Some((name, keys)) = parse_reference(expression) else {
            return Err(Unresolved::new(referrer, NOT_PLAIN));
        };
        let undefined = |what: &str| {
            let message = format!(
                "{what} is not defined in the inventory, group_vars or host_vars; define it there. \
                 Muster does not read facts, roles or encrypted files"
            );
            Unresolved::new(referrer, message)
        };

        let mut value = self.get(name).ok_or_else(|| undefined(name))?;
        for key in keys {
            let key = match key {
                Key::Literal(key) => key.to_owned(),
                Key::Variable(name) => {
                    self.text_at(&self.get(name).ok_or_else(|| undefined(name))?, depth)?
                }
            };
            let collection = parse_literal(self.resolve_at(&value, depth)?);
            value = element(&collection, &key).ok_or_else(|| undefined(expression))?;
        }
        Ok(value)
    }
}

/// Parses text that is a list or a mapping in Python's syntax, as INI files have them. Any other
/// value is returned unchanged.
pub(super) fn parse_literal(variable: Variable) -> Variable {
    let text = variable.value.text().unwrap_or_default().trim_start();
    if text.starts_with(['[', '{'])
        && !text.starts_with("{{")
        && weight(text) <= MAX_WORK
        && let Ok(value) = document::parse(text)
    {
        return variable.part(&value);
    }
    variable
}

fn element(collection: &Variable, key: &str) -> Option<Variable> {
    let value = match &collection.value.content {
        Content::Map(entries) => &entries.iter().rfind(|entry| entry.key == key)?.value,
        Content::List(items) => items.get(key.parse::<usize>().ok()?)?,
        Content::Text(_) | Content::Null => return None,
    };
    Some(collection.part(value))
}

/// One step into a list or a mapping.
enum Key<'a> {
    /// `.key`, `['key']` or `[0]`
    Literal(&'a str),
    /// `[name]`
    Variable(&'a str),
}

/// Parses a variable's name and the keys after it.
fn parse_reference(expression: &str) -> Option<(&str, Vec<Key<'_>>)> {
    let (name, mut rest) = split_word(expression)?;

    let mut keys = Vec::new();
    while !rest.is_empty() {
        if let Some(after_dot) = rest.strip_prefix('.') {
            let (key, after) = split_word(after_dot)?;
            keys.push(Key::Literal(key));
            rest = after;
        } else {
            let (inside, after) = rest.strip_prefix('[')?.split_once(']')?;
            keys.push(parse_subscript(inside.trim())?);
            rest = after;
        }
    }
    Some((name, keys))
}

fn parse_subscript(text: &str) -> Option<Key<'_>> {
    for quote in ['"', '\''] {
        if let Some(key) = text
            .strip_prefix(quote)
            .and_then(|text| text.strip_suffix(quote))
        {
            return Some(Key::Literal(key));
        }
    }
    match split_word(text)? {
        (index, "") if index.parse::<usize>().is_ok() => Some(Key::Literal(index)),
        (name, "") => Some(Key::Variable(name)),
        _ => None,
    }
}

/// Splits off the letters, digits and `_` at the start, of which there must be at least one.
fn split_word(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    (!word.is_empty()).then_some((word, rest))
}
