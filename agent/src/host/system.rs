//! The facts about a host that decide whether a node could run on it.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::script::Reply;

#[derive(Clone, Debug, Default)]
pub(crate) struct System {
    /// As `uname -m` gives it.
    pub(crate) cpu: String,
    pub(crate) has_32_bit_userland: bool,
    /// Such as `glibc 2.36`; empty for any other C library.
    pub(crate) libc: String,
    /// The least that its clock is ahead of the agent's, in seconds; `None` if it gave no time.
    pub(crate) clock_ahead: Option<i64>,
    /// Folders, each with its free KiB.
    pub(crate) free: Vec<(String, u64)>,
    pub(crate) has_cgroup_v2: bool,
    pub(crate) controllers: Vec<String>,
    /// Its first swap device.
    pub(crate) swap: Option<String>,
    pub(crate) forwards_ip: bool,
    pub(crate) tools: Vec<String>,
    pub(crate) kubeadm_version: String,
    pub(crate) kubelet_version: String,
    /// Those of the programs that bear on a node which are running.
    pub(crate) running: Vec<String>,
    /// What containerd says of its CRI plugin; `None` without `ctr`.
    pub(crate) containerd_cri: Option<String>,
    /// Whether containerd's configuration has changed since it started.
    pub(crate) is_containerd_stale: bool,
    /// Whether the socket that the job names is there.
    pub(crate) has_given_socket: bool,
    pub(crate) cni: Cni,
    /// Each port that it dialled, and why that failed.
    pub(crate) dialled: Vec<(u16, Option<String>)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cni {
    /// The configuration in force.
    pub(crate) file: Option<String>,
    pub(crate) text: String,
    pub(crate) folders: Vec<String>,
    pub(crate) plugins: Vec<String>,
}

impl System {
    /// The host answered at some moment in `during`.
    pub(super) fn read(reply: &Reply, during: RangeInclusive<Timestamp>) -> Self {
        let optional = |key| reply.get(key).map(str::to_owned);
        let clock = reply
            .get("clock")
            .and_then(|seconds| seconds.parse::<i64>().ok());
        let free = |line: &str| {
            line.split_once(' ')
                .and_then(|(folder, kib)| Some((folder.to_owned(), kib.parse().ok()?)))
        };
        Self {
            cpu: reply.text("cpu"),
            has_32_bit_userland: reply.get("word_size") == Some("32"),
            libc: reply.text("libc"),
            clock_ahead: clock.map(|clock| {
                clock.saturating_sub(
                    clock
                        .max(during.start().as_second())
                        .min(during.end().as_second()),
                )
            }),
            free: reply.all("free").filter_map(free).collect(),
            has_cgroup_v2: reply.get("cgroup_v2").is_some(),
            controllers: reply.list("controller"),
            swap: optional("swap"),
            forwards_ip: reply.get("ip_forward") == Some("1"),
            tools: reply.list("tool"),
            kubeadm_version: reply.text("kubeadm_version"),
            kubelet_version: reply.text("kubelet_version"),
            running: reply.list("running"),
            containerd_cri: optional("containerd_cri"),
            is_containerd_stale: reply.get("containerd_stale").is_some(),
            has_given_socket: reply.get("given_socket").is_some(),
            cni: Cni {
                file: optional("cni_file"),
                text: reply.list("cni_config").join("\n"),
                folders: reply.list("cni_folder"),
                plugins: reply.list("cni_plugin"),
            },
            dialled: reply.all("dialled").filter_map(dialled).collect(),
        }
    }

    pub(crate) fn runs(&self, program: &str) -> bool {
        self.running.iter().any(|running| running == program)
    }
}

fn dialled(line: &str) -> Option<(u16, Option<String>)> {
    let mut words = line.splitn(3, ' ');
    let port = words.next()?.parse().ok()?;
    let failure = match (words.next()?, words.next().unwrap_or_default()) {
        ("0", _) => None,
        (_, "") => Some("no answer in 5s".to_owned()),
        (_, cause) => Some(cause.to_owned()),
    };
    Some((port, failure))
}
