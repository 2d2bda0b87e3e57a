//! The reference of the NATS API lists every request.

use muster_messages::api::RequestKind;

use super::table::{self, Row, code};

#[test]
fn every_request_is_listed_with_who_may_send_it() {
    let row = |request: &RequestKind| {
        let sender = if request.is_read_only() {
            "Subscriber"
        } else {
            "Operator"
        };
        vec![code(request), sender.to_owned()]
    };
    let rows: Vec<Row> = RequestKind::ALL.iter().map(row).collect();
    table::check("docs/reference/nats-api.md", "## Requests", &rows);
}
