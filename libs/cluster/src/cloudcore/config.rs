//! The parts of `cloudcore.yaml` that Muster reads.

use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    modules: Modules,
}

/// The settings of cloudcore's modules. Any may be missing.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Modules {
    pub(super) cloud_hub: CloudHub,
    pub(super) cloud_stream: CloudStream,
}

/// The module that edge nodes connect to.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CloudHub {
    // Either list may be null, and so may any item in it.
    advertise_address: Option<Vec<Option<String>>>,
    dns_names: Option<Vec<Option<String>>>,
    /// How many edge nodes one replica accepts.
    pub(super) node_limit: Option<usize>,
    pub(super) websocket: Listener,
    pub(super) https: Listener,
}

#[derive(Clone, Default, Deserialize)]
pub(super) struct Listener {
    pub(super) port: Option<u16>,
}

/// The module that tunnels requests for logs and stats to edge nodes.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CloudStream {
    pub(super) enable: bool,
    pub(super) tunnel_port: Option<u16>,
}

impl Modules {
    /// Parses `cloudcore.yaml`. One that is malformed gives a warning and the defaults.
    pub(super) fn parse(yaml: &str) -> Self {
        match serde_saphyr::from_str::<Config>(yaml) {
            Ok(config) => config.modules,
            Err(_) => {
                tracing::warn!("ignoring cloudcore.yaml, which can't be parsed");
                Self::default()
            }
        }
    }
}

impl CloudHub {
    /// Returns the addresses, and then the DNS names, that cloudcore puts in its certificate.
    pub(super) fn advertised_hosts(&self) -> impl Iterator<Item = &String> {
        let addresses = self.advertise_address.as_deref().unwrap_or_default();
        let names = self.dns_names.as_deref().unwrap_or_default();
        addresses.iter().chain(names).flatten()
    }
}
