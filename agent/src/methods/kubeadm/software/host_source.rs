//! The Kubernetes repositories that a host's package manager knows. Each minor version has its own.

use std::sync::LazyLock;

use regex::Regex;

use super::manager::Manager;
use crate::host::Reply;

/// The URL of a repository on pkgs.k8s.io or on a mirror. Some mirrors leave out the colons.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(https?://\S+/core:?/stable:?)/v1\.([0-9]+)/(deb|rpm)\b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The file with a source's key, in either of apt's formats.
static KEYRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)signed-by(?:=|:\s*)(/[^\s\],]+)").expect("the pattern is valid")
});

/// One entry in a host's package sources.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct HostSource {
    /// The file that has the entry.
    pub(super) file: String,
    /// The URL up to the minor version, such as `https://pkgs.k8s.io/core:/stable:`. It may hold
    /// a password.
    pub(super) channel: String,
    pub(super) minor: u32,
    /// The file with the repository's key, if the entry names one.
    pub(super) keyring: Option<String>,
}

impl HostSource {
    /// Reads the lines `source=FILE|LINE`.
    pub(super) fn all_in(reply: &Reply, manager: Manager) -> Vec<Self> {
        let lines: Vec<_> = reply
            .all("source")
            .filter_map(|it| it.split_once('|'))
            .collect();

        let parse = |&(file, line): &(&str, &str)| {
            let url = URL.captures(line)?;
            if &url[3] != manager.format() {
                return None;
            }

            let keyring = if line.trim_start().starts_with("deb") {
                keyring_in(line)
            } else {
                let of_file = lines.iter().filter(|it| it.0 == file).map(|it| it.1);
                keyring_on_own_line(&of_file.collect::<Vec<_>>())
            };
            Some(Self {
                file: file.to_owned(),
                channel: url[1].to_owned(),
                minor: url[2].parse().ok()?,
                keyring,
            })
        };
        lines.iter().filter_map(parse).collect()
    }

    /// Returns the source for this minor version, or else the newest, which is to be switched to it.
    pub(super) fn choose(sources: &[Self], minor: u32) -> Option<&Self> {
        let rank = |source: &&Self| (source.minor == minor, source.minor);
        sources.iter().max_by_key(rank)
    }
}

/// Returns whether a keyring's name shows that no other repository uses it.
pub(super) fn is_for_kubernetes_only(keyring: &str) -> bool {
    let name = keyring.rsplit('/').next().unwrap_or_default();
    name.contains("kube") || name.contains("k8s")
}

fn keyring_in(line: &str) -> Option<String> {
    Some(KEYRING.captures(line)?[1].to_owned())
}

/// Returns the keyring of Kubernetes among the `URIs` and `Signed-By` lines of a `.sources` file.
fn keyring_on_own_line(lines: &[&str]) -> Option<String> {
    let has_one_entry = lines.len() == 2;
    let mut keyrings = lines.iter().copied().filter_map(keyring_in);
    keyrings.find(|path| has_one_entry || is_for_kubernetes_only(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(manager: Manager, lines: &[&str]) -> Vec<HostSource> {
        let lines: Vec<_> = lines
            .iter()
            .map(|line| format!("source=/f|{line}"))
            .collect();
        HostSource::all_in(&Reply(lines.join("\n")), manager)
    }

    #[test]
    fn each_format_of_a_source_is_read() {
        let official = "https://pkgs.k8s.io/core:/stable:";
        for (manager, lines, channel, keyring) in [
            (
                Manager::Apt,
                &[
                    "deb [arch=arm64 signed-by=/k/k8s.gpg] https://pkgs.k8s.io/core:/stable:/v1.33/deb/ /",
                ][..],
                official,
                Some("/k/k8s.gpg"),
            ),
            (
                Manager::Apt,
                &[
                    "URIs: https://pkgs.k8s.io/core:/stable:/v1.33/deb\r",
                    "Signed-By: /k/kube.asc\r",
                ],
                official,
                Some("/k/kube.asc"),
            ),
            (
                Manager::Apt,
                &["deb [signed-by=/k/company.gpg] http://m/k/core/stable/v1.33/deb/ /"],
                "http://m/k/core/stable",
                Some("/k/company.gpg"),
            ),
            (
                Manager::Apt,
                &[
                    "deb [signed-by=/k/kube-tools.gpg] http://other/ /",
                    "deb https://pkgs.k8s.io/core:/stable:/v1.33/deb/ /",
                ],
                official,
                None,
            ),
            (
                Manager::Apt,
                &[
                    "URIs: http://other/",
                    "Signed-By: /k/other.gpg",
                    "URIs: https://pkgs.k8s.io/core:/stable:/v1.33/deb",
                ],
                official,
                None,
            ),
            (
                Manager::Dnf,
                &["baseurl=https://pkgs.k8s.io/core:/stable:/v1.33/rpm/"],
                official,
                None,
            ),
        ] {
            let expected = HostSource {
                file: "/f".to_owned(),
                channel: channel.to_owned(),
                minor: 33,
                keyring: keyring.map(str::to_owned),
            };
            assert_eq!(parse(manager, lines), [expected], "{lines:?}");
        }
    }

    #[test]
    fn the_repository_of_an_add_on_is_not_taken_for_that_of_kubernetes() {
        let cri_o = "deb https://pkgs.k8s.io/addons:/cri-o:/stable:/v1.33/deb/ /";
        assert_eq!(parse(Manager::Apt, &[cri_o]), []);
    }

    #[test]
    fn no_source_is_switched_if_one_has_the_version() {
        let lines =
            [32, 34, 33].map(|minor| format!("deb http://m/core:/stable:/v1.{minor}/deb/ /"));
        let sources = parse(Manager::Apt, &lines.each_ref().map(String::as_str));
        let chosen = |minor| HostSource::choose(&sources, minor).unwrap().minor;

        assert_eq!(chosen(33), 33);
        assert_eq!(chosen(35), 34);
    }
}
