//! Turning a kubelet's HTTP response into a summary or an error.

use http::{HeaderMap, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use jiff::Timestamp;

use super::error::Error;
use super::summary::Summary;
use crate::text::truncate;

pub(super) const SUMMARY_PATH: &str = "/stats/summary";

/// The largest body that is read. A kubelet with 500 pods gives about 3 MB.
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_EXCERPT_CHARS: usize = 240;

pub(super) async fn read_summary<B>(response: Response<B>) -> Result<Summary, Error>
where
    B: Body<Error: std::error::Error + Send + Sync + 'static>,
{
    let (head, body) = response.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES)
        .collect()
        .await
        .map_err(|error| Error::BadReply(format!("could not read the response: {error}")))?
        .to_bytes();
    if !head.status.is_success() {
        return Err(classify_failure(head.status, &body));
    }

    let answered = date(&head.headers).unwrap_or_else(Timestamp::now);
    Summary::parse(&body, answered).map_err(|error| {
        let cause = excerpt(&error.to_string());
        Error::BadReply(format!("the response is not a stats summary: {cause}"))
    })
}

fn date(headers: &HeaderMap) -> Option<Timestamp> {
    let text = headers.get(header::DATE)?.to_str().ok()?;
    let date = jiff::fmt::rfc2822::parse(text).ok()?;
    Some(date.timestamp())
}

/// Converts an error response. The API server's are JSON, and a kubelet's are plain text.
fn classify_failure(status: StatusCode, body: &[u8]) -> Error {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let text = match json["message"].as_str() {
        Some(message) => message.into(),
        None => String::from_utf8_lossy(body),
    };

    let code = status.as_u16();
    let message = format!("{code} {}", excerpt(&text));
    if matches!(code, 401 | 403) {
        Error::Forbidden(message)
    } else if text.contains("tls: ") {
        // The API server quotes Go's error for its own handshake with the kubelet.
        Error::Tls(message)
    } else if matches!(code, 502..=504) {
        Error::Unreachable(message)
    } else {
        Error::BadReply(message)
    }
}

/// Shortens a peer's text to one line that is safe to print.
fn excerpt(text: &str) -> String {
    truncate(text.trim(), MAX_EXCERPT_CHARS).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_proxy(cause: &str) -> Error {
        let message = format!("error trying to reach service: {cause}");
        let body = serde_json::json!({"kind": "Status", "message": message}).to_string();
        classify_failure(StatusCode::SERVICE_UNAVAILABLE, body.as_bytes())
    }

    #[test]
    fn the_api_servers_failed_handshake_is_told_from_a_failed_connection() {
        for cause in [
            "remote error: tls: internal error",
            "tls: failed to verify certificate: x509: certificate signed by unknown authority",
        ] {
            assert!(matches!(from_proxy(cause), Error::Tls(_)), "{cause}");
        }

        let refused = from_proxy("dial tcp 192.0.2.5:10250: connect: connection refused");
        assert!(matches!(refused, Error::Unreachable(_)));
    }

    #[test]
    fn a_kubelets_plain_text_is_quoted_on_one_line() {
        let error = classify_failure(StatusCode::UNAUTHORIZED, b"Unauthorized\n\x1b[2J\n");
        assert!(matches!(error, Error::Forbidden(message) if message == "401 Unauthorized  [2J"));
    }
}
