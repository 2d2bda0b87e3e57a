//! What kURL, an installer of clusters, records of itself.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{Cluster, Error};

/// A cluster that kURL installed.
#[non_exhaustive]
pub struct Kurl {
    /// Whether it is set up for high availability; `None` if the setting is no boolean.
    pub ha: Option<bool>,
}

impl Cluster {
    /// `None` for any other cluster. The same ConfigMap holds a token and a key, so nothing else of it is kept.
    pub async fn kurl(&self) -> Result<Option<Kurl>, Error> {
        let Some(config) = self.get::<ConfigMap>("kube-system", "kurl-config").await? else {
            return Ok(None);
        };
        // As Go reads a boolean.
        let ha = match config
            .data
            .unwrap_or_default()
            .remove("ha")
            .unwrap_or_default()
            .as_str()
        {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
            "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
            _ => None,
        };
        Ok(Some(Kurl { ha }))
    }
}
