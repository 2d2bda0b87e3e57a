//! Lists, cut to what fits one message.

use muster_messages::api::{ListRequest, Page};
use muster_messages::wire;
use serde::Serialize;

pub(super) const PAGE_ITEMS: usize = 500;
pub(super) const PAGE_HOSTS: usize = 200;
pub(super) const PAGE_BYTES: usize = 512 * 1024;

pub(super) fn list<T: Serialize>(all: Vec<T>, request: &ListRequest) -> Page<T> {
    let total = all.len();
    page(
        all.into_iter()
            .skip(request.from as usize)
            .take(PAGE_ITEMS)
            .collect(),
        request.from,
        total,
    )
}

/// Cuts `items`, which start at position `from` of `total`, to what fits one message.
pub(super) fn page<T: Serialize>(mut items: Vec<T>, from: u64, total: usize) -> Page<T> {
    let mut bytes = 0;
    items.retain(|item| {
        let fits = bytes < PAGE_BYTES;
        bytes += wire::json(item).len();
        fits
    });
    let end = from.saturating_add(items.len() as u64);
    Page {
        items,
        next: (end < total as u64).then_some(end),
    }
}
