//! The files that set a machine up on its first boot.

use crate::quote::script;
use crate::{File, Legacy, Machine, Network, Node, REBOOT_STATUS, Software};

/// It does not wait, so that a slow set-up does not hold up cloud-init.
pub(crate) const START: &str = "systemctl enable --now --no-block muster-first-boot.service";
const FOLDER: &str = "/var/lib/muster/first-boot";

pub(crate) fn files(machine: &Machine, node: &Node) -> Vec<File> {
    let (reboot_status, may_reboot) = (REBOOT_STATUS.to_string(), flag(node.may_reboot));
    let own_config = match node.preparation.software {
        Software::Kubelet(_) => "/etc/kubernetes/kubelet.conf",
        Software::Edgecore(_) => "/etc/kubeedge/config/edgecore.yaml",
    };
    let inputs = [
        ("credential", &*node.credential),
        ("own_config", own_config),
        ("reboot_status", &reboot_status),
        ("may_reboot", may_reboot),
    ];
    let scripts = [
        Some((
            "run",
            script(include_str!("../scripts/first_boot.sh"), &inputs),
        )),
        machine
            .network
            .as_ref()
            .map(|network| ("network", static_addresses(network))),
        Some(("prepare", node.preparation.script())),
        Some(("clear", node.clear.clone())),
        Some(("join", node.join.clone())),
    ];
    let scripts = scripts
        .into_iter()
        .flatten()
        .map(|(name, text)| File::new(&format!("{FOLDER}/{name}.sh"), "0600", text));
    let unit = File::new(
        "/etc/systemd/system/muster-first-boot.service",
        "0644",
        include_str!("../scripts/first_boot.service"),
    );
    scripts.chain([unit]).collect()
}

fn static_addresses(
    Network {
        interface,
        addresses,
        gateway,
        dns,
    }: &Network,
) -> String {
    let (addresses, dns) = (addresses.join(" "), dns.join(" "));
    let optional = [("interface", interface), ("gateway", gateway)]
        .map(|(name, value)| (name, value.as_deref().unwrap_or_default()));
    script(
        include_str!("../scripts/network.sh"),
        &[optional, [("addresses", &addresses), ("dns", &dns)]].concat(),
    )
}

pub(crate) fn legacy_setup(machine: &Machine, legacy: &Legacy) -> File {
    let cloud = machine.cloud_provider.as_deref().unwrap_or_default();
    let inputs = [
        ("name", &*machine.name),
        ("cloud", cloud),
        ("crio_rpm", &legacy.crio_rpm),
        ("hyperkube_image", &legacy.hyperkube_image),
        ("keep_selinux", flag(legacy.keep_selinux)),
        ("keep_firewalld", flag(legacy.keep_firewalld)),
    ];
    File::new(
        "/opt/bin/setup",
        "0700",
        script(include_str!("../scripts/legacy_setup.sh"), &inputs),
    )
}

pub(crate) fn flag(is_set: bool) -> &'static str {
    if is_set { "yes" } else { "" }
}
