//! Reads the files and directories that `--inventory` names.

mod directory;
mod variables;
mod workbook;

use std::cell::Cell;
use std::path::{Path, PathBuf};

use muster_messages::document::Problem;
use muster_messages::inventory::{Beside, Catalog, LocatedProblem, Source};

use self::variables::VariableFiles;
use super::{SIZE_LIMIT, is_stdin, read_bytes};
use crate::display;
use crate::error::{Error, Result};

/// Reads and merges the inventories at `paths`, and prints notes on how they were understood.
///
/// `sheets` names the sheets to read from each workbook.
pub(crate) fn read(paths: &[PathBuf], sheets: &[String]) -> Result<Catalog> {
    read_with(paths, workbook::Reader::new(sheets))
}

/// Does the same as [`read`], and adds the hosts on a workbook's other sheets to the comments.
pub(crate) fn read_with_unread_sheets(paths: &[PathBuf], sheets: &[String]) -> Result<Catalog> {
    let mut workbooks = workbook::Reader::new(sheets);
    workbooks.unread = Some(Vec::new());
    read_with(paths, workbooks)
}

fn read_with(paths: &[PathBuf], workbooks: workbook::Reader<'_>) -> Result<Catalog> {
    let files = FileReader::default();
    let mut sources = Sources {
        files: &files,
        workbooks,
        list: Vec::new(),
    };
    for path in paths {
        sources.add(path)?;
    }
    sources.workbooks.check_sheet_flag()?;

    let variable_files = VariableFiles::next_to(paths, &files);
    let loaders: Vec<_> = variable_files
        .iter()
        .map(|files| move |name: &str| files.read(name))
        .collect();
    let loaders: Vec<&Beside<'_>> = loaders.iter().map(|loader| loader as _).collect();
    let catalog = Catalog::read(&sources.list, &loaders);

    // A variable file that could not be read may be the cause of any other problem.
    if let Some(error) = variable_files.iter().find_map(VariableFiles::take_error) {
        return Err(error);
    }
    let mut catalog = catalog.map_err(|problems| error(paths, problems))?;
    for sheet in sources.workbooks.unread.iter().flatten() {
        catalog.add_unread(sheet);
    }
    print_notes(catalog.notes());
    Ok(catalog)
}

pub(crate) fn print_notes(notes: &[String]) {
    for note in notes {
        display::note(&display::printable(&format!("note: {note}")));
    }
}

/// Turns the problems in the inventories at `paths` into an error.
///
/// A problem in JSON has a line but no file. So it keeps its line as a number only if all problems
/// are in the one file that the user named. Otherwise, its message includes the whole location.
pub(crate) fn error(paths: &[PathBuf], problems: Vec<LocatedProblem>) -> Error {
    if let [path] = paths {
        let name = path.display().to_string();
        if problems
            .iter()
            .all(|problem| problem.text_file() == Some(&name))
        {
            let problems = problems.into_iter().map(LocatedProblem::into_problem);
            return Error::in_file(path, problems.collect());
        }
    }

    let problems = problems
        .iter()
        .map(|problem| Problem::new("", problem.to_string()));
    problems.collect::<Vec<_>>().into()
}

/// Reads the files of one inventory, and limits their total size.
#[derive(Default)]
struct FileReader {
    bytes_read: Cell<u64>,
}

impl FileReader {
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = read_bytes(path)?;
        self.bytes_read.update(|total| total + bytes.len() as u64);

        if self.bytes_read.get() >= SIZE_LIMIT {
            let cause = format!(
                "with this file, the inventory reaches the limit of {} MiB; split it into several",
                SIZE_LIMIT >> 20
            );
            return Err(Error::unusable_file(path, cause));
        }
        Ok(bytes)
    }
}

/// The sources that have been loaded so far.
struct Sources<'a> {
    files: &'a FileReader,
    workbooks: workbook::Reader<'a>,
    list: Vec<Source>,
}

impl Sources<'_> {
    /// Adds what one `--inventory` flag names.
    fn add(&mut self, path: &Path) -> Result<()> {
        if let Some(hosts) = inline_hosts(path) {
            let lines = hosts.replace(',', "\n").into_bytes();
            self.list.push(Source::file(hosts, lines));
            return Ok(());
        }
        if path.to_string_lossy().contains(',') && path.try_exists().is_ok_and(|exists| !exists) {
            let cause = "there is no such file; if this is a list of hosts, end it with a comma";
            return Err(Error::unusable_file(path, cause));
        }
        if is_stdin(path) || !path.is_dir() {
            return self.add_file(path, Source::file);
        }

        let files = directory::inventory_files(path)?;
        if files.is_empty() {
            let cause = "the directory has no inventory files; add one, or name a file with -i";
            return Err(Error::unusable_file(path, cause));
        }
        for file in files {
            self.add_file(&file, Source::directory_entry)?;
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, text_source: fn(&str, Vec<u8>) -> Source) -> Result<()> {
        let bytes = self.files.read(path)?;
        if muster_workbook::is_workbook(&bytes) {
            let (sheets, note) = self.workbooks.read(path, &bytes)?;
            print_notes(note.as_slice());
            self.list.extend(sheets.into_iter().map(Source::from));
        } else {
            self.list
                .push(text_source(&path.display().to_string(), bytes));
        }
        Ok(())
    }
}

/// Returns the hosts in a flag such as `-i web1,web2,`, which Ansible accepts in place of a file.
///
/// The trailing comma is required, so that a mistyped file name with a comma is not read as hosts.
fn inline_hosts(path: &Path) -> Option<&str> {
    path.to_str()
        .filter(|text| text.ends_with(',') && !path.exists())
}
