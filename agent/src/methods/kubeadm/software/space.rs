//! Whether a host has the disk space for new software, and for a copy of the old.

use muster_messages::check::Check;
use muster_messages::failure::Code;

use crate::host::Reply;

const MIB: u64 = 1 << 20;

/// The two file systems that software goes to. They are often the same.
#[derive(Clone, Debug)]
pub(super) struct Space {
    /// That of Muster's own directory.
    state: Option<FileSystem>,
    /// That of the kubelet.
    programs: Option<FileSystem>,
}

#[derive(Clone, Copy, Debug)]
struct FileSystem {
    device: u64,
    free: u64,
    /// The bytes that an earlier attempt has staged, and that this one reuses or replaces.
    staged: u64,
}

/// How many bytes are needed on each file system, at most.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub(super) state: u64,
    pub(super) programs: u64,
}

impl Space {
    pub(super) fn read(reply: &Reply) -> Self {
        Self {
            state: FileSystem::parse(&reply.text("state_space")),
            programs: FileSystem::parse(&reply.text("program_space")),
        }
    }

    /// Returns `None` if the host has not reported its free space.
    pub(super) fn check(&self, needs: Needs, kubelet: &str) -> Option<Check> {
        let state = self.state?;
        let programs = self.programs?;
        let total = needs.state.saturating_add(needs.programs);

        let places = if state.device == programs.device {
            let room = state.room().saturating_add(programs.staged);
            vec![("/var/lib", total, room)]
        } else {
            vec![
                ("/var/lib", needs.state, state.room()),
                (kubelet, needs.programs, programs.room()),
            ]
        };

        let short = places.into_iter().find(|(_, needed, room)| needed > room);
        let Some((path, needed, room)) = short else {
            let mib = total.div_ceil(MIB);
            let message = format!("the host has the {mib} MiB that the new and old software need");
            return Some(Check::passed(Code::HOST_DISK, message));
        };
        Some(Check::failed(
            Code::HOST_DISK,
            format!(
                "the new and old software need {} MiB on the file system of {path}, which has {} MiB free",
                needed.div_ceil(MIB),
                room / MIB
            ),
            "free some space there, and run the job again",
        ))
    }
}

impl FileSystem {
    fn parse(line: &str) -> Option<Self> {
        let numbers: Vec<u64> = line.split(' ').map_while(|it| it.parse().ok()).collect();
        let [device, free_blocks, block_size, staged_kib] = numbers[..] else {
            return None;
        };
        Some(Self {
            device,
            free: free_blocks.saturating_mul(block_size),
            staged: staged_kib.saturating_mul(1024),
        })
    }

    fn room(self) -> u64 {
        self.free.saturating_add(self.staged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_add_up_on_one_file_system_and_staged_files_count_as_room() {
        let needs = Needs {
            state: 60 * MIB,
            programs: 60 * MIB,
        };
        for (state, programs, short) in [
            ("1 120 1048576 0", "1 120 1048576 0", None),
            ("1 119 1048576 0", "1 119 1048576 0", Some("/var/lib")),
            ("1 100 1048576 10240", "1 100 1048576 10240", None),
            ("1 60 1048576 0", "2 60 1048576 0", None),
            (
                "1 999 1048576 0",
                "2 59 1048576 0",
                Some("/usr/bin/kubelet"),
            ),
        ] {
            let reply = Reply(format!("state_space={state}\nprogram_space={programs}"));
            let check = Space::read(&reply)
                .check(needs, "/usr/bin/kubelet")
                .unwrap();

            assert_eq!(
                check.failure().is_some(),
                short.is_some(),
                "{reply:?}",
                reply = reply.0
            );
            assert!(
                check.message.contains(short.unwrap_or("120 MiB")),
                "{}",
                check.message
            );
        }
    }
}
