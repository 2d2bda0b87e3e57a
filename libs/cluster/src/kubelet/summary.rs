//! The few figures that Muster takes from a summary, as the kubelet gave them.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A kubelet's summary of its node.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The name that the kubelet has for its node.
    pub node_name: String,
    /// Its processors.
    pub cpu: Option<Processor>,
    /// Its memory.
    pub memory: Option<Memory>,
    /// The file system of the kubelet's folder.
    pub fs: Option<Disk>,
    /// How many pods it has stats for.
    #[serde(skip)]
    pub pods: Option<usize>,
    /// When it answered, by its own clock, so that a figure's age does not depend on ours.
    #[serde(skip)]
    pub answered: Timestamp,
}

/// The `cpu` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Processor {
    /// When it was taken.
    pub time: Option<Timestamp>,
    /// Billionths of a core.
    pub usage_nano_cores: Option<f64>,
}

/// The `memory` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Memory {
    /// When it was taken.
    pub time: Option<Timestamp>,
    /// What is in use and can't be reclaimed.
    pub working_set_bytes: Option<f64>,
    /// The rest.
    pub available_bytes: Option<f64>,
}

/// The `fs` of a [`Summary`].
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Disk {
    /// When it was taken.
    pub time: Option<Timestamp>,
    /// Its size.
    pub capacity_bytes: Option<f64>,
    /// What is in use.
    pub used_bytes: Option<f64>,
    /// What can be written.
    pub available_bytes: Option<f64>,
}

impl Summary {
    /// Pods are nearly all of the text, and are only counted.
    pub fn parse(json: &[u8], answered: Timestamp) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Whole {
            node: Summary,
            /// Go writes an empty list as null, which is not the same as none.
            #[serde(default, deserialize_with = "count")]
            pods: Option<usize>,
        }
        let Whole { node, pods } = serde_json::from_slice(json)?;
        Ok(Self {
            pods,
            answered,
            ..node
        })
    }
}

fn count<'de, D: serde::Deserializer<'de>>(list: D) -> Result<Option<usize>, D::Error> {
    Ok(Some(
        Option::<Vec<IgnoredAny>>::deserialize(list)?.map_or(0, |items| items.len()),
    ))
}
