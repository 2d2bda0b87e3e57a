//! A document as a tree of strings, with line numbers.

use std::rc::Rc;

/// A value and the line on which it starts. YAML aliases share their anchor's node.
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) content: Content,
}

/// What a node holds. Every scalar but null is text, whatever it looks like.
pub(crate) enum Content {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    Map(Vec<Entry>),
}

/// One key of a mapping, with its value.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    /// The line of the key. The value may start below it.
    pub(crate) line: usize,
    pub(crate) value: Rc<Node>,
}

impl Node {
    /// Returns the entries of a mapping. Any other node has none.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    /// Returns the items, if this is a list.
    pub(crate) fn items(&self) -> Option<&[Rc<Node>]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    /// Returns the text, if this is a scalar other than null.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Counts this node and all nodes below it, including the keys of mappings.
    pub(crate) fn size(&self) -> usize {
        let below = match &self.content {
            Content::List(items) => items.iter().map(|item| item.size()).sum(),
            Content::Map(entries) => entries.iter().map(|entry| 1 + entry.value.size()).sum(),
            Content::Null | Content::Text(_) => 0,
        };
        1 + below
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// Returns the value of a mapping's key, in any spelling that [`is_spelling_of`] accepts.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .iter()
            .find(|entry| is_spelling_of(&entry.key, key))
            .map(|entry| &*entry.value)
    }

    /// Returns the line of the field at `path`, such as `hosts[2].address`. For a field that is
    /// absent, it returns the line of the nearest ancestor.
    pub(crate) fn line_of(&self, path: &str) -> usize {
        let path = path.trim_start_matches('.');
        let line = match &self.content {
            Content::List(items) => line_in_list(items, path),
            Content::Map(entries) => entries.iter().find_map(|entry| line_in_entry(entry, path)),
            Content::Null | Content::Text(_) => None,
        };
        line.unwrap_or(self.line)
    }
}

/// Follows a path that starts with `[INDEX]`.
fn line_in_list(items: &[Rc<Node>], path: &str) -> Option<usize> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    let index: usize = index.parse().ok()?;
    Some(items.get(index)?.line_of(rest))
}

/// Follows a path that starts with the entry's key.
fn line_in_entry(entry: &Entry, path: &str) -> Option<usize> {
    let rest = path.strip_prefix(&entry.key)?;
    if rest.is_empty() {
        Some(entry.line)
    } else if rest.starts_with(['.', '[']) {
        Some(entry.value.line_of(rest))
    } else {
        None
    }
}

/// Returns whether `given` names the field `key`, ignoring case and any `_` or `-` in `given`.
pub(super) fn is_spelling_of(given: &str, key: &str) -> bool {
    given
        .trim()
        .bytes()
        .filter(|byte| !matches!(byte, b'_' | b'-'))
        .map(|byte| byte.to_ascii_lowercase())
        .eq(key.bytes().map(|byte| byte.to_ascii_lowercase()))
}
