//! A host's machine and operating system, as `system.sh` reports them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::host::script::Reply;

/// The facts that decide whether a node can run on a host.
#[derive(Clone, Debug, Default)]
pub(crate) struct System {
    /// The output of `uname -m`.
    pub(crate) cpu: String,
    pub(crate) has_32_bit_userland: bool,
    /// The version of glibc, such as `glibc 2.36`. `None` for any other C library.
    pub(crate) glibc: Option<String>,
    /// By how many seconds, at least, its clock is ahead of the agent's. Negative if it is behind.
    pub(crate) clock_ahead: Option<i64>,
    pub(crate) free_space: Vec<FreeSpace>,
    pub(crate) has_cgroup_v2: bool,
    pub(crate) cgroup_controllers: Vec<String>,
    /// Its first swap device.
    pub(crate) swap: Option<String>,
    pub(crate) forwards_ip: bool,
    /// The installed programs, of those that the scripts look for.
    pub(crate) tools: Vec<String>,
    /// The versions of the programs that the scripts asked, by program.
    pub(crate) versions: BTreeMap<String, String>,
    /// The running programs, of those that the scripts look for.
    pub(crate) running: Vec<String>,
    /// Whether anything listens on port 10250.
    pub(crate) is_kubelet_port_in_use: bool,
    /// The output of `uname -r`.
    pub(crate) kernel: String,
    /// The kernel modules that are neither loaded nor installed, of those that nodes use.
    pub(crate) missing_modules: Vec<String>,
    /// The directories of a node that are on a read-only file system.
    pub(crate) read_only: Vec<String>,
    /// The directories of a node from which no program may be run, though some are.
    pub(crate) no_exec: Vec<String>,
    pub(crate) next_boot: NextBoot,
    /// Whether there is a socket where the job says that the runtime's is.
    pub(crate) has_given_socket: bool,
}

/// The free space of the file system that holds a directory.
#[derive(Clone, Debug)]
pub(crate) struct FreeSpace {
    pub(crate) directory: String,
    pub(crate) mib: u64,
    /// How much of the file system is free, from 0 to 100.
    pub(crate) percent: u64,
    /// How many more files it can hold. `None` if it has no such limit.
    pub(crate) inodes: Option<u64>,
}

/// What will be different after the host's next boot.
#[derive(Clone, Debug, Default)]
pub(crate) struct NextBoot {
    /// The file that turns swap on.
    pub(crate) swap_file: Option<String>,
    /// The sysctl file that has the last word on IP forwarding, if that turns it off.
    pub(crate) forwarding_off_file: Option<String>,
    /// Whether `br_netfilter` is loaded now, and no file loads it.
    pub(crate) loses_br_netfilter: bool,
    /// The files and directories of a node that are kept only in memory.
    pub(crate) in_memory: Vec<String>,
    /// The hostname that it will have, if it has a static one.
    pub(crate) hostname: Option<String>,
}

impl System {
    /// Parses a reply that the host gave at some time in `during`.
    pub(super) fn read(reply: &Reply, during: RangeInclusive<Timestamp>) -> Self {
        let clock = reply.text("clock").parse().ok();
        let versions = reply
            .all("version")
            .filter_map(|line| line.split_once(' '))
            .map(|(program, version)| (program.to_owned(), version.trim().to_owned()));

        Self {
            cpu: reply.text("cpu"),
            has_32_bit_userland: reply.get("word_size") == Some("32"),
            glibc: reply.get("libc").map(str::to_owned),
            clock_ahead: clock.map(|clock| seconds_outside(clock, &during)),
            free_space: reply.all("free").filter_map(FreeSpace::parse).collect(),
            has_cgroup_v2: reply.has("cgroup_v2"),
            cgroup_controllers: reply.list("controller"),
            swap: reply.get("swap").map(str::to_owned),
            forwards_ip: reply.get("ip_forward") == Some("1"),
            tools: reply.list("tool"),
            versions: versions.collect(),
            running: reply.list("running"),
            is_kubelet_port_in_use: reply.has("kubelet_port_in_use"),
            kernel: reply.text("kernel"),
            missing_modules: reply.list("missing_module"),
            read_only: reply.list("read_only"),
            no_exec: reply.list("no_exec"),
            next_boot: NextBoot::read(reply),
            has_given_socket: reply.has("given_socket"),
        }
    }

    /// Returns whether a program is installed.
    pub(crate) fn has_tool(&self, program: &str) -> bool {
        self.tools.iter().any(|tool| tool == program)
    }

    /// Returns whether a program is running.
    pub(crate) fn runs(&self, program: &str) -> bool {
        self.running.iter().any(|running| running == program)
    }

    /// Returns the version that a program reported, or an empty string.
    pub(crate) fn version_of(&self, program: &str) -> &str {
        self.versions.get(program).map_or("", String::as_str)
    }

    /// Returns the name that release archives and images have for the CPU and userland.
    ///
    /// `None` for a machine that runs none of the three usual builds.
    pub(crate) fn architecture(&self) -> Option<&'static str> {
        match self.cpu.as_str() {
            "x86_64" | "amd64" if !self.has_32_bit_userland => Some("amd64"),
            "aarch64" | "arm64" if !self.has_32_bit_userland => Some("arm64"),
            // The 32-bit ARM builds are for ARMv7, so an armv6l board can't run them.
            "aarch64" | "arm64" | "armv7l" | "armv8l" => Some("arm"),
            _ => None,
        }
    }
}

impl FreeSpace {
    fn parse(line: &str) -> Option<Self> {
        let (directory, numbers) = line.split_once(' ')?;
        let numbers: Vec<u64> = numbers.split(' ').map_while(|it| it.parse().ok()).collect();
        let [block_size, blocks, free_blocks, inodes, free_inodes] = numbers[..] else {
            return None;
        };

        Some(Self {
            directory: directory.to_owned(),
            mib: free_blocks.saturating_mul(block_size) >> 20,
            percent: free_blocks.saturating_mul(100).checked_div(blocks)?,
            inodes: (inodes > 0).then_some(free_inodes),
        })
    }
}

impl fmt::Display for FreeSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has {} MiB free", self.directory, self.mib)
    }
}

impl NextBoot {
    fn read(reply: &Reply) -> Self {
        let text = |key| reply.get(key).map(str::to_owned);
        Self {
            swap_file: text("swap_at_boot"),
            forwarding_off_file: text("forwarding_off_at_boot"),
            loses_br_netfilter: reply.has("loses_br_netfilter"),
            in_memory: reply.list("in_memory"),
            hostname: text("static_hostname"),
        }
    }
}

/// Returns how far `clock` is after the end of `range`, or, as a negative number, before its start.
fn seconds_outside(clock: i64, range: &RangeInclusive<Timestamp>) -> i64 {
    let nearest = clock
        .max(range.start().as_second())
        .min(range.end().as_second());
    clock.saturating_sub(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn architecture(cpu: &str, bits: u32) -> Option<&'static str> {
        let system = System {
            cpu: cpu.into(),
            has_32_bit_userland: bits == 32,
            ..System::default()
        };
        system.architecture()
    }

    #[test]
    fn the_build_follows_the_hosts_cpu_and_userland() {
        assert_eq!(architecture("x86_64", 64), Some("amd64"));
        assert_eq!(architecture("aarch64", 64), Some("arm64"));
        assert_eq!(architecture("aarch64", 32), Some("arm"));
        assert_eq!(architecture("armv7l", 32), Some("arm"));

        assert_eq!(architecture("armv6l", 32), None);
        assert_eq!(architecture("x86_64", 32), None);
        assert_eq!(architecture("riscv64", 64), None);
    }
}
