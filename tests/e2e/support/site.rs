//! Sites behind NAT.

use super::{Deployment, Host, Muster, Process, holder_of, lab, lab_file};

/// A site behind NAT, whose agent runs in the network of one of its hosts.
pub(crate) struct Site {
    pub(crate) agent: Option<Process>,
    pub(crate) machine: Muster,
    gateway: Host,
}

impl Site {
    /// Enrolls the site, and starts its agent.
    pub(crate) fn start(deployment: &Deployment, name: &str) -> Self {
        let mut site = Self::enroll(deployment, name);
        site.start_agent("");
        site
    }

    /// Makes the site's network, and enrolls it.
    pub(crate) fn enroll(deployment: &Deployment, name: &str) -> Self {
        lab(&["site", name]);
        let place = format!("{name}:2");
        let credentials = deployment.enroll(&format!("--site {name} --allow 192.168.1.0/24"));
        Self {
            agent: None,
            machine: holder_of(&credentials),
            gateway: Host::with_flags(&format!("{name}-box"), &["--light", "--at", &place]),
        }
    }

    /// Starts the site's agent with these further flags. One that is running is killed first.
    pub(crate) fn start_agent(&mut self, flags: &str) {
        self.start_as("muster agent", flags);
    }

    /// Does the same as [`Site::start_agent`], with `command` in place of `muster agent`.
    pub(crate) fn start_as(&mut self, command: &str, flags: &str) {
        self.agent = None;
        let mut command = self.machine.shell(&format!(
            "exec ip netns exec {} {command} --identity {} --accept-new-host-keys {flags}",
            self.gateway.name,
            lab_file("id")
        ));
        self.agent = Some(Process::start(&mut command).wait_for_log("ready"));
    }
}
