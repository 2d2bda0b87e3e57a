//! Passes each source to the reader for its format.

use std::borrow::Cow;

use super::ansible::{self, Hierarchy};
use super::draft::Draft;
use super::format::{self, Format};
use super::location::{LocatedProblem, Location};
use super::source::{Content, Source};
use super::table::{self, Sheet};
use super::{Beside, keadm, list, native};
use crate::document;
use crate::document::tree::Node;

/// How to read a file that has only a host name on each line, which is also valid INI.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlainLists {
    /// Always as a plain list.
    Separate,
    /// As INI if there are variable files or other Ansible sources, so that they apply to it.
    JoinAnsible,
}

/// A source whose format is known.
enum Input<'a> {
    Text(TextFile<'a>),
    Sheet(&'a Sheet),
}

impl Input<'_> {
    fn may_be_ansible(&self) -> bool {
        match self {
            Self::Text(file) => matches!(file.format, Format::Ini | Format::YamlOrJson),
            Self::Sheet(_) => false,
        }
    }
}

struct TextFile<'a> {
    location: Location,
    text: Cow<'a, str>,
    format: Format,
    is_optional: bool,
}

impl TextFile<'_> {
    /// Returns the lines that are comments. A spreadsheet program may have put one in quotes.
    fn comments(&self) -> impl Iterator<Item = String> {
        let starts: &[char] = match self.format {
            Format::Table(_) => &['#'],
            _ => &['#', ';'],
        };
        let lines = self.text.lines();
        lines
            .filter(move |line| {
                line.trim_start_matches([' ', '\t', '"'])
                    .starts_with(starts)
            })
            .map(str::to_owned)
    }
}

/// Reads all sources into one draft that has at least one host.
pub(super) fn read(
    sources: &[Source],
    variables: &[&Beside<'_>],
    plain_lists: PlainLists,
) -> Result<Draft, Vec<LocatedProblem>> {
    let mut draft = Draft::default();
    let inputs: Vec<Input<'_>> = sources
        .iter()
        .filter_map(|source| identify(source, &mut draft))
        .collect();

    let mut reader = Reader {
        draft,
        hierarchy: None,
        lists_are_ini: plain_lists == PlainLists::JoinAnsible
            && (!variables.is_empty() || inputs.iter().any(Input::may_be_ansible)),
    };
    for input in inputs {
        if reader.draft.is_over_limit() {
            break;
        }
        match input {
            Input::Text(file) => reader.read_text(&file),
            Input::Sheet(sheet) => sheet.read(&mut reader.draft),
        }
    }
    if let Some(hierarchy) = reader.hierarchy {
        ansible::add_hosts(hierarchy, variables, &mut reader.draft);
    }

    let draft = reader.draft.finish()?;
    if draft.listings.is_empty() {
        return Err(vec![no_hosts(sources, &draft.notes)]);
    }
    Ok(draft)
}

/// Detects a source's format. It returns `None` after recording a problem or a note.
fn identify<'a>(source: &'a Source, draft: &mut Draft) -> Option<Input<'a>> {
    let (name, bytes, is_optional) = match &source.0 {
        Content::Sheet(sheet) => return Some(Input::Sheet(sheet)),
        Content::File {
            name,
            bytes,
            is_optional,
        } => (name, bytes, *is_optional),
    };
    let location = Location::file(name);

    let text = match format::decode(bytes) {
        Ok(text) => text,
        Err(_) if is_optional => {
            note_skipped(&location, draft);
            return None;
        }
        Err(problem) => {
            draft.add_problem(location.locate(problem));
            return None;
        }
    };
    match Format::detect(&text) {
        Ok(format) => Some(Input::Text(TextFile {
            location,
            text,
            format,
            is_optional,
        })),
        Err(problem) => {
            draft.add_problem(location.locate(problem));
            None
        }
    }
}

fn note_skipped(file: &Location, draft: &mut Draft) {
    let note = file.label("this file is not an inventory, so it is skipped");
    draft.note(&Location::file(""), &note);
}

/// Reports an inventory without hosts. The notes may explain why, since they list what was skipped.
fn no_hosts(sources: &[Source], notes: &[String]) -> LocatedProblem {
    let location = match sources {
        [Source(Content::File { name, .. })] => Location::file(name),
        [Source(Content::Sheet(sheet))] => sheet.location().clone(),
        _ => Location::file(""),
    };

    let mut message = "the inventory lists no hosts".to_owned();
    for note in notes {
        message += &format!("; note: {note}");
    }
    location.problem("", message)
}

struct Reader {
    draft: Draft,
    /// The groups and hosts of all Ansible sources so far.
    hierarchy: Option<Hierarchy>,
    lists_are_ini: bool,
}

impl Reader {
    fn read_text(&mut self, file: &TextFile<'_>) {
        let TextFile { location, text, .. } = file;
        self.draft.comments.extend(file.comments());
        match &file.format {
            Format::Table(layout) => table::read(location, text, layout, &mut self.draft),
            Format::Ini => self.read_ini(file),
            Format::YamlOrJson => match document::parse_optional(text) {
                Ok(Some(root)) => self.read_document(file, &root),
                Ok(None) => {}
                Err(problem) => self.draft.add_problem(location.locate(problem)),
            },
            Format::List if file.is_optional && list::is_prose(text) => {
                note_skipped(location, &mut self.draft);
            }
            Format::List if self.lists_are_ini && list::is_valid_ini(text) => self.read_ini(file),
            Format::List => list::read(location, text, &mut self.draft),
        }
    }

    fn read_ini(&mut self, file: &TextFile<'_>) {
        let hierarchy = self.hierarchy.get_or_insert_with(Hierarchy::new);
        ansible::ini::read(&file.location, &file.text, hierarchy, &mut self.draft);
    }

    fn read_document(&mut self, file: &TextFile<'_>, root: &Node) {
        let location = &file.location;
        let draft = &mut self.draft;
        draft.count_values(location, root.size());

        let list_at = |key| root.get(key).and_then(Node::items);
        if let Some(nodes) = list_at("nodes") {
            keadm::read(location, root, nodes, draft);
        } else if let Some(hosts) = root.items().or_else(|| list_at("hosts")) {
            if file.is_optional && native::is_playbook(root) {
                return note_skipped(location, draft);
            }
            native::read(location, root, hosts, draft);
        } else if ansible::yaml::is_inventory(root) {
            let hierarchy = self.hierarchy.get_or_insert_with(Hierarchy::new);
            ansible::yaml::read(location, root, hierarchy, draft);
        } else if keadm::is_batch_file(root) {
            keadm::read_misplaced_nodes(location, root, draft);
        } else if file.is_optional {
            note_skipped(location, draft);
        } else {
            draft.refuse(
                &location.at(root.line),
                "this document lists no hosts; it needs a `hosts` list at the top level, or \
                 Ansible groups that have `hosts` or `children`",
            );
        }
    }
}
