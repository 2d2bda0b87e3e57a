//! Decides what a patch would do to a host, from the reply to `forecast.sh`.

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};

use super::NO_ROLLBACK;
use super::cause::diagnose;
use super::packages::{first_few, is_kubernetes, step, summary};
use super::simulation::Simulation;
use crate::host::Reply;
use crate::node_ops::maintenance::Plan;

/// How many updates a dry run lists for one host.
const MAX_LISTED: usize = 200;

/// A host's pending updates, and what is in their way.
pub(super) struct Forecast {
    simulation: Simulation,
    /// The packages that an interrupted dpkg has left half installed.
    unfinished: Vec<String>,
    /// The output of the refresh, if a source could not be read.
    refresh_error: Vec<String>,
    /// The output of the simulation, if it has failed.
    error: Vec<String>,
}

impl Forecast {
    /// Reads the reply. It fails for a host that can't be patched at all.
    pub(super) fn read(reply: &Reply) -> Result<Self, Failure> {
        let unsupported = |message| {
            let fix = "update the host with its own tools, then run `muster reboot` for it";
            Failure::new(Code::PATCH_UNSUPPORTED, message, fix)
        };
        if reply.has("read_only") {
            return Err(unsupported("the host's /usr is read-only"));
        }

        let simulation = match reply.get("manager") {
            Some("apt") => Simulation::of_apt(reply.all("plan")),
            Some("dnf") => Simulation::of_dnf(reply.all("plan"), reply.all("installed")),
            _ => return Err(unsupported("the host has neither apt nor dnf")),
        };
        Ok(Self {
            simulation,
            unfinished: reply.list("unfinished"),
            refresh_error: reply.list("refresh_error"),
            error: reply.list("error"),
        })
    }

    /// Decides what to do. `reboot_reason` says why the host already needs a reboot, if it does.
    pub(super) fn plan(&self, reboot_reason: Option<&str>, no_reboot: bool) -> Plan {
        let mut steps = self.steps();
        let has_updates = !steps.is_empty();
        if has_updates {
            steps.push(format!(
                "keep these changes even if the task fails, since {NO_ROLLBACK}"
            ));
        }

        match reboot_reason {
            Some(reason) if !no_reboot => steps.push(format!("reboot the host, since {reason}")),
            Some(reason) if !has_updates => {
                return Plan::Nothing(format!("no updates; a reboot is due, since {reason}"));
            }
            None if !has_updates => return Plan::Nothing("no updates".to_owned()),
            None if !no_reboot => steps.push("reboot the host if an update requires it".to_owned()),
            _ => {}
        }
        Plan::Start(steps)
    }

    pub(super) fn checks(&self) -> Vec<Check> {
        let mut checks = vec![self.sources()];
        if !self.error.is_empty() {
            checks.push(diagnose(Code::PATCH_FAILED, "resolve the updates", &self.error).into());
        }
        checks.extend(self.kubernetes_packages());
        checks.extend(self.kept_back());
        checks
    }

    /// Returns the package manager's part of a dry run's plan.
    fn steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if !self.unfinished.is_empty() {
            let names = first_few(&self.unfinished);
            steps.push(format!("finish the interrupted installation of {names}"));
        }

        let changes = &self.simulation.changes;
        let (listed, rest) = changes.split_at(changes.len().min(MAX_LISTED));
        steps.extend(listed.iter().map(step));
        if !rest.is_empty() {
            steps.push(format!("also change {}", summary(rest)));
        }
        steps
    }

    /// Fails if a source can't be read, since the host would otherwise seem to be up to date.
    fn sources(&self) -> Check {
        if self.refresh_error.is_empty() {
            return Check::passed(Code::HOST_PACKAGES, "the host can read its package sources");
        }
        let action = "read the host's package sources";
        diagnose(Code::HOST_PACKAGES, action, &self.refresh_error).into()
    }

    /// Fails if a Kubernetes package would change, although it is pinned or excluded.
    fn kubernetes_packages(&self) -> Option<Check> {
        let changed = self.simulation.changes.iter().map(|change| &change.name);
        let name = self
            .unfinished
            .iter()
            .chain(changed)
            .find(|name| is_kubernetes(name))?;

        Some(Check::failed(
            Code::PATCH_FAILED,
            format!("{name} is not fully installed, and a patch changes no Kubernetes package"),
            "finish or undo its installation on the host, for example with `dpkg --configure -a`",
        ))
    }

    fn kept_back(&self) -> Option<Check> {
        let mut names = self.simulation.kept_back.clone();
        names.retain(|name| !is_kubernetes(name));
        if names.is_empty() {
            return None;
        }

        Some(Check::warning(
            Code::HOST_PACKAGES,
            format!("the updates of {} are kept back", first_few(&names)),
            "they are held, or need a removal or a newer Kubernetes package; if you want them, \
             install them on the host",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(reply: &str) -> Forecast {
        Forecast::read(&Reply(format!("manager=apt\n{reply}"))).unwrap()
    }

    fn failures(forecast: &Forecast) -> Vec<Failure> {
        forecast
            .checks()
            .iter()
            .filter_map(Check::failure)
            .collect()
    }

    #[test]
    fn a_host_without_a_usable_package_manager_is_refused() {
        for reply in ["manager=", "manager=dnf\nread_only=yes"] {
            let failure = Forecast::read(&Reply(reply.to_owned())).err().unwrap();
            assert_eq!(failure.code, Code::PATCH_UNSUPPORTED);
        }
    }

    #[test]
    fn an_interrupted_installation_is_finished_unless_it_is_of_kubernetes() {
        let ordinary = forecast("unfinished=vim");
        assert!(matches!(ordinary.plan(None, true), Plan::Start(_)));
        assert_eq!(failures(&ordinary), []);

        let refused = failures(&forecast("unfinished=vim\nunfinished=kubelet"));
        assert!(refused[0].message.starts_with("kubelet is not fully"));
    }

    #[test]
    fn a_host_is_drained_only_for_an_update_or_a_reboot_that_is_allowed() {
        let drains = |reply, reboot_reason, no_reboot| {
            matches!(
                forecast(reply).plan(reboot_reason, no_reboot),
                Plan::Start(_)
            )
        };

        assert!(!drains("", None, false));
        assert!(!drains("", Some("a kernel"), true));
        assert!(drains("", Some("a kernel"), false));
        assert!(drains(
            "plan=Inst a [1] (2 x [all])",
            Some("a kernel"),
            true
        ));
    }

    #[test]
    fn a_long_list_of_updates_is_cut_and_counted() {
        let steps = forecast(&"plan=Inst a [1] (2 x [all])\n".repeat(MAX_LISTED + 2)).steps();

        assert_eq!(steps.len(), MAX_LISTED + 1);
        assert_eq!(steps[MAX_LISTED], "also change 2 packages (a, a)");
    }
}
