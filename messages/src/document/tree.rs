//! A document as a tree of text that remembers its lines.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

use super::Problem;

const MAX_DEPTH: usize = 32;
/// Counts an alias as all that it stands for, and long text as many, so that a few lines can't expand without bound.
const MAX_NODES: usize = 3_000_000;
const BYTES_OF_A_NODE: usize = 32;

pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) value: Rc<Node>,
}

impl Node {
    /// Empty unless it is a mapping.
    pub(crate) fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content {
            entries
        } else {
            &[]
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .iter()
            .find(|entry| super::field::is_spelling_of(&entry.key, key))
            .map(|entry| &*entry.value)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    /// The line of the field at `path`, or of the nearest one above it.
    pub(crate) fn line_of(&self, path: &str) -> usize {
        let path = path.trim_start_matches('.');
        let inner = match &self.content {
            Content::List(items) => path
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .and_then(|(index, rest)| {
                    Some(items.get(index.parse::<usize>().ok()?)?.line_of(rest))
                }),
            Content::Map(entries) => {
                entries
                    .iter()
                    .find_map(|entry| match path.strip_prefix(&entry.key)? {
                        "" => Some(entry.line),
                        rest => rest
                            .starts_with(['.', '['])
                            .then(|| entry.value.line_of(rest)),
                    })
            }
            Content::Null | Content::Text(_) => None,
        };
        inner.unwrap_or(self.line)
    }
}

/// A list or mapping whose end has not been read yet.
struct Open {
    line: usize,
    anchor: usize,
    nodes_before: usize,
    children: Vec<Rc<Node>>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Rc<Node>, usize)>,
    nodes: usize,
    documents: Vec<Rc<Node>>,
}

pub(crate) fn parse(text: &str) -> Result<Rc<Node>, Problem> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            Problem::at(
                error.marker().line(),
                format!("this is not YAML or JSON: {}", error.info()),
            )
        })?;
        builder.accept(event, span.start.line())?;
    }
    let mut documents = builder
        .documents
        .into_iter()
        .filter(|root| !matches!(root.content, Content::Null));
    match (documents.next(), documents.next()) {
        (Some(root), None) => Ok(root),
        (None, _) => Err(Problem::at(1, "the document is empty")),
        (_, Some(second)) => Err(Problem::at(
            second.line,
            "a second document starts here; put each in a file of its own",
        )),
    }
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, line: usize) -> Result<(), Problem> {
        match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain
                    && ["", "~", "null", "Null", "NULL"].contains(&&*text);
                let size = 1 + text.len() / BYTES_OF_A_NODE;
                let content = if is_null {
                    Content::Null
                } else {
                    Content::Text(text.into_owned())
                };
                self.nodes += size;
                self.add(Rc::new(Node { line, content }), anchor, size);
            }
            Event::Alias(anchor) => {
                let (node, size) = self
                    .anchors
                    .get(&anchor)
                    .cloned()
                    .ok_or_else(|| Problem::at(line, "an alias refers to itself"))?;
                self.nodes += size;
                self.add(node, 0, size);
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.open.push(Open {
                    line,
                    anchor,
                    nodes_before: self.nodes,
                    children: Vec::new(),
                });
                self.nodes += 1;
            }
            Event::SequenceEnd => self.close(|items| Ok(Content::List(items)))?,
            Event::MappingEnd => self.close(|children| entries(&children).map(Content::Map))?,
            _ => {}
        }
        if self.open.len() > MAX_DEPTH {
            return Err(Problem::at(
                line,
                format!("the document is nested more than {MAX_DEPTH} levels deep"),
            ));
        }
        if self.nodes > MAX_NODES {
            return Err(Problem::at(
                line,
                format!("the document holds more than {MAX_NODES} values, counting aliases"),
            ));
        }
        Ok(())
    }

    fn close(
        &mut self,
        content: impl FnOnce(Vec<Rc<Node>>) -> Result<Content, Problem>,
    ) -> Result<(), Problem> {
        if let Some(Open {
            line,
            anchor,
            nodes_before,
            children,
        }) = self.open.pop()
        {
            self.add(
                Rc::new(Node {
                    line,
                    content: content(children)?,
                }),
                anchor,
                self.nodes - nodes_before,
            );
        }
        Ok(())
    }

    fn add(&mut self, node: Rc<Node>, anchor: usize, size: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        self.open
            .last_mut()
            .map_or(&mut self.documents, |parent| &mut parent.children)
            .push(node);
    }
}

/// Pairs keys with values, and takes in what `<<` merges.
fn entries(children: &[Rc<Node>]) -> Result<Vec<Entry>, Problem> {
    let mut own = Vec::new();
    let mut merged = Vec::new();
    for [key, value] in children.as_chunks().0 {
        match (&key.content, &value.content) {
            (Content::Text(text), Content::List(sources)) if text == "<<" => merged.extend(sources),
            (Content::Text(text), _) if text == "<<" => merged.push(value),
            (Content::Text(text), _) => own.push(Entry {
                key: text.clone(),
                line: key.line,
                value: value.clone(),
            }),
            _ => {
                return Err(Problem::at(
                    key.line,
                    "a key must be plain text; quote a value that starts with {{",
                ));
            }
        }
    }
    let mut taken: HashSet<String> = own
        .iter()
        .filter(|_| !merged.is_empty())
        .map(|entry| entry.key.clone())
        .collect();
    for source in merged {
        let Content::Map(inherited) = &source.content else {
            return Err(Problem::at(source.line, "<< merges only mappings"));
        };

        own.extend(
            inherited
                .iter()
                .filter(|entry| taken.insert(entry.key.clone()))
                .cloned(),
        );
    }
    Ok(own)
}
