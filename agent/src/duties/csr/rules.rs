//! The rules that a kubelet's CSR must pass to be approved.
//!
//! Nothing here does I/O, and nothing that a Node says about itself is trusted.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use muster_cluster::csr::{Content, Request};
use muster_messages::stage::Purpose;

/// The longest lifetime that a request may ask for: a little over signers' default of a year.
const MAX_LIFETIME_DAYS: i32 = 367;

const SECONDS_PER_DAY: i32 = 86_400;

/// The certificates that one machine may ask for.
pub(crate) struct Entitlement<'a> {
    /// The machine's Node name.
    pub(crate) name: &'a str,
    /// The DNS names and IP addresses that its serving certificate may have.
    pub(crate) hosts: &'a [String],
    /// The users who may ask for its first client certificate.
    pub(crate) bootstrappers: &'a [String],
    /// When its first client certificate may be asked for.
    pub(crate) window: RangeInclusive<Timestamp>,
    pub(crate) registration: Registration,
}

/// Whose Node has the machine's name.
#[derive(Clone, Copy)]
pub(crate) enum Registration {
    /// No Node has the name.
    None,
    /// The machine's own Node, which was created at this time.
    Own(Timestamp),
    /// Another machine's Node.
    Foreign,
}

/// A rule that a request breaks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    /// The rule's name, as events and `muster csrs` show it.
    pub(super) rule: &'static str,
    pub(super) reason: String,
}

fn violation<T>(rule: &'static str, reason: impl Into<String>) -> Result<T, Violation> {
    let reason = reason.into();
    Err(Violation { rule, reason })
}

/// Returns what kind of certificate a request asks for.
pub(super) fn purpose(request: &Request) -> Purpose {
    if request.is_serving {
        Purpose::Serving
    } else if request.requesting_node().is_some() {
        Purpose::Renewal
    } else {
        Purpose::Client
    }
}

/// Returns the parsed content of a request, if it is well formed.
///
/// This is the one rule that needs no [`Entitlement`]. A client request that breaks it names no
/// machine.
pub(super) fn content_of(request: &Request) -> Result<&Content, Violation> {
    match &request.content {
        Some(content) => Ok(content),
        None => violation(
            "format",
            "it does not contain exactly one valid PEM-encoded PKCS #10 request",
        ),
    }
}

