//! Sending one request to the API server, and classifying its failure.

use std::time::Duration;

use kube::client::AuthError;
use kube::core::Status;

use crate::error::{Error, chain, describe};

const TIMEOUT: Duration = Duration::from_secs(15);

/// What the API server's message contains when an admission webhook does not answer.
pub(crate) const WEBHOOK_DOWN: &str = "failed calling webhook";

/// What the message of a 500 contains when the API server can't reach a webhook or etcd.
const OUTAGE_PHRASES: [&str; 5] = [
    WEBHOOK_DOWN,
    "conversion webhook",
    "etcdserver",
    "rpc error",
    "deadline exceeded",
];

/// What rustls says of a certificate that it does not trust, and of a server that speaks no TLS.
/// Its errors come wrapped in I/O errors, which hide their type.
const TLS_PHRASES: [&str; 2] = ["invalid peer certificate", "corrupt message"];

/// Runs one API request with a timeout, since kube's client has none.
///
/// `operation` completes "could not ...".
pub(crate) async fn request<T>(
    operation: impl Into<String>,
    work: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, Error> {
    let operation = operation.into();
    let result = with_timeout(&operation, work).await?;
    result.map_err(|error| classify(operation, error))
}

/// Waits for `work` for as long as one request may take.
pub(crate) async fn with_timeout<T>(
    operation: &str,
    work: impl Future<Output = T>,
) -> Result<T, Error> {
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.map_err(|_| Error::Unavailable {
        operation: operation.to_owned(),
        source: format!("timed out after {TIMEOUT:?}").into(),
    })
}

/// Treats an object that this client may not read as absent.
pub(crate) async fn if_permitted<T>(
    read: impl Future<Output = Result<Option<T>, Error>>,
) -> Result<Option<T>, Error> {
    match read.await {
        Err(Error::Forbidden { .. }) => Ok(None),
        other => other,
    }
}

/// Returns whether the API server says that the object is gone (404), or is no longer the one
/// that a precondition names (409).
pub(crate) fn is_gone_or_changed(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

/// Converts kube's error to the variant that tells whether a retry may succeed.
pub(crate) fn classify(operation: String, error: kube::Error) -> Error {
    if let kube::Error::Api(status) = error {
        return classify_status(operation, *status);
    }

    let reason = describe_without_secrets(&error);
    let is_transport = matches!(error, kube::Error::Service(_) | kube::Error::HyperError(_));
    if is_transport && !contains_any(&reason, &TLS_PHRASES) {
        Error::Unavailable {
            operation,
            source: reason.into(),
        }
    } else {
        Error::Rejected {
            operation,
            reason,
            status: None,
        }
    }
}

fn classify_status(operation: String, status: Status) -> Error {
    if matches!(status.code, 401 | 403) {
        Error::Forbidden {
            operation,
            reason: status.message,
        }
    } else if is_outage(&status) {
        Error::Unavailable {
            operation,
            source: status.message.into(),
        }
    } else {
        Error::Rejected {
            operation,
            status: Some(status.code),
            reason: status.message,
        }
    }
}

fn is_outage(status: &Status) -> bool {
    match status.code {
        408 | 429 | 501.. => true,
        // Server-side apply also answers 500 to an object that breaks its schema.
        500 => contains_any(&status.message, &OUTAGE_PHRASES),
        _ => false,
    }
}

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Formats kube's error as one line. The failure of an exec plugin gets other words, since kube's
/// may quote the plugin's output, which holds secrets.
pub(crate) fn describe_without_secrets(error: &kube::Error) -> String {
    let description = chain(error)
        .filter_map(|cause| cause.downcast_ref())
        .find_map(describe_plugin_failure)
        .unwrap_or_else(|| describe(error));

    // A client certificate of version 1 gets here only from an exec plugin.
    if description.contains("UnsupportedCertVersion") {
        return format!(
            "{description}; the certificate is X.509 version 1, so reissue it with an extension, \
             for example with `openssl x509 -req -extfile FILE`"
        );
    }
    description
}

fn describe_plugin_failure(error: &AuthError) -> Option<String> {
    match error {
        AuthError::AuthExecRun { out, .. } => {
            Some(format!("its exec plugin failed ({})", out.status))
        }
        AuthError::AuthExecStart(cause) => {
            Some(format!("its exec plugin could not be started: {cause}"))
        }
        AuthError::AuthExecParse(_) => Some("its exec plugin printed no ExecCredential".to_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use tokio_rustls::rustls::{self, CertificateError, InvalidMessage};

    use super::*;

    fn from_server(code: u16, message: &str) -> Error {
        let status = Status::failure(message, "").with_code(code);
        classify("ask".to_owned(), kube::Error::Api(status.boxed()))
    }

    fn from_transport(error: io::Error) -> Error {
        classify("ask".to_owned(), kube::Error::Service(error.into()))
    }

    #[test]
    fn a_500_about_a_webhook_or_etcd_is_transient() {
        for message in [
            "Internal error occurred: failed calling webhook \"check.example.com\": failed to \
             call webhook: Post \"https://check.default.svc:443/?timeout=10s\": EOF",
            "conversion webhook for example.com/v1, Kind=Widget failed: Post \
             \"https://convert.default.svc:443/?timeout=30s\": EOF",
            "etcdserver: leader changed",
            "rpc error: code = Unavailable desc = transport is closing",
            "context deadline exceeded",
        ] {
            assert!(from_server(500, message).is_transient(), "{message}");
        }
    }

    #[test]
    fn a_500_about_the_objects_schema_is_a_rejection() {
        let message = "failed to create typed patch object (default/web; apps/v1, \
                       Kind=Deployment): .spec.replica: field not declared in schema";

        let error = from_server(500, message);
        assert!(matches!(
            error,
            Error::Rejected {
                status: Some(500),
                ..
            }
        ));
    }

    #[test]
    fn any_other_status_is_classified_by_its_code() {
        for code in [401, 403] {
            assert!(matches!(from_server(code, ""), Error::Forbidden { .. }));
        }
        for code in [408, 429, 502, 503, 504] {
            assert!(from_server(code, "").is_transient(), "{code}");
        }
        for code in [400, 404, 409, 422] {
            assert!(matches!(
                from_server(code, "etcdserver"),
                Error::Rejected { .. }
            ));
        }
    }

    #[test]
    fn a_tls_error_is_a_rejection_and_a_refused_connection_is_transient() {
        for error in [
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer),
            rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType),
        ] {
            let error = from_transport(io::Error::new(io::ErrorKind::InvalidData, error));
            assert!(matches!(error, Error::Rejected { status: None, .. }));
        }
        assert!(from_transport(io::ErrorKind::ConnectionRefused.into()).is_transient());
    }
}
