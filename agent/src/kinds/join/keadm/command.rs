//! keadm's command line, which differs from release to release.

use std::collections::BTreeMap;

use muster_messages::job::{CgroupDriver, HostSettings, JoinSettings};
use muster_messages::ticket::KeadmEntrance;
use muster_messages::value::HostPort;
use muster_ssh::quote;

use crate::host::{Facts, Script};
use crate::kinds::join::plan::Plan;
use crate::kinds::join::runtime;

pub(in crate::kinds::join) fn join(
    plan: &Plan,
    entrance: &KeadmEntrance,
    host: &HostSettings,
    settings: &JoinSettings,
    token: &str,
) -> Script {
    let mut arguments = arguments(&plan.facts, &plan.name, entrance, host, settings);
    // keadm takes its token in no other way.
    arguments.push(format!("--token={token}"));
    let tunnel = tunnel(entrance)
        .filter(|_| entrance.version.minor() < 18)
        .map(|place| place.to_string());
    let script = Script::new(
        "join with keadm",
        concat!(include_str!("no_sudo.sh"), include_str!("join.sh")),
    );
    script
        .with("arguments", &quoted(&arguments))
        .with("tunnel", &tunnel.unwrap_or_default())
}

/// Runs keadm with the arguments of `reset`, if there are any, and removes what that leaves.
///
/// `keadm reset` alone is not enough: before v1.20 it does nothing unless edgecore is running.
pub(crate) fn clear(reset: &[String]) -> Script {
    Script::new(
        "clear what keadm left",
        concat!(include_str!("no_sudo.sh"), include_str!("clear.sh")),
    )
    .with("arguments", &quoted(reset))
}

fn quoted(arguments: &[String]) -> String {
    arguments
        .iter()
        .map(|argument| quote(argument))
        .collect::<Vec<_>>()
        .join(" ")
}

fn tunnel(entrance: &KeadmEntrance) -> Option<HostPort> {
    entrance.tunnel_port.map(|port| HostPort {
        host: entrance.cloudcore.host.clone(),
        port,
    })
}

pub(in crate::kinds::join) fn arguments(
    facts: &Facts,
    name: &str,
    entrance: &KeadmEntrance,
    host: &HostSettings,
    settings: &JoinSettings,
) -> Vec<String> {
    let (minor, keadm) = (entrance.version.minor(), &settings.keadm);
    let endpoint = runtime::endpoint(facts, settings, Some(&entrance.version));
    let runtime = runtime::chosen(facts, settings, Some(&entrance.version));
    let driver = keadm
        .cgroup_driver
        .or(runtime.and_then(|runtime| runtime.cgroup_driver))
        .unwrap_or(CgroupDriver::Cgroupfs);
    let labels = host
        .labels
        .iter()
        .map(|(key, value)| (key.to_string(), value.to_string()))
        .collect();
    let flags = [
        ("cloudcore-ipport", Some(entrance.cloudcore.to_string())),
        ("certport", Some(entrance.cert_port.to_string())),
        ("edgenode-name", Some(name.to_owned())),
        // Without it keadm asks the internet for the latest release.
        ("kubeedge-version", Some(entrance.version.to_string())),
        ("cgroupdriver", Some(driver.to_string())),
        (
            "runtimetype",
            (minor <= 15 && endpoint.is_some()).then(|| "remote".to_owned()),
        ),
        ("remote-runtime-endpoint", endpoint),
        (
            "image-repository",
            keadm.image_repository.as_ref().map(ToString::to_string),
        ),
        ("labels", pairs(&labels)),
        // One flag for all: in some releases only the last --set counts.
        (
            "set",
            pairs(&edgecore_settings(entrance, settings)).filter(|_| minor >= 18),
        ),
    ];
    let command: &[&str] = if minor == 10 {
        &["beta", "join"]
    } else {
        &["join"]
    };
    let flags = flags
        .into_iter()
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    command
        .iter()
        .map(|&word| word.to_owned())
        .chain(flags)
        .collect()
}

