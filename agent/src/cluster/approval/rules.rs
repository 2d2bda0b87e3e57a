//! The rules for approval. Nothing here does I/O, and nothing that a Node says of itself is taken for true.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use muster_cluster::csr::{Content, Request};
use muster_messages::stage::Purpose;

use super::purpose;

/// A little over the year that signers give by default.
const LONGEST_LIFE_DAYS: i32 = 367;

/// What one machine may ask for.
pub(in crate::cluster) struct Entitlement<'a> {
    pub(in crate::cluster) name: &'a str,
    /// The DNS names and IP addresses for its serving certificate.
    pub(in crate::cluster) hosts: &'a [String],
    /// Who may ask for its first client certificate, and when.
    pub(in crate::cluster) bootstrappers: &'a [String],
    pub(in crate::cluster) window: RangeInclusive<Timestamp>,
    pub(in crate::cluster) registration: Registration,
}

/// The Node that has the machine's name.
#[derive(Clone, Copy)]
pub(in crate::cluster) enum Registration {
    None,
    /// It is this machine's, and was made at this time.
    Own(Timestamp),
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::cluster) struct Breach {
    pub(in crate::cluster) rule: &'static str,
    pub(in crate::cluster) reason: String,
}

fn require(holds: bool, rule: &'static str, reason: impl FnOnce() -> String) -> Result<(), Breach> {
    if holds {
        Ok(())
    } else {
        Err(Breach {
            rule,
            reason: reason(),
        })
    }
}

/// The one rule that needs no machine. A client request that breaks it names none.
pub(in crate::cluster) fn readable(request: &Request) -> Result<&Content, Breach> {
    let malformed = || Breach {
        rule: "format",
        reason: "it is not one plain PKCS #10 request in PEM".to_owned(),
    };
    request.content.as_ref().ok_or_else(malformed)
}

impl Entitlement<'_> {
    pub(in crate::cluster) fn judge(&self, request: &Request) -> Result<(), Breach> {
        let content = readable(request)?;
        require(content.is_signed, "signature", || {
            "its own key has not signed it, or is of an unusual kind".to_owned()
        })?;
        self.subject(content)?;
        usages(request)?;
        require(
            request
                .lifetime
                .is_none_or(|seconds| seconds <= LONGEST_LIFE_DAYS * 86_400),
            "lifetime",
            || format!("it asks for more than {LONGEST_LIFE_DAYS} days"),
        )?;
        if purpose(request) == Purpose::Client {
            self.first_request(request)
        } else {
            self.nodes_request(request)
        }?;
        self.names(request, content)
    }

    fn subject(&self, content: &Content) -> Result<(), Breach> {
        let expected = [
            "O=system:nodes".to_owned(),
            format!("CN=system:node:{}", self.name),
        ];
        require(is_exactly(&content.subject, &expected), "subject", || {
            format!(
                "its subject is {}, not {}",
                content.subject.join(", "),
                expected.join(", ")
            )
        })
    }

    fn first_request(
        &self,
        Request {
            requester, created, ..
        }: &Request,
    ) -> Result<(), Breach> {
        require(
            self.bootstrappers.contains(requester),
            "requester",
            || match self.bootstrappers {
                [] => format!("it is from {requester}, and no --bootstrapper is named"),
                allowed => format!("it is from {requester}, not from {}", allowed.join(" or ")),
            },
        )?;
        require(self.window.contains(created), "window", || {
            format!("it was made at {created}, outside the job's time")
        })?;
        require(
            matches!(self.registration, Registration::None),
            "node",
            || format!("a Node {} exists already", self.name),
        )
    }

    fn nodes_request(&self, request: &Request) -> Result<(), Breach> {
        let is_the_node = request.requesting_node() == Some(self.name)
            && request.groups.iter().any(|group| group == "system:nodes");
        require(is_the_node, "requester", || {
            format!(
                "it is from {}, not from the node {} itself",
                request.requester, self.name
            )
        })?;
        let reason = match self.registration {
            Registration::Own(since) if request.created >= since => return Ok(()),
            Registration::Own(_) => "it is older than the Node",
            Registration::Foreign => "the Node of that name is not this machine's",
            Registration::None => "the machine has no Node",
        };
        Err(Breach {
            rule: "node",
            reason: reason.to_owned(),
        })
    }

    fn names(
        &self,
        request: &Request,
        Content {
            dns_names,
            ips,
            has_other_names,
            ..
        }: &Content,
    ) -> Result<(), Breach> {
        require(!has_other_names, "names", || {
            "it asks for an email address, a URI or the like".to_owned()
        })?;
        let has_names = !dns_names.is_empty() || !ips.is_empty();
        if !request.is_serving {
            return require(!has_names, "names", || {
                "a client certificate has no alternative names".to_owned()
            });
        }
        require(has_names, "names", || {
            "it asks for no name or address".to_owned()
        })?;
        let is_own_ip = |ip: &IpAddr| {
            self.hosts.iter().any(|host| {
                host.parse()
                    .is_ok_and(|own: IpAddr| own.to_canonical() == *ip)
            })
        };
        let is_own_name = |name: &str| {
            self.hosts
                .iter()
                .any(|host| host.trim_end_matches('.').eq_ignore_ascii_case(name))
        };
        let strange_ips = ips
            .iter()
            .filter(|ip| !is_own_ip(ip))
            .map(ToString::to_string);
        let strangers: Vec<_> = dns_names
            .iter()
            .filter(|name| !is_own_name(name))
            .cloned()
            .chain(strange_ips)
            .collect();
        require(strangers.is_empty(), "names", || {
            format!(
                "it asks for {}, which Muster neither read on the host nor was given",
                strangers.join(", ")
            )
        })
    }
}

