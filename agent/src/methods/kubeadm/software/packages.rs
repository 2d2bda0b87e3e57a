//! Has a host's package manager choose packages from a copy of a repository's index.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_messages::failure::{Code, Failure};

use super::DIRECTORY;
use super::manager::Manager;
use super::new_file::{Form, NewFile, expired_key};
use super::repository::Repository;
use crate::host::{Remote, Reply, Script};

/// How long a host may take to read an index.
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);

/// A copy of a repository's index, with the package manager's script that reads it.
pub(super) struct Index {
    script: &'static str,
    /// A line of `PATH BASE64` for each file.
    files: String,
}

/// The key with which a package manager verifies a repository.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    /// The path of the host's own copy.
    OnHost(&'a str),
    /// The copy that the repository serves.
    Downloaded(&'a [u8]),
}

/// The packages that a package manager has chosen.
#[derive(Debug)]
pub(super) struct Chosen {
    /// The key that they are signed with, if it was downloaded.
    pub(super) key: Option<String>,
    packages: Vec<Candidate>,
}

/// A package in a repository.
#[derive(Debug)]
struct Candidate {
    name: String,
    /// With its revision.
    version: String,
    /// Its file, below the repository.
    path: String,
    /// The size of that file, and of its content, in bytes.
    size: u64,
    installed_size: u64,
    sha256: Option<String>,
}

impl Index {
    pub(super) fn new(script: &'static str) -> Self {
        Self {
            script,
            files: String::new(),
        }
    }

    pub(super) fn add(&mut self, path: &str, content: &[u8]) {
        if !content.is_empty() {
            self.files += &format!("{path} {}\n", BASE64_STANDARD.encode(content));
        }
    }

    /// Runs the script. Each of `wanted` is `NAME=VERSION`.
    pub(super) async fn choose(
        &self,
        repository: Repository<'_>,
        host: &mut Remote,
        key: Key<'_>,
        wanted: &[String],
    ) -> Result<Chosen, Failure> {
        let (keyring, key) = match key {
            Key::OnHost(path) => (path, None),
            Key::Downloaded(key) => {
                let text = String::from_utf8_lossy(key).replace(['\r', '\0'], "");
                ("", Some(text))
            }
        };
        let script = Script::new("read the package index", include_str!("index.sh"))
            .followed_by(self.script)
            .within(TIME_LIMIT)
            .with("index", &self.files)
            .with("keyring", keyring)
            .with("key", key.as_deref().unwrap_or_default())
            .with("wanted", &wanted.join(" "));

        let packages = read_choice(&host.run(&script).await?, &repository.title(), wanted.len())?;
        Ok(Chosen { key, packages })
    }
}

impl Chosen {
    /// Returns how many bytes the packages take once they are installed.
    pub(super) fn installed_size(&self) -> u64 {
        // An index need not state it.
        let sizes = self
            .packages
            .iter()
            .map(|it| it.installed_size.max(it.size));
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns the packages' files, which go to `subdirectory` on the host.
    pub(super) async fn files(
        &self,
        repository: Repository<'_>,
        subdirectory: &str,
    ) -> Result<Vec<NewFile>, Failure> {
        let mut files = Vec::new();
        for package in &self.packages {
            let Candidate { name, version, .. } = package;
            let form = match repository.manager {
                Manager::Apt if package.sha256.is_some() => Form::Deb,
                Manager::Apt => return Err(unverified(&repository.title())),
                Manager::Dnf => Form::Rpm {
                    key: self.key.clone().unwrap_or_default(),
                    package: format!("{name}-{version}"),
                },
            };

            files.push(NewFile {
                title: format!("the package {name} {version}"),
                target: format!(
                    "{DIRECTORY}/{subdirectory}/{name}.{}",
                    repository.manager.format()
                ),
                origin: repository
                    .locate(&package.path, package.sha256.clone())
                    .await?,
                form,
                size: package.size,
            });
        }
        Ok(files)
    }
}

impl Candidate {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        Some(Self {
            name: words.next()?.to_owned(),
            version: words.next()?.to_owned(),
            path: words.next()?.trim_start_matches("./").to_owned(),
            size: words.next()?.parse().ok()?,
            installed_size: words.next()?.parse().ok()?,
            sha256: words.next().map(str::to_owned),
        })
    }
}

/// Returns the `count` packages in a reply, or why they can't be installed from `repository`.
fn read_choice(reply: &Reply, repository: &str, count: usize) -> Result<Vec<Candidate>, Failure> {
    if let Some(package) = reply.get("missing") {
        return Err(Failure::new(
            Code::KUBERNETES_DOWNLOAD,
            format!(
                "{repository} has no {} for this host's CPU",
                package.replace('=', " ")
            ),
            "check the version, or set --package-mirror to a mirror of pkgs.k8s.io that has it",
        ));
    }

    let packages: Vec<_> = reply.all("package").filter_map(Candidate::parse).collect();
    let is_other = |name: &&str| !packages.iter().any(|package| package.name == *name);
    let others: Vec<_> = reply.all("changes").filter(is_other).collect();

    let failure = match reply.get("failed") {
        Some("expired") => expired_key(repository),
        Some("dependencies") => Failure::new(
            Code::HOST_PACKAGES,
            "the new packages need others that the host lacks, or its package database is broken",
            "install or repair the packages that the package manager names, and run the job again",
        ),
        None if !others.is_empty() => Failure::new(
            Code::HOST_PACKAGES,
            format!("the new packages need a change to {}", others.join(", ")),
            "make that change on the host first, because Muster could not roll it back",
        ),
        None if packages.len() == count => return Ok(packages),
        _ => unverified(repository),
    };
    Err(failure.with_evidence(reply.list("output")))
}

fn unverified(repository: &str) -> Failure {
    Failure::new(
        Code::KUBERNETES_CHECKSUM,
        format!("the host's package manager can't verify the index of {repository}"),
        "check the host's clock, or set --package-mirror to an intact mirror of pkgs.k8s.io",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBELET: &str = "package=kubelet 1.34.3-1.1 ./amd64/kubelet.deb 10 30 ab\n";

    fn read(lines: &str) -> Result<Vec<Candidate>, Failure> {
        read_choice(&Reply(lines.to_owned()), "the repository", 1)
    }

    #[test]
    fn a_package_is_chosen_only_if_no_other_changes() {
        let chosen = read(&format!("{KUBELET}changes=kubelet")).unwrap();
        assert_eq!(chosen[0].path, "amd64/kubelet.deb");

        let failure = read(&format!("{KUBELET}changes=kubelet\nchanges=cri-tools")).unwrap_err();
        assert_eq!(
            failure.message,
            "the new packages need a change to cri-tools"
        );
    }

    #[test]
    fn each_obstacle_has_its_own_code() {
        for (lines, code) in [
            ("missing=kubelet=1.34.9", Code::KUBERNETES_DOWNLOAD),
            ("failed=expired", Code::KUBERNETES_KEY_EXPIRED),
            ("failed=unverified", Code::KUBERNETES_CHECKSUM),
            ("package=kubelet 1.34.3-1.1", Code::KUBERNETES_CHECKSUM),
            (
                &format!("{KUBELET}failed=dependencies"),
                Code::HOST_PACKAGES,
            ),
        ] {
            assert_eq!(read(lines).unwrap_err().code, code, "{lines}");
        }
    }
}