impl Entitlement<'_> {
    /// Checks a request against every rule, and returns the first that it breaks.
    pub(crate) fn check(&self, request: &Request) -> Result<(), Violation> {
        let content = content_of(request)?;
        check_signature(content)?;
        self.check_subject(content)?;
        check_usages(request)?;
        check_lifetime(request)?;

        if purpose(request) == Purpose::Client {
            self.check_bootstrap_requester(request)?;
        } else {
            self.check_node_requester(request)?;
        }
        self.check_names(request, content)
    }

    fn check_subject(&self, content: &Content) -> Result<(), Violation> {
        let common_name = format!("CN=system:node:{}", self.name);
        let expected = ["O=system:nodes", &common_name];
        if has_exactly(&content.subject, &expected) {
            return Ok(());
        }

        let found = content.subject.join(", ");
        let expected = expected.join(", ");
        violation("subject", format!("its subject is {found}, not {expected}"))
    }

    /// Checks who asks for a first client certificate, and when.
    fn check_bootstrap_requester(&self, request: &Request) -> Result<(), Violation> {
        let requester = &request.requester;
        if self.bootstrappers.is_empty() {
            let reason = format!("it was requested by {requester}, and --bootstrapper is not set");
            return violation("requester", reason);
        }
        if !self.bootstrappers.contains(requester) {
            let allowed = self.bootstrappers.join(" or ");
            let reason = format!("it was requested by {requester}, not by {allowed}");
            return violation("requester", reason);
        }

        let created = request.created;
        if !self.window.contains(&created) {
            let reason = format!("it was created at {created}, outside the job's time window");
            return violation("window", reason);
        }

        match self.registration {
            Registration::None => Ok(()),
            Registration::Own(_) | Registration::Foreign => {
                violation("node", format!("a Node named {} already exists", self.name))
            }
        }
    }

    /// Checks that a renewal or a serving request comes from the machine's own Node.
    fn check_node_requester(&self, request: &Request) -> Result<(), Violation> {
        let name = self.name;
        let is_in_nodes_group = request.groups.iter().any(|group| group == "system:nodes");
        if request.requesting_node() != Some(name) || !is_in_nodes_group {
            let requester = &request.requester;
            let reason = format!("it was requested by {requester}, not by the node {name} itself");
            return violation("requester", reason);
        }

        match self.registration {
            Registration::Own(created) if request.created >= created => Ok(()),
            Registration::Own(_) => violation("node", "it is older than the Node"),
            Registration::Foreign => {
                violation("node", "the Node with that name belongs to another machine")
            }
            Registration::None => violation("node", "the machine has no Node"),
        }
    }

    /// Checks the subject alternative names.
    fn check_names(&self, request: &Request, content: &Content) -> Result<(), Violation> {
        if content.has_other_names {
            return violation(
                "names",
                "it requests an alternative name that is not a DNS name or an IP address",
            );
        }

        let has_names = !content.dns_names.is_empty() || !content.ips.is_empty();
        if has_names && !request.is_serving {
            return violation(
                "names",
                "a client certificate must not have subject alternative names",
            );
        }
        if !has_names && request.is_serving {
            return violation("names", "it requests no DNS name or IP address");
        }

        let unknown_names = content.dns_names.iter().filter(|name| !self.has_name(name));
        let unknown_ips = content.ips.iter().filter(|ip| !self.has_ip(**ip));
        let unknown: Vec<_> = unknown_names
            .cloned()
            .chain(unknown_ips.map(ToString::to_string))
            .collect();
        if unknown.is_empty() {
            return Ok(());
        }

        let reason = format!(
            "it requests {}, which Muster did not find on the host or in the job",
            unknown.join(", ")
        );
        violation("names", reason)
    }

    fn has_name(&self, name: &str) -> bool {
        self.hosts
            .iter()
            .any(|host| host.trim_end_matches('.').eq_ignore_ascii_case(name))
    }

    fn has_ip(&self, ip: IpAddr) -> bool {
        self.hosts
            .iter()
            .filter_map(|host| host.parse::<IpAddr>().ok())
            .any(|own| own.to_canonical() == ip)
    }
}

fn check_signature(content: &Content) -> Result<(), Violation> {
    if content.is_signed {
        return Ok(());
    }
    let reason = "its signature is invalid, or its key type is not supported";
    violation("signature", reason)
}

fn check_usages(request: &Request) -> Result<(), Violation> {
    let auth = if request.is_serving {
        "server auth"
    } else {
        "client auth"
    };
    let usual = ["digital signature", auth];
    // A kubelet with an RSA key, or an old kubelet, adds key encipherment.
    let with_encipherment = ["digital signature", auth, "key encipherment"];

    let usages = &request.usages;
    if has_exactly(usages, &usual) || has_exactly(usages, &with_encipherment) {
        return Ok(());
    }
    violation(
        "usages",
        format!("it requests unexpected key usages: {}", usages.join(", ")),
    )
}

fn check_lifetime(request: &Request) -> Result<(), Violation> {
    let max_seconds = MAX_LIFETIME_DAYS * SECONDS_PER_DAY;
    if request
        .lifetime
        .is_some_and(|seconds| seconds > max_seconds)
    {
        let reason = format!("it requests a lifetime of more than {MAX_LIFETIME_DAYS} days");
        return violation("lifetime", reason);
    }
    Ok(())
}

