//! Muster reads ssh_config as `ssh -G` does.

use std::path::PathBuf;

use muster_ssh::{Destination, Settings, SshConfig};

use super::User;
use crate::support::{Muster, assert_has};

const DESTINATIONS: [&str; 7] = [
    "till",
    "Till",
    "ops@till-2:2200",
    "db.shop.example",
    "gate.shop.example",
    "10.77.0.250",
    "[fd77:0::250]:23",
];

/// `ssh -G` expands tokens only in some keywords, so the others have none here.
const CONFIGS: &[&str] = &[
    "",
    "Host till\n HostName 10.77.0.251\n User first\n Port 2022\n\
     Host t*\n User second\n IdentitiesOnly yes\nHost *\n User last",
    "user=equals\n\tPORT = 24 # note\r\nHostname\t\"%h.Shop.example\"\nIdentityFile \"/a b/c\"\n\
     IdentityFile /d\\ e\n",
    "Host *.example !gate.*\n ProxyJump ops@gate:2200,inner\n\
     Host till-? 10.77.*\n ProxyCommand nc -x 'a b' c\n\
     Host *\n ProxyJump last",
    "Host till\n ProxyJump none\nHost gate.*\n ProxyCommand none\nHost *\n ProxyJump gate",
    "Host !till\n Port 1\nHost till,till-2\n Port 2\nHost \"till\" fd77:*\n Port 3\n\
     Host TILL\n Port 4",
    "IdentityFile /one\nHost till*\n IdentityFile ~/two\n CertificateFile /c1\n\
     Host *\n IdentityFile /one\n CertificateFile /c2",
    "Include DIRECTORY/parts/*.conf DIRECTORY/absent\nUser after\n\
     Host db.*\n Include DIRECTORY/nested\n Port 9",
    "Host till\n HostName real.example\nMatch host real.*,DB.*\n User by-host\n\
     Match originalhost till\n Port 5\nMatch all\n Port 6",
    "Match user ops\n HostKeyAlias Ops-Key\n\
     Match !user ops localuser * host *.example,!db.*\n User other\n\
     Match user other\n Port 7\nMatch localuser nobody\n Port 8",
    "Match exec \"test %h = till\"\n User ran\nMatch !exec false host db.*\n Port 10\n\
     Match host=gate.*\n Port 11",
    "Host till\n HostName real.example\nHost real.*\n User second-pass\n\
     Match final host *.example\n Port 12",
    "HostName fe80::1%%hub",
    "Match canonical\n Port 13\nHost real.*\n User never\nHost till\n HostName real.example",
    "User DOMAIN\\me\nHostKeyAlias key\n\
     UserKnownHostsFile /k/%h-%n-%p-%r-%u-%k-%% ~/k %d/l ${HOME}/m\n\
     GlobalKnownHostsFile /g1 /g2",
    "UserKnownHostsFile /k/%i-%l-%L-%C\nIdentityAgent /run/user/%i/agent",
    "UserKnownHostsFile none\nGlobalKnownHostsFile none\nIdentityAgent none\nIdentityFile none",
    "Host till\n StrictHostKeyChecking yes\n ConnectTimeout 7\n\
     Host db.*\n StrictHostKeyChecking accept-new\n\
     ConnectTimeout 1m30s\nHost gate.*\n StrictHostKeyChecking off\n AddressFamily inet\n\
     Host *\n HashKnownHosts yes",
    "Host till\n PasswordAuthentication no\n\
     Host db.*\n PreferredAuthentications password,publickey\n\
     Host gate.*\n ChallengeResponseAuthentication no\n PubkeyAuthentication no\n\
     Host *\n PubkeyAuthentication unbound",
    "Host till\n ServerAliveInterval 2m\nHost *\n ServerAliveInterval 5\n ServerAliveCountMax 2",
    "IgnoreUnknown UseKeychain\nUseKeychain yes\nSendEnv LANG LC_*\nControlPath ~/.ssh/%C\n\
     ForwardAgent yes\nUser me",
];

