//! What a host is, read in one round trip.

use jiff::Timestamp;
use muster_cluster::certificate::Certificate;
use muster_messages::event::Step;
use muster_messages::failure::Failure;
use muster_messages::job::{CgroupDriver, Method};
use muster_messages::ticket::Entrance;
use muster_messages::value::{HostPort, NodeName};

use super::script::Reply;
use super::{Marker, Remote, Script, System};
use crate::runtime::{Abort, Claim};

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) hostname: String,
    pub(crate) machine_id: String,
    pub(crate) system: System,
    pub(crate) addresses: Vec<String>,
    /// The most likely to be meant comes first.
    pub(crate) runtimes: Vec<Runtime>,
    /// The cluster credentials that it holds.
    pub(crate) membership: Option<Membership>,
    pub(crate) serving: Serving,
    /// What any join, finished or not, has left.
    pub(crate) traces: Vec<(Method, String)>,
    /// The text of the marker of Muster's last command here.
    pub(crate) marker: String,
    /// Whether it has registered since then, or has been joined by other means.
    pub(crate) was_member: bool,
    /// Whether that command is still running.
    pub(crate) busy: bool,
}

/// Where a kubelet's serving certificate comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Serving {
    #[default]
    SelfSigned,
    /// It asks the cluster, and has none yet.
    Awaited,
    Issued,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Runtime {
    pub(crate) name: String,
    pub(crate) socket: String,
    pub(crate) cgroup_driver: Option<CgroupDriver>,
}

#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub(crate) method: Method,
    pub(crate) name: NodeName,
    /// Its CAs, hashed as its method does it.
    pub(crate) ca_hashes: Vec<String>,
    /// What systemd says of its kubelet or edgecore.
    pub(crate) service_state: String,
}

impl Remote {
    /// Has the host dial `places`, and look for the runtime's `socket`.
    async fn facts(
        &mut self,
        places: &[HostPort],
        socket: &str,
        method: Option<Method>,
    ) -> Result<Facts, Failure> {
        let places: Vec<_> = places
            .iter()
            .map(|place| format!("{} {}", place.host, place.port))
            .collect();
        let script = Script::new("read the host", include_str!("facts.sh"))
            .with(
                "method",
                &method.map(|method| method.to_string()).unwrap_or_default(),
            )
            .with("places", &places.join("\n"))
            .with("socket", socket.trim_start_matches("unix://"));
        let asked = Timestamp::now();
        let reply = self.run(&script).await?;
        Ok(Facts {
            system: System::read(&reply, asked..=Timestamp::now()),
            ..Facts::from(&reply)
        })
    }

    /// Attaches to a command that is running, by waiting for it: what it leaves is then judged like anything else.
    pub(crate) async fn settled_facts(
        &mut self,
        claim: &Claim,
        places: &[HostPort],
        socket: &str,
        method: Option<Method>,
    ) -> Result<Facts, Abort> {
        loop {
            let facts = self.facts(places, socket, method).await?;
            if !facts.busy {
                return Ok(facts);
            }
            claim
                .step(
                    Step::Check,
                    "waiting for a command that is already running on the host",
                )
                .await?;
            self.wait_until_idle().await?;
        }
    }
}

impl Membership {
    /// Whether it trusts the CA of this entrance; `None` if that is another method's.
    pub(crate) fn came_through(&self, entrance: &Entrance) -> Option<bool> {
        match (entrance, self.method) {
            (Entrance::Kubeadm(entrance), Method::Kubeadm) => Some(
                self.ca_hashes
                    .iter()
                    .any(|ca| entrance.ca_key_hashes.contains(ca)),
            ),
            (Entrance::Keadm(entrance), Method::Keadm) => {
                Some(self.ca_hashes.contains(&entrance.ca_hash))
            }
            _ => None,
        }
    }
}

impl Facts {
    /// Muster's marker, if the host has not been a member since it was left.
    pub(crate) fn unfinished_attempt(&self) -> Option<Marker> {
        Marker::parse(&self.marker).filter(|_| !self.was_member)
    }
}

impl From<&Reply> for Facts {
    fn from(reply: &Reply) -> Self {
        let traces = |method: Method| {
            reply
                .list(&format!("{method}_trace"))
                .into_iter()
                .map(move |trace| (method, trace))
        };
        Self {
            hostname: reply.text("hostname"),
            machine_id: reply.text("machine_id"),
            system: System::default(),
            addresses: reply.list("address"),
            runtimes: reply.all("runtime").filter_map(runtime).collect(),
            membership: membership(reply, Method::Kubeadm)
                .or_else(|| membership(reply, Method::Keadm)),
            serving: match reply.get("serving") {
                Some("issued") => Serving::Issued,
                Some(_) => Serving::Awaited,
                None => Serving::SelfSigned,
            },
            traces: traces(Method::Kubeadm)
                .chain(traces(Method::Keadm))
                .collect(),
            marker: reply.text("marker"),
            was_member: reply.get("was_member").is_some(),
            busy: reply.get("busy").is_some(),
        }
    }
}

fn runtime(line: &str) -> Option<Runtime> {
    let mut words = line.split_whitespace();
    let (name, socket) = (words.next()?.to_owned(), words.next()?.to_owned());
    Some(Runtime {
        name,
        socket,
        cgroup_driver: words.next().and_then(|driver| driver.parse().ok()),
    })
}

fn membership(reply: &Reply, method: Method) -> Option<Membership> {
    let certificates = |which| {
        Certificate::all_in(
            reply
                .list(&format!("{method}_{which}"))
                .join("\n")
                .as_bytes(),
        )
    };
    let own = certificates("own").into_iter().next()?;
    let authorities = certificates("ca").into_iter();
    let (name, ca_hashes) = match method {
        Method::Kubeadm => (
            own.common_name?.strip_prefix("system:node:")?.to_owned(),
            authorities.map(|ca| ca.key_hash).collect(),
        ),
        // Older releases leave the Node's name out of its certificate.
        Method::Keadm => (
            reply
                .get("keadm_name")
                .or(reply.get("hostname"))?
                .to_lowercase(),
            authorities.map(|ca| ca.hash).collect(),
        ),
    };
    Some(Membership {
        method,
        name: name.parse().ok()?,
        ca_hashes,
        service_state: reply.text(method.service()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..proptest::test_runner::Config::default() })]

        #[test]
        fn no_reply_without_a_certificate_makes_a_member(text in "((clock|free|dialled|runtime|marker|keadm_own|kubeadm_own|hostname)=[-0-9 a=é]{0,22}\n){0,9}") {
            let reply = Reply(text);
            let facts = Facts { system: System::read(&reply, Timestamp::MIN..=Timestamp::UNIX_EPOCH), ..Facts::from(&reply) };
            assert!(facts.membership.is_none() && facts.unfinished_attempt().is_none());
        }
    }
}
