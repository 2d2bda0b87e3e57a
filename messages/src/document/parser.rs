//! Parses YAML or JSON into a tree, with limits on its depth and size.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

use super::tree::{Content, Entry, Node};
use super::{Problem, hints};

const MAX_DEPTH: usize = 32;
/// The most nodes in a document. An alias counts as everything it stands for, and long text as
/// several nodes, so that a few lines cannot expand without bound.
const MAX_NODES: usize = 3_000_000;
/// How many bytes of text count as one more node.
const BYTES_PER_NODE: usize = 32;
/// The anchor id that the parser gives to a node without an anchor.
const NO_ANCHOR: usize = 0;
/// The key with which YAML merges other mappings into a mapping.
const MERGE_KEY: &str = "<<";

/// Parses text that holds exactly one YAML or JSON document.
pub(crate) fn parse(text: &str) -> Result<Rc<Node>, Problem> {
    parse_optional(text)?.ok_or_else(|| Problem::at(1, "the document is empty"))
}

/// Parses text that holds one YAML or JSON document, or none.
pub(crate) fn parse_optional(text: &str) -> Result<Option<Rc<Node>>, Problem> {
    let escaped = escape_json_for_yaml(text);

    let mut builder = TreeBuilder::default();
    for event in Parser::new_from_str(&escaped) {
        let (event, span) = event.map_err(|error| {
            let message = format!("this is not YAML or JSON: {}", error.info());
            hints::add_to(Problem::at(error.marker().line(), message), text)
        })?;
        let line = span.start.line();
        builder.accept(event, line)?;
        builder.check_limits(line)?;
    }

    let mut documents = builder.documents.into_iter().filter(|root| !root.is_null());
    let root = documents.next();
    if let Some(second) = documents.next() {
        return Err(Problem::at(
            second.line,
            "a second document starts here; put each document in its own file",
        ));
    }
    Ok(root)
}

/// Escapes the characters that a JSON string may hold literally but YAML accepts only as escapes.
/// Text that is not JSON is returned unchanged.
fn escape_json_for_yaml(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_yaml_escape) || !is_json(text) {
        return text.into();
    }

    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_yaml_escape(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

fn needs_yaml_escape(character: char) -> bool {
    matches!(
        character,
        '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    )
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Assembles the parser's events into trees.
#[derive(Default)]
struct TreeBuilder {
    /// The lists and mappings around the current position, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, WeighedNode>,
    /// The nodes so far, as [`MAX_NODES`] counts them.
    node_count: usize,
    documents: Vec<Rc<Node>>,
}

/// A list or mapping whose end has not been read yet.
struct OpenCollection {
    is_mapping: bool,
    line: usize,
    anchor: usize,
    node_count_at_start: usize,
    /// The items of a list, or the keys and values of a mapping in turn.
    children: Vec<Rc<Node>>,
}

/// A complete node, and how much it counts toward [`MAX_NODES`].
#[derive(Clone)]
struct WeighedNode {
    node: Rc<Node>,
    weight: usize,
}

impl TreeBuilder {
    fn accept(&mut self, event: Event<'_>, line: usize) -> Result<(), Problem> {
        match event {
            Event::Scalar(text, style, anchor, _) => {
                if style == ScalarStyle::Plain {
                    hints::check_unquoted(&text, self.expects_key(), line)?;
                }
                let weight = 1 + text.len() / BYTES_PER_NODE;
                let content = scalar(text, style);
                let node = Rc::new(Node { line, content });
                self.node_count += weight;
                self.attach(WeighedNode { node, weight }, anchor);
            }
            Event::Alias(anchor) => {
                // An anchor is recorded when its node ends, so a missing one is still open.
                let Some(target) = self.anchors.get(&anchor).cloned() else {
                    return Err(Problem::at(line, "an alias refers to itself"));
                };
                self.node_count += target.weight;
                self.attach(target, NO_ANCHOR);
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.open.push(OpenCollection {
                    is_mapping: matches!(event, Event::MappingStart(..)),
                    line,
                    anchor,
                    node_count_at_start: self.node_count,
                    children: Vec::new(),
                });
                self.node_count += 1;
            }
            Event::SequenceEnd => self.close(|items| Ok(Content::List(items)))?,
            Event::MappingEnd => self.close(|children| mapping(&children))?,
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the next node is the key of a mapping.
    fn expects_key(&self) -> bool {
        let parent = self.open.last();
        parent.is_some_and(|parent| parent.is_mapping && parent.children.len().is_multiple_of(2))
    }

    fn check_limits(&self, line: usize) -> Result<(), Problem> {
        if self.open.len() > MAX_DEPTH {
            return Err(Problem::at(
                line,
                format!("the document is nested more than {MAX_DEPTH} levels deep"),
            ));
        }
        if self.node_count > MAX_NODES {
            return Err(Problem::at(
                line,
                format!("the document holds more than {MAX_NODES} values, counting aliases"),
            ));
        }
        Ok(())
    }

    /// Ends the innermost collection, whose children `to_content` turns into a list or a mapping.
    fn close(
        &mut self,
        to_content: impl FnOnce(Vec<Rc<Node>>) -> Result<Content, Problem>,
    ) -> Result<(), Problem> {
        let Some(collection) = self.open.pop() else {
            return Ok(());
        };

        let node = Rc::new(Node {
            line: collection.line,
            content: to_content(collection.children)?,
        });
        let weight = self.node_count - collection.node_count_at_start;
        self.attach(WeighedNode { node, weight }, collection.anchor);
        Ok(())
    }

    /// Adds a complete node to the innermost collection, or else as a document of its own.
    fn attach(&mut self, complete: WeighedNode, anchor: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, complete.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(complete.node),
            None => self.documents.push(complete.node),
        }
    }
}

fn scalar(text: Cow<'_, str>, style: ScalarStyle) -> Content {
    if style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL") {
        Content::Null
    } else {
        Content::Text(text.into_owned())
    }
}

/// Builds a mapping from its keys and values in turn, and resolves its merge keys.
fn mapping(children: &[Rc<Node>]) -> Result<Content, Problem> {
    let mut entries = Vec::new();
    let mut merge_sources = Vec::new();
    for [key, value] in children.as_chunks().0 {
        let Some(name) = key.text() else {
            return Err(Problem::at(
                key.line,
                "a key must be plain text; put quotes around a value that starts with {{",
            ));
        };
        if name == MERGE_KEY {
            merge_sources.extend(value.items().unwrap_or(std::slice::from_ref(value)));
        } else {
            entries.push(Entry {
                key: name.to_owned(),
                line: key.line,
                value: Rc::clone(value),
            });
        }
    }

    if !merge_sources.is_empty() {
        merge(&mut entries, &merge_sources)?;
    }
    Ok(Content::Map(entries))
}

/// Adds the entries of `sources` whose keys are not present yet, so the earliest one wins.
fn merge(entries: &mut Vec<Entry>, sources: &[&Rc<Node>]) -> Result<(), Problem> {
    let mut present: HashSet<String> = entries.iter().map(|entry| entry.key.clone()).collect();
    for source in sources {
        let Content::Map(inherited) = &source.content else {
            return Err(Problem::at(
                source.line,
                "the value of << must be a mapping, or a list of mappings",
            ));
        };
        for entry in inherited {
            if present.insert(entry.key.clone()) {
                entries.push(entry.clone());
            }
        }
    }
    Ok(())
}
