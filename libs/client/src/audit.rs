//! Reads the audit log.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use muster_messages::api::RequestKind;
use muster_messages::api::audit::{AuditEntry, AuditRequest};

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::Result;
use crate::request::Request;

impl Client {
    /// Returns the entries of the audit log that match `filters`, oldest first.
    pub async fn audit(&self, filters: &AuditRequest) -> Result<Decoded<Vec<AuditEntry>>> {
        let page = |from| {
            let mut request = filters.clone();
            request.from = from;
            Request::new(RequestKind::Audit, &request).slow()
        };
        Ok(self.all_pages(page).await?.map(merge_records))
    }
}

/// Combines the records of each entry.
fn merge_records(records: Vec<AuditEntry>) -> Vec<AuditEntry> {
    let mut entries: Vec<AuditEntry> = Vec::new();
    let mut positions = HashMap::new();

    for record in records {
        match positions.entry(record.id.clone()) {
            Entry::Occupied(known) => {
                let position: usize = *known.get();
                entries[position].merge(record);
            }
            Entry::Vacant(unknown) => {
                unknown.insert(entries.len());
                entries.push(record);
            }
        }
    }

    entries.sort_by_key(|entry| entry.at);
    entries
}
