//! Secrets, and the values that the CLI encrypts to an agent's key before they leave its machine.

use std::fmt;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::job::ExtraFile;

/// Text that must not be logged. It is overwritten in memory when it is dropped.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct Secret(SecretString);

impl Secret {
    /// Wraps the text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into().into())
    }

    /// Returns the text itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// Writes the text in clear, so a message that holds a secret must be encrypted as a whole.
impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// An SSH credential, which the CLI encrypts to a site's key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SealedCredential {
    /// The content of each private key file.
    pub keys: Vec<Secret>,
    /// The password for the login and for sudo.
    pub password: Option<Secret>,
}

/// The inputs of a `Render` job that may be secret, which the CLI encrypts to a cluster's key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RenderInputs {
    /// Further files to write on each machine.
    pub files: Vec<ExtraFile>,
    /// For openshift-legacy: the cloud provider's configuration.
    pub cloud_config: Option<String>,
    /// For openshift-legacy: the kubelet's first kubeconfig, with no reference to another file.
    pub kubeconfig: Option<String>,
    /// The CA of that kubeconfig's cluster. For openshift: the CA of the machine-config server.
    pub ca: Option<String>,
    /// For openshift-legacy: the credentials for image registries.
    pub pull_secret: Option<String>,
}
