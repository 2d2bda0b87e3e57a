//! Turns a tree into typed values. A problem is recorded and reading continues, so that one pass
//! finds them all.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use super::Problem;
use super::tree::{Content, Entry, Node, is_spelling_of};

/// The most problems that are recorded. Aliases can repeat one mistake a million times.
const MAX_PROBLEMS: usize = 10_000;
/// The most characters of a key that a problem's path shows.
const MAX_KEY_CHARS: usize = 400;
/// The most edits between an unknown key and a field that is suggested in its place.
const MAX_TYPO_DISTANCE: usize = 2;
/// Unknown keys under which people try to write secrets.
const SECRET_KEYS: [&str; 4] = ["password", "passphrase", "privatekey", "token"];

/// A type that can be read from a document.
pub trait Read: Sized {
    /// Reads the value. `None` means that a problem has been recorded through `field`.
    fn read(field: Field<'_>) -> Option<Self>;
}

/// The state that all fields of one document share.
#[derive(Default)]
pub(super) struct Context {
    problems: RefCell<Vec<Problem>>,
    /// Why the document is not Unicode, if it was decoded by a fallback.
    encoding_problem: Option<Problem>,
}

impl Context {
    pub(super) fn with_encoding_problem(problem: Problem) -> Self {
        Self {
            encoding_problem: Some(problem),
            ..Self::default()
        }
    }

    /// Reads `root` as a `T`, or lists all problems in the order of their lines.
    pub(super) fn read<T: Read>(self, root: &Node) -> Result<T, Vec<Problem>> {
        let value = T::read(Field {
            node: root,
            path: String::new(),
            context: &self,
        });

        let mut problems = self.problems.into_inner();
        if !problems.is_empty() {
            problems.sort_by_key(|problem| problem.line);
            return Err(problems);
        }
        value.ok_or(problems)
    }

    fn add_problem(&self, problem: Problem) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            problems.push(problem);
        }
    }
}

/// A value in a document, with its path.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a Node,
    path: String,
    context: &'a Context,
}

impl<'a> Field<'a> {
    /// Parses a scalar with its type's [`FromStr`]. Null is parsed as the empty string.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        let text = match &self.node.content {
            Content::Text(text) => text,
            Content::Null => "",
            Content::List(_) | Content::Map(_) => return self.refuse("expected a single value"),
        };
        match text.parse() {
            Ok(value) => Some(value),
            Err(error) => self.refuse(error),
        }
    }

    /// Reads a mapping with known keys. Any key that `read` does not ask for is a problem.
    pub fn record<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> Option<T>) -> Option<T> {
        let mut fields = Fields {
            parent: self.clone(),
            entries: self.unique_entries()?,
            known: Vec::new(),
            consumed: Vec::new(),
        };
        let value = read(&mut fields);
        fields.refuse_unknown();
        value
    }

    /// Returns whether the value is null, which [`Self::parse`] can't tell from an empty string.
    pub(crate) fn is_null(&self) -> bool {
        self.node.is_null()
    }

    /// Records a problem with this value, and returns `None` for the caller to pass on.
    pub fn refuse<T>(&self, message: impl Display) -> Option<T> {
        self.refuse_at(self.node.line, message);
        None
    }

    /// Records a problem whose `field` is a path below this value, on that field's line.
    pub(crate) fn note(&self, problem: Problem) {
        let line = self.node.line_of(&problem.field);
        let mut problems = self.context.problems.borrow_mut();
        problems.push(problem.on_line(line));
    }

    /// Records a problem with this value if the document is not Unicode.
    pub(super) fn require_unicode(&self) {
        if let Some(problem) = &self.context.encoding_problem {
            self.context.add_problem(Problem {
                field: self.path.clone(),
                ..problem.clone()
            });
        }
    }

    fn refuse_at(&self, line: usize, message: impl Display) {
        let problem = Problem::new(&self.path, message.to_string());
        self.context.add_problem(problem.on_line(line));
    }

    /// Returns the entries of a mapping. A repeated key is a problem, and is left out.
    fn unique_entries(&self) -> Option<Vec<&'a Entry>> {
        let Content::Map(entries) = &self.node.content else {
            return self.refuse("expected a mapping of KEY: VALUE pairs");
        };

        let mut line_by_key = HashMap::new();
        let mut unique = Vec::new();
        for entry in entries {
            match line_by_key.insert(&entry.key, entry.line) {
                None => unique.push(entry),
                Some(earlier) => {
                    let message = format!("also given on line {earlier}; keep one of them");
                    self.child(entry).refuse_at(entry.line, message);
                }
            }
        }
        Some(unique)
    }

    /// Returns the value of one of this mapping's entries.
    fn child(&self, entry: &'a Entry) -> Self {
        let key: String = entry.key.chars().take(MAX_KEY_CHARS).collect();
        Self {
            node: &entry.value,
            path: self.path_to(key.escape_debug()),
            context: self.context,
        }
    }

    fn path_to(&self, key: impl Display) -> String {
        if self.path.is_empty() {
            key.to_string()
        } else {
            format!("{}.{key}", self.path)
        }
    }
}

