//! Detecting a cluster that the kURL installer set up.

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{Cluster, Error};

/// The settings of a cluster that kURL installed.
#[non_exhaustive]
pub struct Kurl {
    /// Whether it is set up for high availability; `None` if the setting is not a boolean.
    pub ha: Option<bool>,
}

impl Cluster {
    /// Reads kURL's settings, or returns `None` if kURL did not install this cluster.
    ///
    /// The same ConfigMap holds a token and a key, so nothing else of it is kept.
    pub async fn kurl(&self) -> Result<Option<Kurl>, Error> {
        let Some(config) = self.get::<ConfigMap>("kube-system", "kurl-config").await? else {
            return Ok(None);
        };

        let data = config.data.unwrap_or_default();
        let ha = parse_go_bool(data.get("ha").map_or("", String::as_str));
        Ok(Some(Kurl { ha }))
    }
}

/// Parses a boolean as Go does. A setting that is empty is off.
fn parse_go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
