//! Repositories in states that the lab's own are never in.

use crate::support::{lab_file, mirror, repository, sh};

/// A directory on the lab's mirror.
pub(crate) struct Repository {
    pub(crate) url: String,
    directory: String,
}

impl Repository {
    /// Builds a repository of a kind that `publish.sh` lists. Each needs its own `name`.
    pub(crate) fn publish(kind: &str, name: &str) -> Self {
        let url = format!("{}/{name}", mirror());
        let script = repository().join("tests/e2e/installation/publish.sh");
        sh(&format!("{} {kind} {name}", script.display()));
        Self {
            url,
            directory: lab_file(&format!("mirror/{name}")),
        }
    }

    /// Returns the flag that takes Kubernetes' packages from here.
    pub(crate) fn flag(&self) -> String {
        format!("--package-mirror {}", self.url)
    }

    /// Serves the renewed key from the directory of a later minor version, as pkgs.k8s.io does.
    pub(crate) fn renew_key_in_a_later_minor(&self) {
        sh(&format!(
            "cd {}/core:/stable:; minor=$(echo v1.*)
             install -D -m 644 ../../renewed.key v1.$((${{minor#v1.}} + 3))/deb/Release.key",
            self.directory
        ));
    }
}
