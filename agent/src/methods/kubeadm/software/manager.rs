//! The package managers that Muster can upgrade Kubernetes with.

/// A package manager.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Manager {
    Apt,
    Dnf,
}

impl Manager {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Apt => "apt",
            Self::Dnf => "dnf",
        }
    }

    /// Returns the extension of its packages, which also names their directory on pkgs.k8s.io.
    pub(super) fn format(self) -> &'static str {
        match self {
            Self::Apt => "deb",
            Self::Dnf => "rpm",
        }
    }
}
