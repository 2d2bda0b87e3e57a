//! Reading one kubelet again and again, over a connection that is kept.

use std::time::Duration;

use jiff::Timestamp;

use super::connection::Connection;
use super::credentials::Credentials;
use super::endpoint::Endpoint;
use super::error::Error;
use super::summary::Summary;

/// How long an endpoint has to accept a connection, if there is another to try.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(2);

/// After how many readings, on average, a connection is replaced. A kubelet renews its certificate
/// long before that expires, and only a new connection shows the new one.
const MEAN_READINGS_PER_CONNECTION: u32 = 240;

/// A client for one kubelet. It keeps its connection between readings, since a handshake costs
/// more than a summary.
#[derive(Default)]
pub struct Link {
    connection: Option<Connection>,
    certificate_expires: Option<Timestamp>,
}

impl Link {
    /// Returns when the last certificate that was seen expires. That stays known after it has
    /// expired, when no handshake succeeds.
    pub fn certificate_expires(&self) -> Option<Timestamp> {
        self.certificate_expires
    }

    /// Reads a summary from the endpoint that answered last, or else from each in turn.
    ///
    /// If all fail, the error is that of the first endpoint that was reached, if any was.
    pub async fn summary(
        &mut self,
        endpoints: &[Endpoint],
        credentials: Option<&Credentials>,
    ) -> Result<Summary, Error> {
        if let Some(connection) = self.take_reusable_connection(endpoints) {
            match self.read_and_keep(connection, credentials).await {
                Err(Error::Unreachable(_)) => {}
                answered => return answered,
            }
        }

        let mut errors = Vec::new();
        for endpoint in endpoints {
            let timeout = if endpoints.last() == Some(endpoint) {
                Duration::MAX
            } else {
                FALLBACK_TIMEOUT
            };
            match self.connect_and_read(endpoint, credentials, timeout).await {
                Ok(summary) => return Ok(summary),
                Err(Error::Unreachable(cause)) => {
                    errors.push(Error::Unreachable(format!("{endpoint}: {cause}")));
                }
                Err(error) => errors.push(error),
            }
        }
        Err(most_informative(errors))
    }

    fn take_reusable_connection(&mut self, endpoints: &[Endpoint]) -> Option<Connection> {
        let connection = self.connection.take()?;
        let is_due_for_replacement = rand::random_ratio(1, MEAN_READINGS_PER_CONNECTION);
        if is_due_for_replacement || !endpoints.contains(&connection.endpoint) {
            return None;
        }
        Some(connection)
    }

    async fn connect_and_read(
        &mut self,
        endpoint: &Endpoint,
        credentials: Option<&Credentials>,
        connect_timeout: Duration,
    ) -> Result<Summary, Error> {
        let opening = Connection::open(endpoint, credentials);
        let connection = tokio::time::timeout(connect_timeout, opening)
            .await
            .map_err(|_| Error::Unreachable("no answer".to_owned()))??;

        self.certificate_expires = connection.certificate_expires;
        self.read_and_keep(connection, credentials).await
    }

    /// Reads a summary, and keeps the connection if that succeeds.
    async fn read_and_keep(
        &mut self,
        mut connection: Connection,
        credentials: Option<&Credentials>,
    ) -> Result<Summary, Error> {
        let summary = connection.summary(credentials).await?;
        self.connection = Some(connection);
        Ok(summary)
    }
}

/// Returns the first error other than [`Error::Unreachable`], or else the first of all.
fn most_informative(errors: Vec<Error>) -> Error {
    errors
        .into_iter()
        .min_by_key(|error| matches!(error, Error::Unreachable(_)))
        .unwrap_or_else(|| Error::Unreachable("the Node has no IP address".to_owned()))
}
