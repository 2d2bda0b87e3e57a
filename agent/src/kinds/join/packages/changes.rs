//! Puts into words what the preparation would change, for a dry run's plan.

use muster_render::{Preparation, Software};

use super::forecast::Forecast;

/// The ports that `prepare_kubelet.sh` opens in firewalld.
const PORTS: &str = "10250/tcp, 10256/tcp and 30000-32767";

/// Returns one step for each change, in the script's order.
pub(super) fn list(preparation: &Preparation, forecast: &Forecast) -> Vec<String> {
    let mut steps = packages(preparation, forecast);

    for path in &forecast.replaced_files {
        steps.push(format!(
            "change {path}, and keep a copy as {path}.before-muster"
        ));
    }
    if !forecast.created_files.is_empty() {
        steps.push(format!("create {}", forecast.created_files.join(", ")));
    }
    if forecast.reboots {
        steps.push("reboot to enable the memory cgroup".to_owned());
    }
    steps.push("load overlay and br_netfilter, and enable IP forwarding".to_owned());

    if forecast.containerd.restarts {
        steps.push("enable and restart containerd".to_owned());
    } else if forecast.installs_containerd {
        steps.push("configure, enable and start containerd".to_owned());
    } else if preparation.has_containerd {
        steps.push("enable containerd, which needs no restart".to_owned());
    }

    if let Software::Kubelet(_) = preparation.software {
        steps.push("turn swap off, mask swap.target, and enable the kubelet".to_owned());
    }
    if forecast.enforces_selinux {
        steps.push("make SELinux permissive".to_owned());
    }
    if forecast.has_firewalld {
        steps.push(format!("open the ports {PORTS} in firewalld"));
    }
    steps
}

fn packages(preparation: &Preparation, forecast: &Forecast) -> Vec<String> {
    let mut steps = Vec::new();
    if !forecast.unfinished.is_empty() && forecast.needs_packages() {
        let names = forecast.unfinished.join(", ");
        steps.push(format!("finish the interrupted installation of {names}"));
    }
    if !forecast.packages.is_empty() {
        let names = forecast.packages.join(", ");
        steps.push(format!("install any of these that are missing: {names}"));
    }

    if let Software::Kubelet(version) = &preparation.software
        && forecast.installs_kubelet
    {
        steps.push(format!(
            "install and hold the kubelet and kubeadm {version}, and add their repository"
        ));
    } else if forecast.holds_kubelet {
        steps.push("hold the installed packages kubelet and kubeadm".to_owned());
    }
    if forecast.installs_containerd {
        steps.push("install containerd".to_owned());
    }

    for program in forecast.other_versions(preparation) {
        if program.is_in_package_directory() {
            steps.push(format!("replace {} {}", program.path, program.version));
        }
    }
    if !forecast.plugins.is_empty() {
        let names = forecast.plugins.join(", ");
        steps.push(format!("replace these plugins in /opt/cni/bin: {names}"));
    }
    if !forecast.needs_packages() {
        steps.push("install no packages, because the host already has them all".to_owned());
    }
    steps
}
