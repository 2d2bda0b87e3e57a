//! Turns the tree into typed values, noting each problem and going on.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::Problem;
use super::tree::{Content, Entry, Node};

/// Aliases can repeat one mistake a million times.
const MOST_PROBLEMS: usize = 10_000;

/// A type that a document can hold.
pub trait Read: Sized {
    /// Reads the value. `None` means that a problem has been noted on `field`.
    fn read(field: Field<'_>) -> Option<Self>;
}

/// A value in a document, with its place.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a Node,
    path: String,
    problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node, problems: &'a RefCell<Vec<Problem>>) -> Self {
        Self {
            node,
            path: String::new(),
            problems,
        }
    }

    /// Notes a problem with this value.
    pub fn refuse<T>(&self, message: impl Display) -> Option<T> {
        self.refuse_at(self.node.line, message);
        None
    }

    /// Notes a problem whose field is a path below this one.
    pub(crate) fn note(&self, problem: Problem) {
        self.problems.borrow_mut().push(Problem {
            line: Some(self.node.line_of(&problem.field)),
            ..problem
        });
    }

    /// Reads a single value by its type's rule.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        let text = match &self.node.content {
            Content::Text(text) => text,
            Content::Null => "",
            Content::List(_) | Content::Map(_) => return self.refuse("expected a single value"),
        };
        text.parse().map_or_else(|error| self.refuse(error), Some)
    }

    /// Reads a mapping with known keys. Any key that `read` does not ask for is a problem.
    pub fn record<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> Option<T>) -> Option<T> {
        let mut fields = Fields {
            parent: self.clone(),
            entries: self.entries()?,
            known: Vec::new(),
            taken: Vec::new(),
        };
        let value = read(&mut fields);
        for entry in fields
            .entries
            .iter()
            .filter(|entry| !fields.taken.contains(&entry.key.as_str()))
        {
            self.child(entry)
                .refuse_at(entry.line, unknown_field(&entry.key, &fields.known));
        }
        value
    }

    fn entries(&self) -> Option<Vec<&'a Entry>> {
        let Content::Map(entries) = &self.node.content else {
            return self.refuse("expected a mapping of KEY: VALUE");
        };
        let mut first_lines = HashMap::new();
        let is_first = |entry: &&'a Entry| match first_lines.insert(&entry.key, entry.line) {
            Some(line) => {
                self.child(entry)
                    .refuse_at(entry.line, format!("also given on line {line}; keep one"));
                false
            }
            None => true,
        };
        Some(entries.iter().filter(is_first).collect())
    }

    fn child(&self, entry: &'a Entry) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            node: &entry.value,
            path: format!(
                "{}{dot}{}",
                self.path,
                entry
                    .key
                    .chars()
                    .take(400)
                    .collect::<String>()
                    .escape_debug()
            ),
            ..*self
        }
    }

    fn refuse_at(&self, line: usize, message: impl Display) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MOST_PROBLEMS {
            problems.push(Problem {
                line: Some(line),
                ..Problem::new(&self.path, message.to_string())
            });
        }
    }
}

/// Case, `_` and `-` make no difference.
pub(super) fn is_spelling_of(given: &str, key: &str) -> bool {
    given
        .trim()
        .bytes()
        .filter(|byte| !b"_-".contains(byte))
        .map(|byte| byte.to_ascii_lowercase())
        .eq(key.bytes().map(|byte| byte.to_ascii_lowercase()))
}

