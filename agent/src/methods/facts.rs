//! Reads a host's facts, including each join method's part.

use muster_messages::job::Method;

use super::{by_precedence, of};
use crate::host::{Facts, Probes, Remote, Reply, Script, Trace};
use crate::runtime::{Abort, Claim};

/// What to look for on a host, beyond the facts that are always read.
#[derive(Default)]
pub(crate) struct FactsQuery<'a> {
    /// The job's method, if it is known. The other methods then skip their slow commands.
    pub(crate) method: Option<Method>,
    pub(crate) probes: Probes<'a>,
}

/// Reads a host's facts. If a command is running on it, waits for that to end first.
pub(crate) async fn read_facts(
    host: &mut Remote,
    claim: &Claim,
    query: &FactsQuery<'_>,
) -> Result<Facts, Abort> {
    let (facts, reply) = host.read_facts(claim, &script(query)).await?;
    Ok(with_method_facts(facts, &reply))
}

fn script(query: &FactsQuery<'_>) -> Script {
    let parts = by_precedence().map(|method| of(method).facts_script());
    let config_paths: Vec<_> = by_precedence()
        .map(|method| of(method).config_path())
        .collect();
    let services: Vec<_> = by_precedence().map(Method::service).collect();
    let method = query.method.map(|method| method.to_string());

    Facts::script(&query.probes, parts)
        .with("method", &method.unwrap_or_default())
        .with("config_paths", &config_paths.join(" "))
        .with("services", &services.join(" "))
}

fn with_method_facts(mut facts: Facts, reply: &Reply) -> Facts {
    facts.membership = by_precedence().find_map(|method| of(method).membership(reply));

    for method in by_precedence() {
        let files = |key: &str| {
            let descriptions = reply.list(&format!("{method}_{key}")).into_iter();
            descriptions.map(move |description| Trace {
                method,
                description,
            })
        };
        facts.traces.extend(files("trace"));
        facts.deleted_by_reset.extend(files("deletes"));
        facts.overwritten_by_join.extend(files("overwrites"));
    }
    facts
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const ANY_REPLY: &str = "((clock|free|dialed|runtime|version|marker|keadm_own|kubeadm_own|\
                             hostname)=[-0-9 a=é]{0,22}\n){0,9}";

    proptest::proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            cases: 500,
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn no_reply_without_a_certificate_shows_a_joined_host(text in ANY_REPLY) {
            let reply = Reply(text);
            let common = Facts::parse(&reply, Timestamp::MIN..=Timestamp::UNIX_EPOCH);

            let facts = with_method_facts(common, &reply);

            assert!(facts.membership.is_none());
            assert!(facts.history.unfinished_join().is_none());
        }
    }
}
