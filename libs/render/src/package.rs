//! The forms in which user-data is handed to a cloud or a hypervisor.

use std::io::{Cursor, Write};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{File, InputFiles, IsoImageWriter};
use serde_json::json;

use crate::{Error, Network};

const SECTOR: usize = 2048;

/// Compresses it, which cloud-init undoes by itself.
pub fn gzip(user_data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder
        .write_all(user_data)
        .and_then(|()| encoder.finish())
        .expect("writing to memory does not fail")
}

/// Encodes it on one line.
pub fn base64(user_data: &[u8]) -> String {
    BASE64_STANDARD.encode(user_data)
}

/// Fails if this cloud is known to refuse so many bytes.
pub fn check_size(size: usize, cloud: &str) -> Result<(), Error> {
    let limit = match cloud {
        "aws" => 16_384,
        "hetzner" => 32_768,
        // Its 65,535 are counted after base64.
        "openstack" => 49_149,
        "azure" => 65_535,
        "digitalocean" => 65_536,
        "gce" => 262_144,
        "vsphere" => 524_288,
        _ => usize::MAX,
    };
    if size > limit {
        Err(Error::TooLarge {
            cloud: cloud.to_owned(),
            size,
            limit,
        })
    } else {
        Ok(())
    }
}

/// An ISO image for cloud-init's NoCloud source. A new `instance_id` makes a machine set itself up again.
pub fn seed_image(
    user_data: &[u8],
    name: &str,
    instance_id: &str,
    network: Option<&Network>,
) -> Result<Vec<u8>, Error> {
    let meta_data = json!({"instance-id": instance_id, "local-hostname": name})
        .to_string()
        .into_bytes();
    let network = network
        .and_then(network_config)
        .map(|config| ("network-config", config.into_bytes()));
    let files = [("user-data", user_data.to_vec()), ("meta-data", meta_data)]
        .into_iter()
        .chain(network);
    let files = files
        .map(|(name, contents)| File::File {
            name: Arc::new(name.to_owned()),
            contents,
        })
        .collect();
    let options = IsoFormatOptions {
        volume_name: "CIDATA".to_owned(),
        sector_size: SECTOR,
        path_separator: PathSeparator::ForwardSlash,
        // Plain ISO 9660 names can't spell user-data.
        features: CreationFeatures::extensions(),
        system_id: None,
        volume_set_id: None,
        publisher_id: None,
        preparer_id: None,
        application_id: None,
        strict_charset: false,
    };
    let mut image = Cursor::new(vec![0; (user_data.len() / SECTOR + 64) * SECTOR]);
    let input = InputFiles {
        path_separator: PathSeparator::ForwardSlash,
        files,
    };
    IsoImageWriter::create(&mut image, input, options)
        .map_err(|error| Error::Image(error.to_string()))?;
    Ok(image.into_inner())
}

/// Spares a machine with no DHCP its wait for one. cloud-init has no word for "the first interface".
fn network_config(
    Network {
        interface,
        addresses,
        gateway,
        dns,
    }: &Network,
) -> Option<String> {
    let everywhere = |via: &str| {
        if via.contains(':') {
            "::/0"
        } else {
            "0.0.0.0/0"
        }
    };
    let routes: Vec<_> = gateway
        .iter()
        .map(|via| json!({"to": everywhere(via), "via": via}))
        .collect();
    let settings =
        json!({"addresses": addresses, "routes": routes, "nameservers": {"addresses": dns}});
    Some(json!({"version": 2, "ethernets": {interface.as_ref()?: settings}}).to_string())
}
