//! Builds the files with which a machine sets itself up on its first boot.

use crate::script::Script;
use crate::{File, Legacy, Machine, Network, Node, REBOOT_STATUS, Software};

/// The command that starts the setup. It does not wait, so that it does not hold up cloud-init.
pub(crate) const START_COMMAND: &str =
    "systemctl enable --now --no-block muster-first-boot.service";
const UNIT_PATH: &str = "/etc/systemd/system/muster-first-boot.service";
const SCRIPT_DIRECTORY: &str = "/var/lib/muster/first-boot";

/// Returns the systemd unit and the scripts that join a kubeadm or KubeEdge node.
pub(crate) fn node_files(machine: &Machine, node: &Node) -> Vec<File> {
    let mut files = vec![script_file("run.sh", run_script(node))];
    if let Some(network) = &machine.network {
        files.push(script_file("network.sh", network_script(network)));
    }

    let unit = include_str!("../scripts/first_boot.service");
    files.extend([
        script_file("prepare.sh", node.preparation.script()),
        script_file("clear.sh", node.clear.clone()),
        script_file("join.sh", node.join.clone()),
        File::new(UNIT_PATH, "0644", unit),
    ]);
    files
}

/// Returns the script that sets up an OpenShift 4.1 or 4.2 worker. The legacy template has its
/// unit.
pub(crate) fn legacy_setup(machine: &Machine, legacy: &Legacy) -> File {
    let script = Script::new(include_str!("../scripts/legacy_setup.sh"))
        .set("name", &machine.name)
        .set_optional("cloud", machine.cloud_provider.as_deref())
        .set("crio_rpm", &legacy.crio_rpm)
        .set("hyperkube_image", &legacy.hyperkube_image)
        .set_flag("keep_selinux", legacy.keep_selinux)
        .set_flag("keep_firewalld", legacy.keep_firewalld)
        .build();
    File::new("/opt/bin/setup", "0700", script)
}

/// Returns a script that only root can read, since it may hold the token.
fn script_file(name: &str, script: String) -> File {
    File::new(&format!("{SCRIPT_DIRECTORY}/{name}"), "0600", script)
}

/// Returns the script that the unit starts, which runs the others and retries them.
fn run_script(node: &Node) -> String {
    let own_config = match node.preparation.software {
        Software::Kubelet(_) => "/etc/kubernetes/kubelet.conf",
        Software::Edgecore(_) => "/etc/kubeedge/config/edgecore.yaml",
    };
    Script::new(include_str!("../scripts/first_boot.sh"))
        .set("credential", &node.credential)
        .set("own_config", own_config)
        .set("reboot_status", &REBOOT_STATUS.to_string())
        .set_flag("may_reboot", node.may_reboot)
        .build()
}

fn network_script(network: &Network) -> String {
    Script::new(include_str!("../scripts/network.sh"))
        .set_optional("interface", network.interface.as_deref())
        .set_optional("gateway", network.gateway.as_deref())
        .set("addresses", &network.addresses.join(" "))
        .set("dns", &network.dns.join(" "))
        .build()
}