/// The entries of a mapping that [`Field::record`] is reading.
///
/// Keys match in any letter case, and may have `_` or `-` between their words.
pub struct Fields<'a> {
    parent: Field<'a>,
    entries: Vec<&'a Entry>,
    /// The keys that the reader has asked for.
    known: Vec<&'a str>,
    /// The keys that have been read, as the document spells them.
    consumed: Vec<&'a str>,
}

impl<'a> Fields<'a> {
    /// Reads a field that may be absent or null.
    pub fn optional<T: Read>(&mut self, key: &'static str) -> Option<T> {
        T::read(self.consume(key)?)
    }

    /// Reads a field, or returns its type's default if it is absent or null.
    pub fn or_default<T: Read + Default>(&mut self, key: &'static str) -> T {
        self.optional(key).unwrap_or_default()
    }

    /// Reads a field, and records a problem if it is absent or null.
    pub fn required<T: Read>(&mut self, key: &'static str) -> Option<T> {
        let Some(field) = self.consume(key) else {
            let problem = Problem::new(self.parent.path_to(key), "missing; this field is required");
            let line = self.parent.node.line_of(key);
            self.parent.context.add_problem(problem.on_line(line));
            return None;
        };
        T::read(field)
    }

    /// Records a problem with a field, if it is present.
    pub(crate) fn refuse<T>(&mut self, key: &'static str, message: &str) -> Option<T> {
        self.consume(key)?.refuse(message)
    }

    /// Accepts the remaining keys unread, for when their meaning is unclear or does not matter.
    pub fn skip_rest(&mut self) {
        let keys = self.entries.iter().map(|entry| entry.key.as_str());
        self.consumed.extend(keys);
    }

    /// Returns which of a field's `names` the mapping uses, or the first if it uses none.
    pub(crate) fn key_in_use(&self, names: &[&'static str]) -> &'static str {
        let used = names.iter().find(|name| self.entry(name).is_some());
        used.or(names.first()).copied().unwrap_or_default()
    }

    /// Marks a key as read, and returns its value unless that is absent or null.
    fn consume(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        let entry = self.entry(key)?;
        self.consumed.push(&entry.key);

        if entry.value.is_null() {
            return None;
        }
        Some(self.parent.child(entry))
    }

    fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries
            .iter()
            .find(|entry| is_spelling_of(&entry.key, key))
            .copied()
    }

    /// Records a problem for each key that has not been read.
    fn refuse_unknown(&self) {
        for entry in &self.entries {
            if !self.consumed.contains(&entry.key.as_str()) {
                let message = unknown_key_message(&entry.key, &self.known);
                self.parent.child(entry).refuse_at(entry.line, message);
            }
        }
    }
}

fn unknown_key_message(key: &str, known: &[&str]) -> String {
    if let Some(name) = known.iter().find(|name| is_spelling_of(key, name)) {
        return format!("{name} is given twice; keep one of them");
    }

    let key = key.to_lowercase();
    if SECRET_KEYS.contains(&key.as_str()) {
        return "unknown field; secrets are never written in this file. Muster reads them from a \
                separate file, an environment variable or a prompt"
            .to_owned();
    }

    let closest = known
        .iter()
        .map(|name| (strsim::osa_distance(&key, &name.to_lowercase()), name))
        .min();
    match closest {
        Some((..=MAX_TYPO_DISTANCE, name)) => format!("unknown field; did you mean {name}?"),
        _ => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

/// Reads an invalid item of a list as `None`, so that the other items keep their positions.
impl<T: Read> Read for Option<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        Some(T::read(field))
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        let Some(items) = field.node.items() else {
            return field.refuse("expected a list");
        };

        let mut values = Vec::new();
        for (index, node) in items.iter().enumerate() {
            values.extend(T::read(Field {
                node,
                path: format!("{}[{index}]", field.path),
                context: field.context,
            }));
        }
        Some(values)
    }
}

impl<K: FromStr<Err: Display> + Ord, V: Read> Read for BTreeMap<K, V> {
    fn read(field: Field<'_>) -> Option<Self> {
        let mut map = BTreeMap::new();
        for entry in field.unique_entries()? {
            let child = field.child(entry);
            let key = entry.key.parse::<K>();
            if let Err(error) = &key {
                child.refuse_at(entry.line, error);
            }
            // The value is read even if the key is invalid, so that its problems are listed too.
            if let (Ok(key), Some(value)) = (key, V::read(child)) {
                map.insert(key, value);
            }
        }
        Some(map)
    }
}