/// A kubelet with an RSA key, or an old one, adds key encipherment.
fn usages(request: &Request) -> Result<(), Breach> {
    let needed = [
        "digital signature",
        if request.is_serving {
            "server auth"
        } else {
            "client auth"
        },
        "key encipherment",
    ]
    .map(str::to_owned);
    require(
        is_exactly(&request.usages, &needed) || is_exactly(&request.usages, &needed[..2]),
        "usages",
        || format!("its usages are {}", request.usages.join(", ")),
    )
}

fn is_exactly(found: &[String], expected: &[String]) -> bool {
    found.len() == expected.len() && expected.iter().all(|item| found.contains(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(items: &[&str]) -> Vec<String> {
        items.iter().map(ToString::to_string).collect()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn honest(is_serving: bool) -> (Request, Content, Registration) {
        let mut content = Content {
            subject: texts(&["CN=system:node:edge-1", "O=system:nodes"]),
            is_signed: true,
            ..Content::default()
        };
        let mut request = Request {
            created: at(5),
            requester: "boot".into(),
            usages: texts(&["client auth", "digital signature"]),
            ..Request::default()
        };
        if !is_serving {
            return (request, content, Registration::None);
        }
        (content.dns_names, content.ips) = (
            texts(&["edge-1", "Edge-1.shop"]),
            vec!["10.0.0.5".parse().unwrap(), "fd00::5".parse().unwrap()],
        );
        (request.is_serving, request.requester, request.groups) =
            (true, "system:node:edge-1".into(), texts(&["system:nodes"]));
        request.usages = texts(&["key encipherment", "digital signature", "server auth"]);
        (request, content, Registration::Own(at(5)))
    }

    fn broken_rule(
        is_serving: bool,
        change: fn(&mut Request, &mut Content, &mut Registration),
    ) -> &'static str {
        let (mut request, mut content, mut registration) = honest(is_serving);
        change(&mut request, &mut content, &mut registration);
        let (hosts, bootstrappers) = (
            texts(&["edge-1", "edge-1.shop.", "10.0.0.5", "fd00:0::5"]),
            texts(&["boot"]),
        );
        let entitlement = Entitlement {
            name: "edge-1",
            hosts: &hosts,
            bootstrappers: &bootstrappers,
            window: at(0)..=at(9),
            registration,
        };
        entitlement
            .judge(&Request {
                content: Some(content),
                ..request
            })
            .err()
            .map_or("none", |breach| breach.rule)
    }

    #[test]
    fn each_rule_holds_a_request_that_breaks_only_it() {
        for serving in [false, true] {
            assert_eq!(broken_rule(serving, |_, _, _| ()), "none");
            assert_eq!(
                broken_rule(serving, |_, content, _| content.is_signed = false),
                "signature"
            );
            assert_eq!(
                broken_rule(serving, |_, content, _| content.subject[0].push('0')),
                "subject"
            );
            assert_eq!(
                broken_rule(serving, |_, content, _| content
                    .subject
                    .push("O=system:masters".into())),
                "subject"
            );
            assert_eq!(
                broken_rule(serving, |request, _, _| request
                    .usages
                    .push("cert sign".into())),
                "usages"
            );
            assert_eq!(
                broken_rule(serving, |request, _, _| request.usages[1] =
                    "code signing".into()),
                "usages"
            );
            assert_eq!(
                broken_rule(serving, |request, _, _| request.lifetime =
                    Some(367 * 86_400)),
                "none"
            );
            assert_eq!(
                broken_rule(serving, |request, _, _| request.lifetime =
                    Some(367 * 86_400 + 1)),
                "lifetime"
            );
            assert_eq!(
                broken_rule(serving, |request, _, _| request.requester.push('0')),
                "requester"
            );
            assert_eq!(
                broken_rule(serving, |_, _, node| *node = Registration::Foreign),
                "node"
            );
            assert_eq!(
                broken_rule(serving, |_, content, _| content.has_other_names = true),
                "names"
            );
            assert_eq!(
                broken_rule(serving, |_, content, _| content
                    .dns_names
                    .push("edge-10".into())),
                "names"
            );
            assert_eq!(
                broken_rule(serving, |_, content, _| content
                    .ips
                    .push([10, 0, 0, 50].into())),
                "names"
            );
        }
        assert_eq!(
            broken_rule(false, |request, _, _| request.created = at(10)),
            "window"
        );
        assert_eq!(
            broken_rule(false, |_, _, node| *node = Registration::Own(at(0))),
            "node"
        );
        assert_eq!(
            broken_rule(true, |_, _, node| *node = Registration::Own(at(6))),
            "node"
        );
        assert_eq!(
            broken_rule(true, |_, _, node| *node = Registration::None),
            "node"
        );
        assert_eq!(
            broken_rule(true, |request, _, _| request.groups.clear()),
            "requester"
        );
        assert_eq!(
            broken_rule(true, |_, content, _| (content.dns_names, content.ips) =
                (vec![], vec![])),
            "names"
        );
    }
}
