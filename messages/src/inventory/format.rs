//! Turns a file into text, and detects its format.

use std::borrow::Cow;

use super::ansible::{DYNAMIC_INVENTORY, VAULT_HEADER, ini};
use super::limits::{MAX_LINE_BYTES, line_too_long};
use super::lines::significant_lines;
use super::table::Layout;
use crate::document::{self, Problem};
use crate::job::Host;

/// The first bytes of an `.xlsx` or `.ods` file, and of an `.xls` file.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];
/// The first characters of HTML and XML, which some programs export with the extension `.xls`.
const MARKUP_SIGNATURES: [&str; 4] = ["<?xml", "<!doctype", "<html", "<table"];

/// The format of a text file.
pub(super) enum Format {
    Table(Layout),
    Ini,
    YamlOrJson,
    List,
}

/// Turns a file into text whose lines all end in `\n`.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    if WORKBOOK_SIGNATURES
        .iter()
        .any(|start| bytes.starts_with(start))
    {
        let message = "this is a workbook, but a text file is needed here; save it as CSV";
        return Err(Problem::new("", message));
    }

    let text = document::decode(bytes);
    if text.contains('\0') {
        let message = "this is not a text file, or it is UTF-16 without a byte order mark; save it \
                       as UTF-8";
        return Err(Problem::new("", message));
    }
    if is_markup(&text) {
        let message = "this file is HTML or XML, which Muster does not read; open it in a \
                       spreadsheet program, and save it as .xlsx or CSV";
        return Err(Problem::new("", message));
    }
    if text.contains('\r') {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n").into());
    }
    Ok(text)
}

fn is_markup(text: &str) -> bool {
    let text = text.trim_start();
    MARKUP_SIGNATURES.iter().any(|signature| {
        text.get(..signature.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(signature))
    })
}

impl Format {
    /// Detects the format of `text`. It fails for files that no reader should be given.
    pub(super) fn detect(text: &str) -> Result<Self, Problem> {
        refuse_wrappers(text)?;

        let has_sections = ini::has_sections(text);
        let format = if !has_sections && let Some(layout) = Layout::detect(text) {
            Self::Table(layout)
        } else if ini::is_ini(text, has_sections) {
            Self::Ini
        } else if is_yaml_or_json(text) {
            return Ok(Self::YamlOrJson);
        } else {
            Self::List
        };

        match text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
            Some(index) => Err(Problem::at(index + 1, line_too_long())),
            None => Ok(format),
        }
    }
}

/// Fails if the file is a program that prints an inventory, or has one inside something else.
fn refuse_wrappers(text: &str) -> Result<(), Problem> {
    if text.starts_with("#!/") && !ini::has_sections(text) && !is_yaml_or_json(text) {
        return Err(Problem::at(1, DYNAMIC_INVENTORY));
    }
    if text.starts_with(VAULT_HEADER) {
        let message = "this file is encrypted with Ansible Vault; pipe the output of \
                       `ansible-vault view` to `-i -`";
        return Err(Problem::at(1, message));
    }
    match significant_lines(text).next() {
        Some((number, line)) if document::is_markdown_fence(line) => {
            let message = format!("this line {}", document::MARKDOWN_FENCE_HINT);
            Err(Problem::at(number, message))
        }
        _ => Ok(()),
    }
}

fn is_yaml_or_json(text: &str) -> bool {
    let Some((_, first)) = significant_lines(text).next() else {
        return false;
    };
    let has_key = first.ends_with(':')
        || first
            .split(':')
            .skip(1)
            .any(|after_colon| after_colon.starts_with(char::is_whitespace));

    // An IPv6 address may start with a bracket or end with a colon.
    (has_key || first.starts_with(['{', '[', '-', '%'])) && first.parse::<Host>().is_err()
}
