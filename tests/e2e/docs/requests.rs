//! The reference of the NATS API lists every request.

use muster_messages::access::UserRole;
use muster_messages::api::RequestKind;

use super::table::{self, Row, code};
use crate::access::cases as access_cases;

#[test]
fn every_request_is_listed_with_who_may_send_it() {
    let cases = access_cases();
    let row = |request: &RequestKind| {
        let own = cases.iter().filter(|case| case.request == *request);
        let sender = match own.map(|case| case.role).min().unwrap() {
            _ if request.is_read_only() => "Subscriber",
            UserRole::Viewer => "Viewer",
            UserRole::Operator => "Operator",
            _ => "Admin",
        };
        vec![code(request), sender.to_owned()]
    };
    let rows: Vec<Row> = RequestKind::ALL.iter().map(row).collect();
    table::check("docs/reference/nats-api.md", "## Requests", &rows);
}
