//! The faults of a chaos run, and how they are drawn.

use std::time::Duration;

use fastrand::Rng;

/// What a process of a testbed is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Server,
    Coordinator,
    Agent,
}

/// A fault. Its number is the position of a process or of a host in the testbed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    KillCli,
    Kill(Role, usize),
    KillEveryServer,
    Freeze(Role, usize),
    /// Moves a process's clock by some seconds, and moves it back at the end.
    SkewClock(Role, usize, i64),
    FillStore(usize),
    StopApiServer,
    /// Drops all packets between the site and everything else.
    CutSite,
    CutHost(usize),
    FillDisk(usize),
    CutPower(usize),
}

/// What a testbed has that can fail.
pub(super) struct Parts {
    pub(super) roles: Vec<Role>,
    pub(super) hosts: usize,
    pub(super) has_site_link: bool,
    pub(super) may_fill_store: bool,
}

impl Fault {
    /// Picks a random fault, and how long it lasts.
    pub(super) fn draw(rng: &mut Rng, parts: &Parts) -> (Self, Duration) {
        let mut pick = |role: Role| {
            let positions = (0..parts.roles.len()).filter(|&index| parts.roles[index] == role);
            rng.choice(Vec::from_iter(positions)).unwrap()
        };
        let server = pick(Role::Server);
        let coordinator = pick(Role::Coordinator);
        let agent = pick(Role::Agent);
        let host = rng.usize(..parts.hosts);
        let skew = rng.choice([-300, -45, 45, 300]).unwrap();
        let brief = rng.u64(1..6);
        // The longer ones outlast a claim, and an agent's patience with the API server.
        let long = rng.choice([3, 10, 40, 75]).unwrap();

        let (fault, seconds) = match rng.usize(..20) {
            0 => (Self::KillCli, 0),
            1 => (Self::Kill(Role::Server, server), brief),
            2 => (Self::KillEveryServer, brief),
            3 | 4 => (Self::Kill(Role::Coordinator, coordinator), brief),
            5..8 => (Self::Kill(Role::Agent, agent), brief),
            8 => (Self::Freeze(Role::Agent, agent), 35),
            9 => (Self::Freeze(Role::Coordinator, coordinator), brief * 4),
            10 => (Self::SkewClock(Role::Agent, agent, skew), brief * 6),
            11 => (
                Self::SkewClock(Role::Coordinator, coordinator, skew),
                brief * 6,
            ),
            12 if parts.may_fill_store => (Self::FillStore(server), brief),
            12 | 13 => (Self::StopApiServer, long),
            14 | 15 if parts.has_site_link => (Self::CutSite, long),
            14..18 => (Self::CutHost(host), brief * brief * 2),
            18 => (Self::FillDisk(host), brief),
            _ => (Self::CutPower(host), 0),
        };
        (fault, Duration::from_secs(seconds))
    }

    pub(super) fn may_overlap(self, other: Self) -> bool {
        let excludes = |pair| match pair {
            // A host does not boot from a full disk.
            (Self::FillDisk(full), Self::CutPower(host)) => full == host,
            (Self::SkewClock(_, one, _), Self::SkewClock(_, other, _)) => one == other,
            // nats-server deletes its Raft state when its disk is full, and needs the others to get
            // it back.
            (
                Self::FillStore(_),
                Self::FillStore(_) | Self::Kill(Role::Server, _) | Self::KillEveryServer,
            ) => true,
            _ => false,
        };
        self != other && !excludes((self, other)) && !excludes((other, self))
    }

    /// Returns whether a process must not be restarted while the fault lasts.
    pub(super) fn keeps_down(self, role: Role, index: usize) -> bool {
        self == Self::Kill(role, index) || (self == Self::KillEveryServer && role == Role::Server)
    }

    /// Returns the fault without its numbers, such as `Kill Agent`.
    pub(super) fn name(self) -> String {
        let text = format!("{self:?}");
        let words = text.split(|letter: char| !letter.is_alphabetic());
        Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
    }
}
