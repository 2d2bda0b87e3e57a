//! Where something is written: a file and a line, or a sheet and a row.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::document::Problem;

/// A file or a sheet, or one of its lines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Location {
    origin: Arc<Origin>,
    line: Option<usize>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Origin {
    /// Empty if the caller did not name the file.
    file: String,
    sheet: Option<String>,
}

impl Location {
    pub(super) fn file(file: &str) -> Self {
        Self::new(file, None)
    }

    pub(super) fn sheet(file: &str, sheet: &str) -> Self {
        Self::new(file, Some(sheet.to_owned()))
    }

    fn new(file: &str, sheet: Option<String>) -> Self {
        let file = file.to_owned();
        Self {
            origin: Arc::new(Origin { file, sheet }),
            line: None,
        }
    }

    /// Returns a line of the same file, or a row of the same sheet.
    pub(super) fn at(&self, line: usize) -> Self {
        Self {
            origin: Arc::clone(&self.origin),
            line: Some(line),
        }
    }

    pub(super) fn line(&self) -> Option<usize> {
        self.line
    }

    /// Creates a problem with a field at this location. `field` may be empty.
    pub(super) fn problem(&self, field: &str, message: impl Into<String>) -> LocatedProblem {
        LocatedProblem {
            location: self.clone(),
            field: field.to_owned(),
            message: message.into(),
        }
    }

    /// Places a problem from the YAML reader in this file.
    pub(super) fn locate(&self, problem: Problem) -> LocatedProblem {
        LocatedProblem {
            location: problem
                .line
                .map_or_else(|| self.clone(), |line| self.at(line)),
            field: problem.field,
            message: problem.message,
        }
    }

    /// Describes this location in a message about `other`, as in `line 3` or `line 3 of a.csv`.
    pub(super) fn seen_from(&self, other: &Self) -> String {
        let line = format!("{} {}", self.unit(), self.line.unwrap_or(1));
        if Arc::ptr_eq(&self.origin, &other.origin) {
            return line;
        }
        match &self.origin.sheet {
            Some(sheet) => format!("{line} of sheet {sheet:?} in {}", self.origin.file),
            None => format!("{line} of {}", self.origin.file),
        }
    }

    /// Puts this location before `text`, as in `hosts.ini: line 3: TEXT`.
    pub(super) fn label(&self, text: &str) -> String {
        let mut parts = Vec::new();
        if !self.origin.file.is_empty() {
            parts.push(self.origin.file.clone());
        }
        match (&self.origin.sheet, self.line) {
            (Some(sheet), Some(row)) => parts.push(format!("sheet {sheet:?}, row {row}")),
            (Some(sheet), None) => parts.push(format!("sheet {sheet:?}")),
            (None, Some(line)) => parts.push(format!("line {line}")),
            (None, None) => {}
        }
        parts.push(text.to_owned());
        parts.join(": ")
    }

    fn unit(&self) -> &'static str {
        match self.origin.sheet {
            Some(_) => "row",
            None => "line",
        }
    }
}

/// A problem in an inventory. It is displayed with its file and line, or its sheet and row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LocatedProblem {
    pub(super) location: Location,
    field: String,
    pub(super) message: String,
}

impl LocatedProblem {
    /// Returns the name of the file that has the problem, unless that file is a workbook.
    pub fn text_file(&self) -> Option<&str> {
        let origin = &self.location.origin;
        origin.sheet.is_none().then_some(origin.file.as_str())
    }

    /// Returns the problem without its file and sheet.
    pub fn into_problem(self) -> Problem {
        Problem {
            line: self.location.line,
            field: self.field,
            message: self.message,
        }
    }
}

impl fmt::Display for LocatedProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = Problem::new(&self.field, &self.message);
        f.write_str(&self.location.label(&problem.to_string()))
    }
}

impl std::error::Error for LocatedProblem {}

/// Sorts problems by their files and lines, and keeps one of each.
pub(super) fn sort_and_deduplicate(problems: &mut Vec<LocatedProblem>) {
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    problems.sort_by(|a, b| a.location.cmp(&b.location));
}