/// Returns whether `found` has the `expected` items and no others, in any order.
fn has_exactly(found: &[String], expected: &[&str]) -> bool {
    let is_found = |item: &&str| found.iter().any(|other| other == item);
    found.len() == expected.len() && expected.iter().all(is_found)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request that passes every rule, until a test changes it.
    struct Case {
        request: Request,
        content: Content,
        registration: Registration,
    }

    fn strings(items: &[&str]) -> Vec<String> {
        items.iter().map(ToString::to_string).collect()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn client() -> Case {
        Case {
            request: Request {
                created: at(5),
                requester: "boot".into(),
                usages: strings(&["client auth", "digital signature"]),
                ..Request::default()
            },
            content: Content {
                subject: strings(&["CN=system:node:edge-1", "O=system:nodes"]),
                is_signed: true,
                ..Content::default()
            },
            registration: Registration::None,
        }
    }

    fn serving() -> Case {
        let mut case = client();
        case.request.is_serving = true;
        case.request.requester = "system:node:edge-1".into();
        case.request.groups = strings(&["system:nodes"]);
        case.request.usages = strings(&["key encipherment", "digital signature", "server auth"]);
        case.content.dns_names = strings(&["edge-1", "Edge-1.shop"]);
        case.content.ips = vec!["10.0.0.5".parse().unwrap(), "fd00::5".parse().unwrap()];
        case.registration = Registration::Own(at(5));
        case
    }

    /// Returns the rule that `case` breaks after `change`, or "none".
    fn broken_rule(mut case: Case, change: fn(&mut Case)) -> &'static str {
        change(&mut case);
        case.request.content = Some(case.content);

        let entitlement = Entitlement {
            name: "edge-1",
            hosts: &strings(&["edge-1", "edge-1.shop.", "10.0.0.5", "fd00:0::5"]),
            bootstrappers: &strings(&["boot"]),
            window: at(0)..=at(9),
            registration: case.registration,
        };
        match entitlement.check(&case.request) {
            Ok(()) => "none",
            Err(violation) => violation.rule,
        }
    }

    /// Asserts that `change` makes both a client and a serving request break `rule`.
    #[track_caller]
    fn both_break(rule: &str, change: fn(&mut Case)) {
        assert_eq!(broken_rule(client(), change), rule, "client request");
        assert_eq!(broken_rule(serving(), change), rule, "serving request");
    }

    #[test]
    fn a_valid_request_passes() {
        both_break("none", |_| {});
        both_break("none", |case| case.request.lifetime = Some(367 * 86_400));
    }

    #[test]
    fn each_common_rule_stops_a_request_that_breaks_only_it() {
        both_break("signature", |case| case.content.is_signed = false);
        both_break("subject", |case| case.content.subject[0].push('0'));
        both_break("subject", |case| {
            case.content.subject.push("O=system:masters".into())
        });
        both_break("usages", |case| {
            case.request.usages.push("cert sign".into())
        });
        both_break("usages", |case| {
            case.request.usages[1] = "code signing".into()
        });
        both_break("lifetime", |case| {
            case.request.lifetime = Some(367 * 86_400 + 1)
        });
        both_break("requester", |case| case.request.requester.push('0'));
        both_break("node", |case| case.registration = Registration::Foreign);
        both_break("names", |case| case.content.has_other_names = true);
        both_break("names", |case| {
            case.content.dns_names.push("edge-10".into())
        });
        both_break("names", |case| case.content.ips.push([10, 0, 0, 50].into()));
    }

    #[test]
    fn a_first_request_must_come_during_the_job_and_before_the_node() {
        let late = |case: &mut Case| case.request.created = at(10);
        let registered = |case: &mut Case| case.registration = Registration::Own(at(0));

        assert_eq!(broken_rule(client(), late), "window");
        assert_eq!(broken_rule(client(), registered), "node");
    }

    #[test]
    fn a_serving_request_must_come_from_its_node_and_have_names() {
        let newer_node = |case: &mut Case| case.registration = Registration::Own(at(6));
        let no_node = |case: &mut Case| case.registration = Registration::None;
        let no_groups = |case: &mut Case| case.request.groups.clear();
        let no_names = |case: &mut Case| {
            case.content.dns_names.clear();
            case.content.ips.clear();
        };

        assert_eq!(broken_rule(serving(), newer_node), "node");
        assert_eq!(broken_rule(serving(), no_node), "node");
        assert_eq!(broken_rule(serving(), no_groups), "requester");
        assert_eq!(broken_rule(serving(), no_names), "names");
    }
}