fn unknown_field(key: &str, known: &[&str]) -> String {
    if let Some(name) = known.iter().find(|name| is_spelling_of(key, name)) {
        return format!("{name} is given twice; keep one");
    }
    let key = key.to_lowercase();
    if ["password", "passphrase", "privatekey", "token"]
        .iter()
        .any(|secret| key == *secret)
    {
        return "unknown field; secrets are never written here, but read from a file, a variable or a prompt"
            .to_owned();
    }
    let closest = known
        .iter()
        .map(|name| (strsim::osa_distance(&key, &name.to_lowercase()), name))
        .min();
    match closest {
        Some((distance, name)) if distance <= 2 => format!("unknown field; did you mean {name}?"),
        _ => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

/// The keys of a mapping that is being read.
pub struct Fields<'a> {
    parent: Field<'a>,
    entries: Vec<&'a Entry>,
    known: Vec<&'a str>,
    /// The keys that have been read, as they are spelled.
    taken: Vec<&'a str>,
}

impl<'a> Fields<'a> {
    /// Reads a field that may be absent or null.
    pub fn optional<T: Read>(&mut self, key: &'static str) -> Option<T> {
        T::read(self.find(key)?)
    }

    /// Reads a field that has a default.
    pub fn or_default<T: Read + Default>(&mut self, key: &'static str) -> T {
        self.optional(key).unwrap_or_default()
    }

    /// Reads a field that must be there.
    pub fn required<T: Read>(&mut self, key: &'static str) -> Option<T> {
        self.find(key)
            .or_else(|| self.missing(key))
            .and_then(T::read)
    }

    /// Notes a problem with a field that is there.
    pub(crate) fn refuse<T>(&mut self, key: &'static str, message: &str) -> Option<T> {
        self.find(key)?.refuse(message)
    }

    /// Accepts the remaining keys unread, for when an earlier problem leaves their meaning open.
    pub(crate) fn skip_rest(&mut self) {
        self.taken
            .extend(self.entries.iter().map(|entry| entry.key.as_str()));
    }

    fn find(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        let entry = self.entry(key)?;
        self.taken.push(&entry.key);
        (!matches!(entry.value.content, Content::Null)).then(|| self.parent.child(entry))
    }

    /// The first of these names for one field that is there, else the first.
    pub(crate) fn called(&self, names: &[&'static str]) -> &'static str {
        names
            .iter()
            .find(|name| self.entry(name).is_some())
            .or(names.first())
            .copied()
            .unwrap_or_default()
    }

    fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries
            .iter()
            .find(|entry| is_spelling_of(&entry.key, key))
            .copied()
    }

    fn missing(&self, key: &str) -> Option<Field<'a>> {
        let path = [self.parent.path.as_str(), key]
            .join(".")
            .trim_start_matches('.')
            .to_owned();
        Field {
            path,
            ..self.parent
        }
        .refuse_at(
            self.parent.node.line_of(key),
            "missing; this field is required",
        );
        None
    }
}

/// Keeps a list's bad items as gaps, so that the others keep their positions.
impl<T: Read> Read for Option<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        Some(T::read(field))
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        let Content::List(items) = &field.node.content else {
            return field.refuse("expected a list");
        };
        let item = |(index, node): (usize, &std::rc::Rc<Node>)| {
            T::read(Field {
                node,
                path: format!("{}[{index}]", field.path),
                problems: field.problems,
            })
        };
        Some(items.iter().enumerate().filter_map(item).collect())
    }
}

impl<K: FromStr<Err: Display> + Ord, V: Read> Read for BTreeMap<K, V> {
    fn read(field: Field<'_>) -> Option<Self> {
        let pair = |entry: &Entry| {
            let child = field.child(entry);
            let key = entry
                .key
                .parse()
                .map_err(|error| child.refuse_at(entry.line, error))
                .ok();
            key.zip(V::read(child))
        };
        Some(field.entries()?.into_iter().filter_map(pair).collect())
    }
}

impl Read for String {
    fn read(field: Field<'_>) -> Option<Self> {
        field.parse()
    }
}

impl Read for bool {
    fn read(field: Field<'_>) -> Option<Self> {
        match field.parse::<String>()?.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            other => field.refuse(format!("{other:?} is neither true nor false")),
        }
    }
}

impl Read for NonZeroU16 {
    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.parse::<String>()?;
        // Spreadsheets and JSON writers turn 22 into 22.0.
        let number = text.trim().strip_suffix(".0").unwrap_or(text.trim());
        number
            .parse()
            .ok()
            .or_else(|| field.refuse(format!("{text:?} is not a whole number from 1 to 65535")))
    }
}

impl Read for u64 {
    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.parse::<String>()?;
        text.trim()
            .parse()
            .ok()
            .or_else(|| field.refuse(format!("{text:?} is not a whole number")))
    }
}
