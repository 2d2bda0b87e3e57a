//! The manual agrees with the program.
//!
//! With the variable `UPDATE` set, these tests rewrite the tables and the output that they check.

mod guide;
mod guides;
mod job_fields;
mod metrics;
mod pages;
mod rbac;
mod requests;
mod shell;
mod similarity;
mod table;

use std::path::Path;

use crate::support::repository;

/// Reads a file, given its path in the repository.
fn page(name: &str) -> String {
    read(&repository().join(name))
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

/// Returns whether the tests are to rewrite the pages.
fn is_updating() -> bool {
    std::env::var_os("UPDATE").is_some()
}

fn write_page(name: &str, text: &str) {
    std::fs::write(repository().join(name), text).unwrap();
}
