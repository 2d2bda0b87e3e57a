//! What a host is, read in one round trip.

use muster_cluster::certificate::Certificate;
use muster_messages::failure::Failure;
use muster_messages::job::{CgroupDriver, Method};
use muster_messages::value::NodeName;

use super::script::Reply;
use super::{Marker, Remote, Script};

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) hostname: String,
    pub(crate) machine_id: String,
    /// As `uname -m` gives it.
    pub(crate) cpu: String,
    pub(crate) has_32_bit_userland: bool,
    pub(crate) addresses: Vec<String>,
    pub(crate) tools: Vec<String>,
    pub(crate) kubeadm_version: String,
    /// The most likely to be meant comes first.
    pub(crate) runtimes: Vec<Runtime>,
    /// The cluster credentials that it holds.
    pub(crate) membership: Option<Membership>,
    /// What any join, finished or not, has left.
    pub(crate) traces: Vec<(Method, String)>,
    /// The text of the marker of Muster's last command here.
    pub(crate) marker: String,
    /// Whether Muster has seen it Ready since then.
    pub(crate) was_ready: bool,
    /// Whether that command is still running.
    pub(crate) busy: bool,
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
    pub(crate) async fn facts(&mut self) -> Result<Facts, Failure> {
        Ok(Facts::from(&self.run(&Script::new("read the host", include_str!("facts.sh"))).await?))
    }
}

impl Facts {
    /// Muster's marker, if the host has not been Ready since it was left.
    pub(crate) fn unfinished_attempt(&self) -> Option<Marker> {
        Marker::parse(&self.marker).filter(|_| !self.was_ready)
    }
}

impl From<&Reply> for Facts {
    fn from(reply: &Reply) -> Self {
        let traces =
            |method: Method| reply.list(&format!("{method}_trace")).into_iter().map(move |trace| (method, trace));
        Self {
            hostname: reply.text("hostname"),
            machine_id: reply.text("machine_id"),
            cpu: reply.text("cpu"),
            has_32_bit_userland: reply.get("word_size") == Some("32"),
            addresses: reply.list("address"),
            tools: reply.list("tool"),
            kubeadm_version: reply.text("kubeadm_version"),
            runtimes: reply.all("runtime").filter_map(runtime).collect(),
            membership: membership(reply, Method::Kubeadm).or_else(|| membership(reply, Method::Keadm)),
            traces: traces(Method::Kubeadm).chain(traces(Method::Keadm)).collect(),
            marker: reply.text("marker"),
            was_ready: reply.get("was_ready").is_some(),
            busy: reply.get("busy").is_some(),
        }
    }
}

fn runtime(line: &str) -> Option<Runtime> {
    let mut words = line.split_whitespace();
    let (name, socket) = (words.next()?.to_owned(), words.next()?.to_owned());
    Some(Runtime { name, socket, cgroup_driver: words.next().and_then(|driver| driver.parse().ok()) })
}

fn membership(reply: &Reply, method: Method) -> Option<Membership> {
    let certificates = |which| Certificate::all_in(reply.list(&format!("{method}_{which}")).join("\n").as_bytes());
    let own = certificates("own").into_iter().next()?;
    let authorities = certificates("ca").into_iter();
    let (name, ca_hashes) = match method {
        Method::Kubeadm => {
            (own.common_name?.strip_prefix("system:node:")?.to_owned(), authorities.map(|ca| ca.key_hash).collect())
        }
        // Older releases leave the Node's name out of its certificate.
        Method::Keadm => {
            (reply.get("keadm_name").or(reply.get("hostname"))?.to_lowercase(), authorities.map(|ca| ca.hash).collect())
        }
    };
    Some(Membership { method, name: name.parse().ok()?, ca_hashes, service_state: reply.text(method.service()) })
}
