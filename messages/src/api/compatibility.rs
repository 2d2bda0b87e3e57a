//! Recognizes the clients of the first release, which cannot read a job of a newer kind.

use serde::Serialize;

use crate::wire;

/// A header with the client's version. It says that the client can read jobs of any kind.
pub const CLIENT_HEADER: &str = "Muster-Client";

/// Returns whether a request comes from a client that cannot read jobs of newer kinds.
///
/// The first release's CLI fails on a kind that it does not know, and does not identify itself.
/// It is recognized by its requests: they lack [`CLIENT_HEADER`], and `body` is byte for byte this
/// crate's own encoding of `request`. A script that writes its request by hand reads the reply as
/// plain JSON, and so gets every kind.
pub fn is_released_client(has_client_header: bool, body: &[u8], request: &impl Serialize) -> bool {
    !has_client_header && wire::json(request) == body
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{JobRequest, ListRequest};
    use crate::document;

    fn is_released(has_header: bool, body: &str) -> bool {
        let body = body.as_bytes();
        match document::read::<JobRequest>(body) {
            Ok(request) => is_released_client(has_header, body, &request),
            Err(_) => {
                let request: ListRequest = document::read(body).unwrap();
                is_released_client(has_header, body, &request)
            }
        }
    }

    #[test]
    fn the_first_releases_cli_is_told_from_newer_clients_and_from_scripts() {
        for body in [
            r#"{"from":0}"#,
            r#"{"job":"j1","wait":null,"from":18446744073709551615}"#,
            r#"{"job":"j1","wait":"10s","from":0}"#,
        ] {
            assert!(is_released(false, body), "{body}");
            assert!(!is_released(true, body), "{body}");
        }
        for body in ["{}", "job: j1", r#"{"job":"j1","wait":"10s"}"#] {
            assert!(!is_released(false, body), "{body}");
        }
    }
}
