//! What a release of KubeEdge can run on.

use muster_messages::failure::{Code, Failure};
use muster_messages::value::KeadmVersion;

use crate::host::System;
use crate::methods::runtime::RuntimeChoice;

/// Returns the name of KubeEdge's build for a host, or a failure if there is no such build.
pub(super) fn architecture(system: &System) -> Result<&'static str, Failure> {
    system.architecture().ok_or_else(|| {
        let mut message = format!("there is no keadm for {}", system.cpu);
        if system.has_32_bit_userland {
            message.push_str(" with a 32-bit system");
        }
        Failure::new(
            Code::HOST_CPU,
            message,
            "use a host with 64-bit x86, 64-bit ARM or ARMv7",
        )
    })
}

/// Returns the container runtimes that a release can use.
pub(super) fn runtime_choice(version: &KeadmVersion) -> RuntimeChoice {
    match version.minor() {
        ..=10 => RuntimeChoice::DockerOnly {
            program: "keadm v1.10",
        },
        11 | 12 => RuntimeChoice::DockerFirst,
        13.. => RuntimeChoice::Cri,
    }
}