fn edgecore_settings(
    entrance: &KeadmEntrance,
    settings: &JoinSettings,
) -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    // keadm accepts --certPath and then ignores it.
    if let Some(folder) = &settings.keadm.cert_path {
        for (module, prefix) in [("edgeHub", "tls"), ("edgeStream", "tlsTunnel")] {
            values.insert(
                format!("modules.{module}.{prefix}CertFile"),
                format!("{folder}/server.crt"),
            );
            values.insert(
                format!("modules.{module}.{prefix}PrivateKeyFile"),
                format!("{folder}/server.key"),
            );
        }
    }
    if let Some(tunnel) = tunnel(entrance) {
        values.insert("modules.edgeStream.enable".to_owned(), "true".to_owned());
        // keadm always writes port 10004.
        values.extend(
            (tunnel.port.get() != 10004)
                .then(|| ("modules.edgeStream.server".to_owned(), tunnel.to_string())),
        );
    }
    values.extend(
        settings
            .keadm
            .set
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string())),
    );
    values
}

fn pairs(values: &BTreeMap<String, String>) -> Option<String> {
    (!values.is_empty()).then(|| {
        values
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Runtime;

    fn command_line(version: &str, runtimes: &[&str], settings: &JoinSettings) -> String {
        let runtime = |&name: &&str| Runtime {
            name: name.into(),
            socket: format!("/run/{name}.sock"),
            cgroup_driver: Some(if name == "docker" {
                CgroupDriver::Cgroupfs
            } else {
                CgroupDriver::Systemd
            }),
        };
        let facts = Facts {
            runtimes: runtimes.iter().map(runtime).collect(),
            ..Facts::default()
        };
        let entrance = KeadmEntrance {
            cloudcore: "[fd00::1]:30000".parse().unwrap(),
            cert_port: 30002.try_into().unwrap(),
            tunnel_port: 30004.try_into().ok(),
            ca_hash: String::new(),
            version: version.parse().unwrap(),
        };
        let line = arguments(&facts, "n", &entrance, &HostSettings::default(), settings).join(" ");
        line.replace(
            &format!(
                "--cloudcore-ipport=[fd00::1]:30000 --certport=30002 --edgenode-name=n --kubeedge-version={version}"
            ),
            "…",
        )
    }

    #[test]
    fn each_release_gets_only_the_flags_that_it_has() {
        let line = |version, runtimes| command_line(version, runtimes, &JoinSettings::default());
        let remote = "--remote-runtime-endpoint=unix:///run/containerd.sock";
        let (both, one) = (&["containerd", "docker"][..], &["containerd"][..]);
        assert_eq!(line("v1.10.3", both), "beta join … --cgroupdriver=cgroupfs");
        assert_eq!(line("v1.12.6", both), "join … --cgroupdriver=cgroupfs");
        assert_eq!(
            line("v1.12.6", one),
            format!("join … --cgroupdriver=systemd --runtimetype=remote {remote}")
        );
        assert_eq!(
            line("v1.15.2", both),
            format!("join … --cgroupdriver=systemd --runtimetype=remote {remote}")
        );
        assert_eq!(
            line("v1.16.0", both),
            format!("join … --cgroupdriver=systemd {remote}")
        );
    }

    #[test]
    fn settings_share_one_flag_and_the_users_win() {
        let mut settings = JoinSettings::default();
        settings.keadm.cert_path = "/c".parse().ok();
        settings.keadm.set.insert(
            "modules.edgeHub.tlsCertFile".parse().unwrap(),
            "/own".parse().unwrap(),
        );
        let expected = "join … --cgroupdriver=cgroupfs --set=modules.edgeHub.tlsCertFile=/own,\
            modules.edgeHub.tlsPrivateKeyFile=/c/server.key,modules.edgeStream.enable=true,modules.edgeStream.server=[fd00::1]:30004,\
            modules.edgeStream.tlsTunnelCertFile=/c/server.crt,modules.edgeStream.tlsTunnelPrivateKeyFile=/c/server.key";
        assert_eq!(command_line("v1.18.0", &[], &settings), expected);
    }
}
