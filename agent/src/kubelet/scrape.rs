//! Turns the result of one request to a kubelet into a reading, and counts it in the metrics.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::kubelet::{Error, Link, Summary};
use muster_messages::sample::{Reading, Reason, Trouble, Usage, Via};
use muster_messages::value::Period;
use prometheus::{HistogramVec, IntCounterVec};

use super::usage;

static SCRAPES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    muster_metrics::counter(
        "muster_agent_scrapes_total",
        "Number of kubelet scrapes by this agent.",
        &["via", "outcome"],
    )
});

static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    muster_metrics::histogram(
        "muster_agent_scrape_duration_seconds",
        "Duration of this agent's kubelet scrapes.",
        &["via"],
        &[0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0],
    )
});

/// Validates and counts the answer of `node`'s kubelet, and returns it as a reading.
pub(crate) fn record(
    node: &str,
    via: Via,
    took: Duration,
    link: &Link,
    answer: Result<Summary, Trouble>,
) -> Reading {
    let outcome = answer.and_then(|summary| usage::from_summary(node, &summary));
    count(via, took, &outcome);

    Reading {
        via,
        time: Timestamp::now(),
        seconds: took.as_secs_f64(),
        certificate_expires: link.certificate_expires(),
        outcome,
    }
}

/// Counts one attempt to read a node in the agent's metrics.
pub(crate) fn count(via: Via, took: Duration, outcome: &Result<Usage, Trouble>) {
    let via_label = via.to_string();
    let outcome_label = match outcome {
        Ok(_) => "ok".to_owned(),
        Err(trouble) => trouble.reason.to_string(),
    };
    SCRAPES
        .with_label_values(&[&via_label, &outcome_label])
        .inc();
    DURATIONS
        .with_label_values(&[&via_label])
        .observe(took.as_secs_f64());
}

/// Describes an error on the route `via`, with the likely fix.
pub(crate) fn explain(via: Via, error: Error) -> Trouble {
    let reason = match error {
        Error::Tls(_) => Reason::Tls,
        Error::NoCredentials | Error::Forbidden(_) => Reason::Forbidden,
        Error::Unreachable(_) => Reason::Unreachable,
        _ => Reason::BadReply,
    };
    let message = match likely_fix(via, &error) {
        Some(fix) => format!("{via}: {error}; {fix}"),
        None => format!("{via}: {error}"),
    };
    Trouble { reason, message }
}

fn likely_fix(via: Via, error: &Error) -> Option<&'static str> {
    let fix = match (error, via) {
        (Error::Tls(_), Via::Proxy) => {
            "the kubelet's serving CSR may be pending; run `muster csrs`"
        }
        (Error::Tls(cause), Via::Node) if is_for_another_name(cause) => {
            "check --node and --kubelet"
        }
        (Error::Tls(_), _) => "approve the kubelet's serving CSR, or pass --kubelet-ca",
        (Error::NoCredentials, _) => "pass --kubeconfig",
        (Error::Forbidden(_), Via::Proxy) => "grant get on nodes/proxy with RBAC",
        (Error::Forbidden(_), _) => "grant get on nodes/stats with RBAC",
        _ => return None,
    };
    Some(fix)
}

/// Returns whether rustls's message says that a certificate is for another name.
fn is_for_another_name(tls_error: &str) -> bool {
    tls_error.contains("not valid for name")
}

/// Describes a kubelet that did not answer within `timeout`.
pub(crate) fn timed_out(timeout: Period) -> Trouble {
    Trouble {
        reason: Reason::Timeout,
        message: format!("timed out after {timeout}"),
    }
}

#[cfg(test)]
mod tests {
    use rustls::CertificateError;

    use super::*;

    /// Returns the fix that a node agent suggests when rustls rejects a certificate.
    fn fix_for(problem: CertificateError) -> Option<&'static str> {
        let message = rustls::Error::InvalidCertificate(problem).to_string();
        likely_fix(Via::Node, &Error::Tls(message))
    }

    #[test]
    fn rustlss_message_for_a_wrong_name_is_recognized() {
        let wrong_name = CertificateError::NotValidForNameContext {
            expected: "edge-1".try_into().unwrap(),
            presented: vec!["edge-2".to_owned()],
        };

        assert_eq!(fix_for(wrong_name), Some("check --node and --kubelet"));
        assert_eq!(
            fix_for(CertificateError::UnknownIssuer),
            Some("approve the kubelet's serving CSR, or pass --kubelet-ca")
        );
    }
}
