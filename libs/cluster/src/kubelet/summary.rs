//! The few figures that Muster takes from a kubelet's summary, as the kubelet gave them.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// A kubelet's summary of its node.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The name that the kubelet has for its node.
    pub node_name: String,
    /// The use of the node's processors.
    pub cpu: Option<Processor>,
    /// The use of the node's memory.
    pub memory: Option<Memory>,
    /// The use of the file system that holds the kubelet's directory.
    pub fs: Option<Disk>,
    /// How many pods the kubelet has stats for.
    #[serde(skip)]
    pub pods: Option<usize>,
    /// When the kubelet answered, by its own clock, so that a figure's age does not depend on ours.
    #[serde(skip)]
    pub answered: Timestamp,
}

/// The `cpu` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Processor {
    /// When the kubelet measured this.
    pub time: Option<Timestamp>,
    /// The load, in billionths of a core.
    pub usage_nano_cores: Option<f64>,
}

/// The `memory` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Memory {
    /// When the kubelet measured this.
    pub time: Option<Timestamp>,
    /// The memory that is in use and can't be reclaimed.
    pub working_set_bytes: Option<f64>,
    /// The memory outside the working set.
    pub available_bytes: Option<f64>,
}

/// The `fs` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Disk {
    /// When the kubelet measured this.
    pub time: Option<Timestamp>,
    /// The size of the file system.
    pub capacity_bytes: Option<f64>,
    /// The space that is in use.
    pub used_bytes: Option<f64>,
    /// The space that can still be written.
    pub available_bytes: Option<f64>,
}

/// The body of a kubelet's response.
#[derive(Deserialize)]
struct Document {
    node: Summary,
    #[serde(default, deserialize_with = "count_items")]
    pods: Option<usize>,
}

impl Summary {
    /// Parses the body of a kubelet's response. Pods are nearly all of it, and are only counted.
    pub fn parse(json: &[u8], answered: Timestamp) -> Result<Self, serde_json::Error> {
        let Document { node, pods } = serde_json::from_slice(json)?;
        Ok(Self {
            pods,
            answered,
            ..node
        })
    }
}

/// Counts the items of a list. Go writes an empty list as null, so that counts as 0, and only a
/// missing field is unknown.
fn count_items<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    let items = Option::<Vec<IgnoredAny>>::deserialize(deserializer)?;
    Ok(Some(items.unwrap_or_default().len()))
}
