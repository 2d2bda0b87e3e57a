//! keadm: getting it, putting it on a host, and its commands.

mod command;
mod install;

use muster_messages::failure::{Code, Failure};

pub(crate) use command::clear;
pub(super) use command::{arguments, join};

use crate::host::System;

/// The name in KubeEdge's releases for the host's CPU and userland.
pub(super) fn architecture(system: &System) -> Result<&'static str, Failure> {
    match (system.cpu.as_str(), system.has_32_bit_userland) {
        ("x86_64" | "amd64", false) => Ok("amd64"),
        ("aarch64" | "arm64", false) => Ok("arm64"),
        // The ARM build is for ARMv7, so an armv6l board can't run it.
        ("aarch64" | "arm64" | "armv7l" | "armv8l", _) => Ok("arm"),
        (cpu, narrow) => {
            let message = format!(
                "there is no keadm for {cpu}{}",
                if narrow { " with a 32-bit system" } else { "" }
            );
            Err(Failure::new(
                Code::HOST_CPU,
                message,
                "use a host with 64-bit x86, 64-bit ARM or ARMv7",
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_follows_the_hosts_cpu_and_userland() {
        let build = |cpu: &str, has_32_bit_userland| {
            architecture(&System {
                cpu: cpu.into(),
                has_32_bit_userland,
                ..System::default()
            })
            .ok()
        };
        assert_eq!(
            [build("x86_64", false), build("aarch64", false)],
            [Some("amd64"), Some("arm64")]
        );
        assert_eq!(
            [build("aarch64", true), build("armv7l", true)],
            [Some("arm"); 2]
        );
        assert_eq!(
            [
                build("armv6l", true),
                build("x86_64", true),
                build("riscv64", false)
            ],
            [None; 3]
        );
    }
}
