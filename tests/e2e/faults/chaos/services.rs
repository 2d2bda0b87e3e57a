//! The processes of a testbed, which are restarted as systemd would.

use rustix::process::{Signal, kill_process};

use super::fault::{Fault, Role};
use crate::support::{Muster, Process};

struct Service {
    role: Role,
    command: String,
    process: Option<Process>,
}

/// Processes that run in one user's home directory. Each has a clock of its own.
pub(super) struct Services {
    pub(super) admin: Muster,
    clock_library: String,
    all: Vec<Service>,
}

impl Services {
    pub(super) fn new(admin: Muster) -> Self {
        Self {
            clock_library: admin.build_clock_library(),
            admin,
            all: Vec::new(),
        }
    }

    /// Adds a process that has not started. `command` may start with variables, as for `env`.
    pub(super) fn add(&mut self, role: Role, command: &str) {
        let skew = self.skew_clock(self.all.len(), 0);
        let library = &self.clock_library;
        self.all.push(Service {
            role,
            command: format!("exec env LD_PRELOAD={library} SKEW_FILE={skew} {command}"),
            process: None,
        });
    }

    pub(super) fn roles(&self) -> Vec<Role> {
        self.all.iter().map(|service| service.role).collect()
    }

    /// Starts each process that is not running, unless one of `faults` keeps it down.
    pub(super) fn supervise(&mut self, faults: &[Fault]) {
        for index in 0..self.all.len() {
            let service = &mut self.all[index];
            service.process.take_if(Process::has_exited);

            let keeps_it_down = |fault: &Fault| fault.keeps_down(service.role, index);
            if service.process.is_none() && !faults.iter().any(keeps_it_down) {
                self.restart(index);
            }
        }
    }

    pub(super) fn restart(&mut self, index: usize) {
        self.kill(index);
        let service = &mut self.all[index];
        service.process = Some(Process::start(&mut self.admin.shell(&service.command)));
    }

    pub(super) fn kill(&mut self, index: usize) {
        self.signal(index, Signal::KILL);
        self.all[index].process = None;
    }

    pub(super) fn kill_all(&mut self, role: Role) {
        for index in 0..self.all.len() {
            if self.all[index].role == role {
                self.kill(index);
            }
        }
    }

    /// Sends a signal to a process, and to its children: a supervised agent is one.
    pub(super) fn signal(&self, index: usize, signal: Signal) {
        let Some(process) = &self.all[index].process else {
            return;
        };
        let children = process.children();
        process.send(signal);
        for child in children {
            // It may have exited meanwhile.
            let _ = kill_process(child, signal);
        }
    }

    /// Sets how far a process's clock is ahead, and returns the file that says so.
    pub(super) fn skew_clock(&self, index: usize, seconds: i64) -> String {
        self.admin
            .write(&format!("skew-{index}"), &seconds.to_string())
    }

    /// Returns the names of the stand-in releases that supervised agents are running.
    pub(super) fn running_releases(&self) -> Vec<String> {
        let processes = self.all.iter().filter_map(|it| it.process.as_ref());
        let release = |child: rustix::process::Pid| {
            let variables = std::fs::read_to_string(format!("/proc/{child}/environ")).ok()?;
            let mut variables = variables.split('\0');
            variables.find_map(|it| Some(it.strip_prefix("STAND_IN_RELEASE=")?.to_owned()))
        };
        processes
            .flat_map(Process::children)
            .filter_map(release)
            .collect()
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        for index in 0..self.all.len() {
            self.kill(index);
        }
    }
}
