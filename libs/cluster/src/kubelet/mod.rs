//! Reading a kubelet's `/stats/summary`, directly or through the API server.
//!
//! Nothing here has a timeout for the whole reading: the caller sets one.

mod connection;
mod credentials;
mod endpoint;
mod error;
mod link;
mod response;
mod summary;

use http::Request;
use kube::client::Body;

pub use self::credentials::{Credentials, Trust};
pub use self::endpoint::Endpoint;
pub use self::error::Error;
pub use self::link::Link;
use self::response::{SUMMARY_PATH, read_summary};
pub use self::summary::{Disk, Memory, Processor, Summary};
use crate::Cluster;

impl Cluster {
    /// Reads a kubelet's summary through the API server. This needs `get` on `nodes/proxy`.
    pub async fn summary_by_proxy(&self, node: &str) -> Result<Summary, Error> {
        let request = Request::get(format!("/api/v1/nodes/{node}/proxy{SUMMARY_PATH}"))
            .body(Body::empty())
            .map_err(Error::unreachable)?;

        let response = self
            .client
            .send(request)
            .await
            .map_err(Error::unreachable)?;
        read_summary(response).await
    }
}
