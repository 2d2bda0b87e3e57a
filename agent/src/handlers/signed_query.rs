//! Verifies that a query comes from the coordinator, and explains why if it does not.

use jiff::Timestamp;
use muster_bus::{KeyError, Verifier};
use muster_messages::call::CLOCK_TOLERANCE;
use muster_messages::failure::{Code, Failure};
use muster_messages::query::SignedQuery;
use muster_messages::value::ClusterName;
use muster_messages::wire::{self, DecodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why an agent does not answer a query.
#[derive(Debug, PartialEq)]
pub(super) enum Rejection {
    /// The message is not a signed message at all.
    Malformed,
    /// The message is from a newer release.
    Unknown,
    /// No trusted key has signed it.
    UntrustedKey,
    /// The key that signed it was trusted only until this time.
    ExpiredKey(Timestamp),
    /// It was signed for this other cluster.
    OtherCluster(ClusterName),
    /// Its own time is up.
    Expired,
}

/// Returns the query in a message, if a `trusted` key signed it for `cluster` and it is current.
pub(super) fn verify<Q: Serialize + DeserializeOwned>(
    payload: &[u8],
    trusted: &Verifier,
    cluster: &ClusterName,
    now: Timestamp,
) -> Result<SignedQuery<Q>, Rejection> {
    let signed: Vec<u8> = wire::decode(payload).map_err(|error| match error {
        DecodeError::Version => Rejection::Unknown,
        _ => Rejection::Malformed,
    })?;
    let query: SignedQuery<Q> = trusted.verify(&signed).map_err(|error| match error {
        KeyError::Signature => Rejection::UntrustedKey,
        KeyError::Expired(at) => Rejection::ExpiredKey(at),
        KeyError::Decode(_) => Rejection::Unknown,
        _ => Rejection::Malformed,
    })?;

    if query.cluster != *cluster {
        return Err(Rejection::OtherCluster(query.cluster));
    }
    if CLOCK_TOLERANCE.after(query.expires) <= now {
        return Err(Rejection::Expired);
    }
    Ok(query)
}

impl Rejection {
    /// Returns the failure with which the agent named `agent` replies.
    pub(super) fn into_failure(self, agent: &str) -> Failure {
        const CHECK_SENDER: &str = "check that only coordinators publish on that NATS subject";

        let (problem, fix) = match self {
            Self::Malformed => ("received a malformed query".to_owned(), CHECK_SENDER),
            Self::Unknown => (
                "does not support this query".to_owned(),
                "upgrade the agent",
            ),
            Self::UntrustedKey => (
                "does not trust this coordinator's key".to_owned(),
                "set the agent's --coordinator-key to this coordinator's public key",
            ),
            Self::ExpiredKey(at) => (
                format!("rejected this coordinator's key, which expired at {at}"),
                "issue a new credential for the coordinator with `muster enroll --coordinator`",
            ),
            Self::OtherCluster(name) => (
                format!("received a query for another cluster, {name}"),
                CHECK_SENDER,
            ),
            Self::Expired => (
                "rejected the query as expired".to_owned(),
                "check that the clocks of the agent and the coordinator are in sync",
            ),
        };
        Failure::new(
            Code::AGENT_OFFLINE,
            format!("the agent {agent} {problem}"),
            fix,
        )
    }
}

#[cfg(test)]
mod tests {
    use muster_bus::Signer;
    use muster_messages::query::Query;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn new_signer() -> Signer {
        Signer::generate().parse().unwrap()
    }

    /// Returns a message with a query for `cluster` that expires at 100 s.
    fn message(signer: &Signer, cluster: &str) -> Vec<u8> {
        wire::encode(&signer.sign(&SignedQuery {
            cluster: cluster.parse().unwrap(),
            managed: None,
            expires: at(100),
            question: Query::Identity,
        }))
    }

    /// Returns why an agent of the cluster `prod` rejects a message at the given second.
    fn rejection(payload: &[u8], trusted: &Signer, second: i64) -> Option<Rejection> {
        verify::<Query>(
            payload,
            &trusted.verifier(),
            &"prod".parse().unwrap(),
            at(second),
        )
        .err()
    }

    #[test]
    fn a_query_is_accepted_until_two_minutes_after_it_expires() {
        let signer = new_signer();
        let query = message(&signer, "prod");

        assert_eq!(rejection(&query, &signer, 219), None);
        assert_eq!(rejection(&query, &signer, 220), Some(Rejection::Expired));
    }

    #[test]
    fn a_malformed_query_is_not_blamed_on_the_key() {
        let signer = new_signer();
        let whole = message(&signer, "prod");
        let cut_short = whole[..whole.len() / 2].to_vec();
        let unsigned = wire::encode(&vec![1_u8, 2, 3]);

        for payload in [cut_short, unsigned, wire::encode(&true)] {
            assert_eq!(rejection(&payload, &signer, 0), Some(Rejection::Malformed));
        }
    }

    #[test]
    fn an_untrusted_key_is_told_from_an_expired_one() {
        let signer = new_signer();
        let stranger = message(&new_signer(), "prod");
        let expired = message(&signer.delegate(at(5)).parse().unwrap(), "prod");

        assert_eq!(
            rejection(&stranger, &signer, 0),
            Some(Rejection::UntrustedKey)
        );
        assert_eq!(
            rejection(&expired, &signer, 0),
            Some(Rejection::ExpiredKey(at(5)))
        );
    }

    #[test]
    fn a_query_for_another_cluster_is_not_blamed_on_the_clock() {
        let signer = new_signer();
        let expected = Rejection::OtherCluster("test".parse().unwrap());

        assert_eq!(
            rejection(&message(&signer, "test"), &signer, 0),
            Some(expected)
        );
    }
}