fn joined(paths: &[PathBuf]) -> String {
    paths
        .iter()
        .map(|path| path.display().to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns each setting as `ssh -G` prints it, with a keyword's lines joined. Empty stands for
/// unset.
fn as_printed(settings: &Settings) -> Vec<(&'static str, String)> {
    let yes_or_no = |flag| if flag { "yes" } else { "no" }.to_owned();
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    vec![
        ("hostname", settings.host_name.clone()),
        ("user", settings.user.clone()),
        ("port", settings.port.to_string()),
        ("identityfile", joined(&settings.identity_files)),
        ("certificatefile", joined(&settings.certificate_files)),
        ("identitiesonly", yes_or_no(settings.identities_only)),
        ("proxyjump", settings.proxy_jump.clone().unwrap_or_default()),
        (
            "proxycommand",
            settings.proxy_command.clone().unwrap_or_default(),
        ),
        (
            "hostkeyalias",
            settings.host_key_alias.clone().unwrap_or_default(),
        ),
        (
            "userknownhostsfile",
            joined(&settings.user_known_hosts_files),
        ),
        (
            "globalknownhostsfile",
            joined(&settings.global_known_hosts_files),
        ),
        (
            "stricthostkeychecking",
            settings
                .strict_host_key_checking
                .map_or("ask".into(), |flag| flag.to_string()),
        ),
        ("hashknownhosts", yes_or_no(settings.hash_known_hosts)),
        ("connecttimeout", number(settings.connect_timeout)),
        ("addressfamily", settings.address_family.to_owned()),
        (
            "serveraliveinterval",
            number(settings.server_alive_interval),
        ),
        (
            "serveralivecountmax",
            settings.server_alive_count_max.to_string(),
        ),
    ]
}

/// Describes each setting in which Muster differs from the output of `ssh -G`.
fn differences(settings: &Settings, printed: &str) -> Vec<String> {
    let home = format!("{}/", std::env::home_dir().unwrap().display());
    let value = |keyword: &str| {
        let values = printed
            .lines()
            .filter_map(|line| line.strip_prefix(keyword)?.strip_prefix(' '));
        match values.collect::<Vec<_>>().join(" ").as_str() {
            "none" => String::new(),
            "0" if keyword == "serveraliveinterval" => String::new(),
            "accept-new" => "false".to_owned(),
            usual if keyword == "identityfile" && usual.starts_with("~/.ssh/id_") => String::new(),
            other => other.replace("~/", &home),
        }
    };
    let mut pairs: Vec<_> = as_printed(settings)
        .into_iter()
        .map(|(keyword, own)| (keyword, own, value(keyword)))
        .collect();
    if printed.contains("\nidentityagent ") {
        pairs.push((
            "identityagent",
            joined(settings.identity_agent.as_slice()),
            value("identityagent"),
        ));
    }
    let preferred = value("preferredauthentications");

    for (method, keyword) in [
        ("publickey", "pubkeyauthentication"),
        ("password", "passwordauthentication"),
        ("keyboard-interactive", "kbdinteractiveauthentication"),
    ] {
        let is_on = !["no", "false"].contains(&&*value(keyword))
            && (preferred.is_empty() || preferred.contains(method));
        pairs.push((
            method,
            settings.authentications.contains(&method).to_string(),
            is_on.to_string(),
        ));
    }
    pairs.retain(|(_, own, theirs)| own != theirs);
    pairs
        .into_iter()
        .map(|(keyword, own, theirs)| format!("{keyword}: Muster {own:?}, ssh {theirs:?}"))
        .collect()
}

#[test]
fn ssh_config_files_give_the_settings_that_ssh_prints() {
    needs_lab!();
    let user = Muster::new().with("HOME", std::env::home_dir().unwrap().to_str().unwrap());
    let directory = user.sh("pwd");
    let local_user = user.sh("id -un");

    user.write("parts/2.conf", "Host till*\n User two\n Port 2\n");
    user.write("parts/1.conf", "Host till\n User one\n");
    user.write("parts/.hidden.conf", "User hidden\n");
    user.write(
        "nested",
        &format!(
            "HostKeyAlias nested\nInclude {directory}/parts/1.conf\nHost *\n IdentitiesOnly yes\n\
             Host no\n"
        ),
    );

    let mut found = Vec::new();
    for text in CONFIGS {
        let config = SshConfig::read(
            user.write("config", &text.replace("DIRECTORY", &directory))
                .as_ref(),
        )
        .unwrap();
        for name in DESTINATIONS {
            let destination: Destination = name.parse().unwrap();
            let mut flags = String::new();
            if let Some(user) = &destination.user {
                flags += &format!("-l {user} ");
            }
            if let Some(port) = destination.port {
                flags += &format!("-p {port} ");
            }
            let printed = user.sh(&format!("ssh -G -F config {flags}{}", destination.host));
            let differences = match config.resolve(&destination, &local_user) {
                Ok(settings) => differences(&settings, &printed),
                Err(error) => vec![error.to_string()],
            };
            found.extend(
                differences
                    .iter()
                    .map(|difference| format!("{name}: {difference}, in {text:?}")),
            );
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_config_that_ssh_refuses_is_refused_with_its_line() {
    needs_lab!();
    let user = Muster::new();
    let path = user.path("config");
    for text in [
        "User",
        "User \"open",
        "Port many",
        "Port 0",
        "Match host",
        "Match hots till",
        "StrictHostKeyChecking yess",
        "PasswordAuthentication never",
        "ConnectTimeout soon",
        "AddressFamily ipv6",
        "UserKnownHostsFile /%z",
        "UserKnownHostsFile ${MUSTER_UNSET}/k",
        &format!("Include {path}"),
    ] {
        user.write("config", &format!("# note\n{text}\n"));
        assert!(!user.succeeds("ssh -G -F config till"), "ssh takes {text}");
        let resolved = SshConfig::read(path.as_ref())
            .and_then(|config| config.resolve(&"till".parse()?, "me"));
        assert_has(&resolved.expect_err(text).to_string(), "config:2");
    }
}

#[test]
fn a_match_criterion_that_is_not_evaluated_never_matches() {
    let user = Muster::new();
    let path = user.path("config");
    for criterion in ["localnetwork", "!localnetwork"] {
        user.write(
            "config",
            &format!("Match {criterion} 10.0.0.0/8\n Port 1\n"),
        );
        let config = SshConfig::read(path.as_ref()).unwrap();
        let resolved = config.resolve(&"till".parse().unwrap(), "me").unwrap();
        assert_eq!(resolved.port, 22);
    }
}
