//! How a host has installed its kubelet and kubeadm.

use std::fmt;

use muster_messages::failure::{Code, Failure};

use super::DIRECTORY;
use super::host_source::HostSource;
use super::manager::Manager;
use super::space::Space;
use crate::host::{Remote, Reply, Script};

/// The programs that an upgrade replaces on one host.
#[derive(Clone, Debug)]
pub(crate) struct Installation {
    /// The path of the service's kubelet, with no symbolic link in it.
    pub(crate) kubelet: String,
    /// The path of the kubeadm beside that kubelet, or else of the first in the `PATH`.
    pub(crate) kubeadm: String,
    /// Those two, and kubectl if it came from the same place.
    pub(super) programs: Vec<Program>,
    /// `None` for plain binaries.
    pub(super) manager: Option<Manager>,
    /// The Kubernetes repositories in the package manager's sources.
    pub(super) sources: Vec<HostSource>,
    pub(super) space: Space,
}

/// One installed program.
#[derive(Clone, Debug)]
pub(super) struct Program {
    pub(super) name: &'static str,
    pub(super) path: String,
    /// Its size in bytes.
    pub(super) size: u64,
    pub(super) package: Option<Package>,
    is_read_only: bool,
}

/// The package that owns a program.
#[derive(Clone, Debug)]
pub(super) struct Package {
    manager: Manager,
    name: String,
    /// With its revision, such as `1.33.4-1.1`.
    pub(super) version: String,
    is_fully_installed: bool,
    vendor: String,
}

impl Installation {
    /// Reads the host, and fails if Muster can't replace its programs.
    pub(crate) async fn read(host: &mut Remote) -> Result<Self, Failure> {
        let script = Script::new("find the kubelet", include_str!("installation.sh"))
            .with("directory", DIRECTORY);
        Self::parse(&host.run(&script).await?)
    }

    fn parse(reply: &Reply) -> Result<Self, Failure> {
        let kubelet = Program::required(reply, "kubelet")?;
        let kubeadm = Program::required(reply, "kubeadm")?;

        let manager = kubelet.manager();
        if manager != kubeadm.manager() {
            return Err(unsupported(
                format!(
                    "only one of {} and {} is from a package",
                    kubelet.path, kubeadm.path
                ),
                "install both as packages, or both as plain binaries",
            ));
        }
        if manager == Some(Manager::Dnf) && !reply.has("has_dnf") {
            return Err(unsupported(
                "the kubelet is an RPM package, and the host has no dnf",
                BY_HAND,
            ));
        }

        let kubectl = Program::parse(reply, "kubectl").filter(|kubectl| {
            let is_same_origin = match (&kubectl.package, &kubelet.package) {
                (Some(own), Some(kubelets)) => own.is_from_repository_of(kubelets),
                (None, None) => reply.get("kubectl_version") == reply.get("kubelet_version"),
                _ => false,
            };
            is_same_origin && kubectl.check().is_ok()
        });

        Ok(Self {
            kubelet: kubelet.path.clone(),
            kubeadm: kubeadm.path.clone(),
            programs: [kubeadm, kubelet].into_iter().chain(kubectl).collect(),
            manager,
            sources: manager.map_or_else(Vec::new, |manager| HostSource::all_in(reply, manager)),
            space: Space::read(reply),
        })
    }

    /// Returns the programs' names as a phrase.
    pub(super) fn names(&self) -> &'static str {
        match self.programs.len() {
            2 => "kubeadm and kubelet",
            _ => "kubeadm, kubelet and kubectl",
        }
    }
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.manager {
            Some(manager) => write!(f, "{} packages", manager.name()),
            None => f.write_str("plain binaries"),
        }
    }
}

impl Program {
    fn parse(reply: &Reply, name: &'static str) -> Option<Self> {
        Some(Self {
            name,
            path: reply.get(name)?.to_owned(),
            size: reply.text(&format!("{name}_size")).parse().unwrap_or(0),
            package: Package::parse(&reply.text(&format!("{name}_owner"))),
            is_read_only: reply.has(&format!("{name}_read_only")),
        })
    }

    fn required(reply: &Reply, name: &'static str) -> Result<Self, Failure> {
        let Some(program) = Self::parse(reply, name) else {
            return Err(unsupported(
                format!("{name} was not found on the host"),
                format!("install {name} of the version that the node runs"),
            ));
        };
        program.check()?;
        Ok(program)
    }

