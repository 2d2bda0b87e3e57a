//! The sources that a job names, and the files below them that its tasks may have.
//!
//! This is part of a security boundary. A site supplies the path of a file, and the cluster agent
//! makes it part of a URL or of a path on its own machine.

use std::sync::LazyLock;

use muster_messages::cluster_op::SourceFile;
use muster_messages::task::Work;
use regex::Regex;

/// A node's program or its checksum. The group is the version.
static RELEASE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^
        (v1\.[0-9]{1,3}\.[0-9]{1,3} (?:-[0-9a-z][0-9a-z.]{0,20})?)
        /bin/linux/ (?:amd64|arm64|arm|ppc64le|s390x) / kube(?:adm|ctl|let) (?:\.sha256)? $";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The key, an index or a node's package, in the repository of a minor version.
static REPOSITORY_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^ core:/stable:/v1\.[0-9]{1,3}/ (?:deb|rpm) / (?:
          Release\.key | InRelease | Packages (?:\.gz)?
        | repodata/ [0-9a-z][0-9a-z.-]{0,180}
        | (?:[0-9A-Za-z_]{1,20}/){0,4} kube(?:adm|ctl|let) [_-] [0-9A-Za-z._~+-]{1,80} \.(?:deb|rpm)
    )$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The mirrors in a job. Without one, an agent uses its own source.
#[derive(Clone, Copy, Default)]
pub(crate) struct JobSources<'a> {
    pub(crate) keadm: Option<&'a str>,
    pub(crate) releases: Option<&'a str>,
    pub(crate) packages: Option<&'a str>,
    needs: Needs<'a>,
}

/// What a job needs of Kubernetes.
#[derive(Clone, Copy, Default)]
enum Needs<'a> {
    #[default]
    Nothing,
    /// The binaries of the API server's version, which the job does not state.
    Binaries,
    /// The binaries of this version, and packages. A rollback needs those of the old version too.
    Upgrade(&'a str),
}

impl<'a> JobSources<'a> {
    /// Returns `None` for work that downloads nothing.
    pub(crate) fn of(work: &'a Work) -> Option<Self> {
        match work {
            Work::Join(order) => Some(Self {
                keadm: order.settings.keadm.from.as_deref(),
                releases: order.settings.kubernetes_from.as_deref(),
                packages: None,
                needs: if order.settings.installs_binaries() {
                    Needs::Binaries
                } else {
                    Needs::Nothing
                },
            }),
            Work::Upgrade(order) => Some(Self {
                keadm: order.settings.keadm_from.as_deref(),
                releases: order.settings.kubernetes_from.as_deref(),
                packages: order.settings.package_mirror.as_deref(),
                needs: Needs::Upgrade(&order.settings.to),
            }),
            _ => None,
        }
    }

    /// Returns whether the job has a use for this file.
    pub(super) fn allow(&self, file: &SourceFile) -> bool {
        match (file, self.needs) {
            (SourceFile::Release(path), Needs::Binaries) => RELEASE_FILE.is_match(path),
            (SourceFile::Release(path), Needs::Upgrade(version)) => {
                let found = RELEASE_FILE.captures(path);
                found.is_some_and(|found| &found[1] == version)
            }
            (SourceFile::Repository(path), Needs::Upgrade(_)) => REPOSITORY_FILE.is_match(path),
            _ => false,
        }
    }
}

#[cfg(test)]
impl JobSources<'static> {
    /// Returns the sources of an upgrade to v1.34.3 that names no mirror.
    pub(super) fn of_upgrade() -> Self {
        Self {
            needs: Needs::Upgrade("v1.34.3"),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(path: &str) -> SourceFile {
        SourceFile::Release(path.to_owned())
    }

    fn in_repository(path: &str) -> SourceFile {
        SourceFile::Repository(format!("core:/stable:/v1.34/{path}"))
    }

    #[test]
    fn an_upgrade_may_have_its_programs_and_their_packages() {
        for file in [
            release("v1.34.3/bin/linux/arm64/kubelet"),
            release("v1.34.3/bin/linux/amd64/kubeadm.sha256"),
            in_repository("deb/InRelease"),
            in_repository("deb/Packages.gz"),
            in_repository("deb/amd64/kubelet_1.34.3-1.1_amd64.deb"),
            in_repository("rpm/repodata/repomd.xml.key"),
            in_repository("rpm/x86_64/kubeadm-1.34.3-150500.1.1.x86_64.rpm"),
        ] {
            assert!(JobSources::of_upgrade().allow(&file), "{file:?}");
        }
    }

    #[test]
    fn no_path_leads_out_of_the_source_or_to_another_file() {
        for file in [
            release("v1.34.2/bin/linux/amd64/kubelet"),
            release("v1.34.3/bin/linux/amd64/kube-apiserver"),
            release("v1.34.3/bin/linux/../kubelet"),
            release("/v1.34.3/bin/linux/amd64/kubelet"),
            release("v1.34.3/bin/linux/amd64/kubelet\n"),
            release("v1.34.3/bin/linux/amd64/kubelet?list"),
            release(""),
            in_repository("deb/../../../../kubelet_1.deb"),
            in_repository("deb/%2e%2e/kubelet_1.deb"),
            in_repository("deb/amd64/other_1.0_amd64.deb"),
            in_repository("rpm/repodata/.."),
            in_repository("rpm/repodata/a/b"),
            SourceFile::Repository("//example.com/InRelease".to_owned()),
        ] {
            assert!(!JobSources::of_upgrade().allow(&file), "{file:?}");
        }
    }

    #[test]
    fn a_join_may_have_binaries_only_if_it_installs_them() {
        let kubelet = release("v1.33.4/bin/linux/amd64/kubelet");
        let with_binaries = JobSources {
            needs: Needs::Binaries,
            ..JobSources::default()
        };

        assert!(with_binaries.allow(&kubelet));
        assert!(!with_binaries.allow(&in_repository("deb/InRelease")));
        assert!(!JobSources::default().allow(&kubelet));
    }
}
