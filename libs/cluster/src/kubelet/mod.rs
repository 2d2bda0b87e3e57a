//! Reading a kubelet's summary, directly or through the API server. Callers set the deadline.

mod direct;
mod summary;

use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Buf};
use jiff::Timestamp;

pub use direct::{Credentials, Endpoint, Link, Trust};
pub use summary::{Disk, Memory, Processor, Summary};

use crate::Cluster;

const PATH: &str = "/stats/summary";
/// A kubelet with 500 pods gives about 3 MB.
const LARGEST: usize = 16 << 20;

/// Why there is no summary.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection was made, or it broke.
    #[error("{0}")]
    Unreachable(String),
    /// The handshake failed.
    #[error("{0}")]
    Tls(String),
    /// The credentials were refused.
    #[error("{0}")]
    Forbidden(String),
    /// It wants credentials, and there are none.
    #[error("there is no kubeconfig or service account")]
    NoCredentials,
    /// The answer is an error, or is not a summary.
    #[error("{0}")]
    BadReply(String),
}

impl Cluster {
    /// Reads a kubelet through the API server, which takes `get` on `nodes/proxy`.
    pub async fn summary_by_proxy(&self, node: &str) -> Result<Summary, Error> {
        let request = Request::get(format!("/api/v1/nodes/{node}/proxy{PATH}"))
            .body(kube::client::Body::empty());
        read(
            self.client
                .send(request.map_err(unreachable)?)
                .await
                .map_err(unreachable)?,
        )
        .await
    }
}

async fn read<B: Body<Error: std::error::Error + Send + Sync + 'static>>(
    response: Response<B>,
) -> Result<Summary, Error> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, LARGEST).collect().await;
    let mut body = body
        .map_err(|error| Error::BadReply(format!("the answer can't be read: {error}")))?
        .aggregate();
    let body = body.copy_to_bytes(body.remaining());
    if !head.status.is_success() {
        return Err(refusal(head.status, &body));
    }
    let date = head
        .headers
        .get(http::header::DATE)
        .and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
    Summary::parse(
        &body,
        date.map_or_else(Timestamp::now, |date| date.timestamp()),
    )
    .map_err(|error| {
        Error::BadReply(format!(
            "the answer is not a summary: {}",
            brief(&error.to_string())
        ))
    })
}

/// The API server's errors are JSON, and a kubelet's are plain text.
fn refusal(status: http::StatusCode, body: &[u8]) -> Error {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let words = json["message"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(body), Into::into);
    let message = format!("{} {}", status.as_u16(), brief(&words));
    match status.as_u16() {
        401 | 403 => Error::Forbidden(message),
        _ if words.contains("tls: ") => Error::Tls(message),
        502..=504 => Error::Unreachable(message),
        _ => Error::BadReply(message),
    }
}

fn brief(text: &str) -> String {
    text.trim()
        .chars()
        .take(240)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

fn unreachable(error: impl std::error::Error + 'static) -> Error {
    Error::Unreachable(crate::error::root_cause(&error))
}