    /// Fails if Muster can't replace this program.
    fn check(&self) -> Result<(), Failure> {
        let Self { name, path, .. } = self;

        // A service that starts a shell or a container has no kubelet of its own to replace.
        if !self.directory_and_file().1.starts_with(name) {
            return Err(unsupported(
                format!("the host runs {name} through {path}"),
                BY_HAND,
            ));
        }
        if self.is_read_only {
            return Err(unsupported(
                format!("{path} is on a read-only file system"),
                BY_HAND,
            ));
        }
        match &self.package {
            Some(package) if package.name != *name => Err(unsupported(
                format!(
                    "{path} belongs to {}, and not to Kubernetes' package {name}",
                    package.name
                ),
                BY_HAND,
            )),
            Some(package) if !package.is_fully_installed => Err(unsupported(
                format!("the installation of the package {name} was interrupted"),
                "run `dpkg --configure -a` on the host, or install that package again",
            )),
            _ => Ok(()),
        }
    }

    fn manager(&self) -> Option<Manager> {
        Some(self.package.as_ref()?.manager)
    }

    fn directory_and_file(&self) -> (&str, &str) {
        self.path.rsplit_once('/').unwrap_or(("", &self.path))
    }

    /// Returns where its new version waits: beside it, so that a rename puts that in its place.
    pub(super) fn staged_path(&self) -> String {
        let (directory, _) = self.directory_and_file();
        format!("{directory}/.{}.muster-new", self.name)
    }
}

impl Package {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(5, '|');
        let manager = match fields.next()? {
            "dpkg" => Manager::Apt,
            "rpm" => Manager::Dnf,
            _ => return None,
        };

        let mut next = || fields.next().unwrap_or_default().to_owned();
        Some(Self {
            manager,
            name: next(),
            version: next(),
            is_fully_installed: next() == "installed",
            vendor: next(),
        })
    }

    /// Returns whether both have the same vendor and minor version, and so the same repository.
    fn is_from_repository_of(&self, other: &Self) -> bool {
        let minor = |package: &Self| crate::version::minor(&package.version);
        self.manager == other.manager && self.vendor == other.vendor && minor(self) == minor(other)
    }
}

const BY_HAND: &str = "upgrade this node in the way that it was installed";

fn unsupported(cause: impl Into<String>, fix: impl Into<String>) -> Failure {
    Failure::new(Code::UPGRADE_UNSUPPORTED_HOST, cause, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATHS: &str = "kubelet=/usr/bin/kubelet\nkubeadm=/usr/bin/kubeadm\n";
    const PACKAGES: &str = "kubelet_owner=dpkg|kubelet|1.33.4-1.1|installed|Kubernetes\n\
                            kubeadm_owner=dpkg|kubeadm|1.33.4-1.1|installed|Kubernetes\n";

    /// Parses lines that take the place of those in [`PATHS`].
    fn parse(lines: &str) -> Result<Installation, Failure> {
        Installation::parse(&Reply(format!("{lines}\n{PATHS}")))
    }

    #[test]
    fn kubectl_is_upgraded_only_if_it_came_with_the_kubelet() {
        for (host, kubectl, is_upgraded) in [
            ("", "kubectl_version=v1.33.4", true),
            ("", "kubectl_version=v1.31.0", false),
            (
                "",
                "kubectl_owner=dpkg|kubectl|1.33.4-1.1|installed|Kubernetes",
                false,
            ),
            (PACKAGES, "kubectl_version=v1.33.4", false),
            (
                PACKAGES,
                "kubectl_owner=dpkg|kubectl|1.33.7-1.1|installed|Kubernetes",
                true,
            ),
            (
                PACKAGES,
                "kubectl_owner=dpkg|kubectl|1.35.0-1.1|installed|Kubernetes",
                false,
            ),
            (
                PACKAGES,
                "kubectl_owner=dpkg|kubectl|1.33.4-1|installed|A cloud",
                false,
            ),
        ] {
            let lines =
                format!("{host}kubelet_version=v1.33.4\nkubectl=/usr/bin/kubectl\n{kubectl}");
            let names = parse(&lines).unwrap().names();
            assert_eq!(names.contains("kubectl"), is_upgraded, "{lines}");
        }
    }

    #[test]
    fn what_muster_cannot_replace_is_named() {
        for (lines, cause) in [
            ("kubelet=/usr/bin/docker", "through /usr/bin/docker"),
            ("kubelet_read_only=yes", "read-only"),
            (
                "kubelet_owner=dpkg|kubelet|1.33.4-1.1|installed|K",
                "only one of",
            ),
            (
                "kubelet_owner=dpkg|kubelet|1.33.4-1.1|unpacked|K",
                "interrupted",
            ),
            ("kubelet_owner=dpkg|a diversion", "belongs to a diversion"),
            (
                "kubelet_owner=rpm|kubernetes1.33|1.33.4-1|installed|F",
                "belongs to kubernetes1.33",
            ),
            (&PACKAGES.replace("dpkg", "rpm"), "no dnf"),
        ] {
            let failure = parse(lines).unwrap_err();
            assert!(failure.message.contains(cause), "{}", failure.message);
        }

        let failure = Installation::parse(&Reply::default()).unwrap_err();
        assert_eq!(failure.message, "kubelet was not found on the host");
    }
}
