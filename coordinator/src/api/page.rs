//! Cuts lists into pages that fit one NATS message.

use muster_messages::api::{ListRequest, Page};
use muster_messages::wire;
use serde::Serialize;

/// The most items on a page.
pub(super) const MAX_ITEMS: usize = 500;
/// A page takes no further item once it has this many bytes.
pub(super) const MAX_BYTES: usize = 512 * 1024;

/// Returns the page of `all` that a request asks for.
pub(super) fn select<T: Serialize>(all: Vec<T>, request: &ListRequest) -> Page<T> {
    let total = all.len();
    let items = all.into_iter().skip(request.from as usize).take(MAX_ITEMS);
    truncate(items.collect(), request.from, total)
}

/// Returns as many of the first `items` as fit a page.
pub(super) fn fitting<T: Serialize>(items: Vec<T>) -> Vec<T> {
    let mut fitting = Vec::new();
    let mut bytes = 0;
    for item in items {
        if bytes >= MAX_BYTES {
            break;
        }
        bytes += wire::json(&item).len();
        fitting.push(item);
    }
    fitting
}

/// Makes a page of as many `items` as fit. They start at position `from` of a list of `total`.
pub(super) fn truncate<T: Serialize>(items: Vec<T>, from: u64, total: usize) -> Page<T> {
    let fitting = fitting(items);
    let end = from.saturating_add(fitting.len() as u64);
    Page {
        items: fitting,
        next: (end < total as u64).then_some(end),
    }
}

/// Returns a page that holds a whole list.
pub(super) fn whole<T>(items: Vec<T>) -> Page<T> {
    Page { items, next: None }
}
