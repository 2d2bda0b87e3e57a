//! Chooses the installation image, from which keadm copies the new edgecore.

use std::fmt;

/// The image's name within a repository. keadm's `config images pull` takes no other.
const NAME: &str = "installation-package";
const DEFAULT_REPOSITORY: &str = "kubeedge";

/// The installation image of one release. It displays as its whole reference.
pub(super) struct Image {
    pub(super) repository: String,
    pub(super) version: String,
}

impl Image {
    /// Chooses the image for an upgrade from one release to another.
    ///
    /// Without a `given` repository, it takes one that has the target among the `available` images.
    /// Failing that, it takes the one that the node was installed from.
    pub(super) fn choose(given: Option<&str>, available: &[&str], from: &str, to: &str) -> Self {
        let repository_with = |version| {
            let suffix = format!("/{NAME}:{version}");
            available
                .iter()
                .find_map(|image| image.strip_suffix(&suffix))
        };
        let repository = given
            .or_else(|| repository_with(to))
            .or_else(|| repository_with(from))
            .unwrap_or(DEFAULT_REPOSITORY);

        Self {
            repository: repository.trim_start_matches("docker.io/").to_owned(),
            version: to.to_owned(),
        }
    }

    /// Returns the reference without its tag.
    pub(super) fn name(&self) -> String {
        format!("{}/{NAME}", self.repository)
    }

    /// Returns whether the image is one of those that a runtime has listed.
    pub(super) fn is_among(&self, images: &[String]) -> bool {
        let own = self.to_string();
        let mut images = images.iter();
        images.any(|image| image.trim_start_matches("docker.io/") == own)
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name(), self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_comes_before_an_available_image_and_that_before_the_old_repository() {
        let old = "registry.example:5000/edge/installation-package:v1.22.0";
        let new = "docker.io/acme/installation-package:v1.23.1";
        let repository = |given, available: &[&str]| {
            Image::choose(given, available, "v1.22.0", "v1.23.1").repository
        };

        assert_eq!(repository(Some("given"), &[old, new]), "given");
        assert_eq!(repository(None, &[old, new]), "acme");
        assert_eq!(repository(None, &[old]), "registry.example:5000/edge");
        assert_eq!(repository(None, &["pause:3.10"]), "kubeedge");
    }
}
