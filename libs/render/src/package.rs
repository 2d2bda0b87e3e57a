//! Packages user-data in the forms that clouds and hypervisors take.

use std::io::{Cursor, Write};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{File, InputFiles, IsoImageWriter};
use serde_json::{Value, json};

use crate::{Error, Network};

const SECTOR_BYTES: usize = 2048;
/// Room in an image for its headers, its directories and the small files.
const SPARE_SECTORS: usize = 64;
/// The label by which cloud-init finds a NoCloud volume.
const VOLUME_LABEL: &str = "CIDATA";

/// Compresses user-data with gzip, which cloud-init detects and undoes.
pub fn gzip(user_data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder
        .write_all(user_data)
        .and_then(|()| encoder.finish())
        .expect("writing to memory does not fail")
}

/// Encodes user-data as one line of base64.
pub fn base64(user_data: &[u8]) -> String {
    BASE64_STANDARD.encode(user_data)
}

/// Fails if `cloud` is known to refuse user-data of `size` bytes, counted before any base64.
pub fn check_size(size: usize, cloud: &str) -> Result<(), Error> {
    match size_limit(cloud) {
        Some(limit) if size > limit => Err(Error::TooLarge {
            cloud: cloud.to_owned(),
            size,
            limit,
        }),
        _ => Ok(()),
    }
}

fn size_limit(cloud: &str) -> Option<usize> {
    match cloud {
        "aws" => Some(16_384),
        "hetzner" => Some(32_768),
        // OpenStack takes 65,535 bytes, but counts them after base64.
        "openstack" => Some(49_149),
        "azure" => Some(65_535),
        "digitalocean" => Some(65_536),
        "gce" => Some(262_144),
        "vsphere" => Some(524_288),
        _ => None,
    }
}

/// Builds an ISO image for cloud-init's NoCloud data source.
///
/// A machine sets itself up again when it sees a new `instance_id`.
pub fn seed_image(
    user_data: &[u8],
    name: &str,
    instance_id: &str,
    network: Option<&Network>,
) -> Result<Vec<u8>, Error> {
    let meta_data = json!({"instance-id": instance_id, "local-hostname": name});
    let mut files = vec![
        iso_file("user-data", user_data),
        iso_file("meta-data", meta_data.to_string()),
    ];
    if let Some(config) = network.and_then(network_config) {
        files.push(iso_file("network-config", config.to_string()));
    }

    let sectors = user_data.len() / SECTOR_BYTES + SPARE_SECTORS;
    let mut image = Cursor::new(vec![0; sectors * SECTOR_BYTES]);
    let input = InputFiles {
        path_separator: PathSeparator::ForwardSlash,
        files,
    };
    IsoImageWriter::create(&mut image, input, iso_options())
        .map_err(|error| Error::Image(error.to_string()))?;
    Ok(image.into_inner())
}

fn iso_file(name: &str, contents: impl Into<Vec<u8>>) -> File {
    File::File {
        name: Arc::new(name.to_owned()),
        contents: contents.into(),
    }
}

fn iso_options() -> IsoFormatOptions {
    IsoFormatOptions {
        volume_name: VOLUME_LABEL.to_owned(),
        sector_size: SECTOR_BYTES,
        path_separator: PathSeparator::ForwardSlash,
        // Plain ISO 9660 names cannot spell `user-data`.
        features: CreationFeatures::extensions(),
        system_id: None,
        volume_set_id: None,
        publisher_id: None,
        preparer_id: None,
        application_id: None,
        strict_charset: false,
    }
}

/// Returns cloud-init's network configuration, which spares a machine the wait for DHCP.
///
/// There is none without an interface's name, since cloud-init cannot select "the first one".
fn network_config(network: &Network) -> Option<Value> {
    let interface = network.interface.as_ref()?;
    let routes: Vec<Value> = network
        .gateway
        .iter()
        .map(|via| default_route(via))
        .collect();
    Some(json!({
        "version": 2,
        "ethernets": {
            interface: {
                "addresses": network.addresses,
                "routes": routes,
                "nameservers": {"addresses": network.dns},
            },
        },
    }))
}

fn default_route(gateway: &str) -> Value {
    let is_ipv6 = gateway.contains(':');
    let destination = if is_ipv6 { "::/0" } else { "0.0.0.0/0" };
    json!({"to": destination, "via": gateway})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_takes_its_limit_and_not_a_byte_more() {
        assert!(check_size(16_384, "aws").is_ok());
        assert!(matches!(
            check_size(16_385, "aws"),
            Err(Error::TooLarge {
                size: 16_385,
                limit: 16_384,
                ..
            })
        ));
        assert!(check_size(usize::MAX, "unknown").is_ok());
    }

    #[test]
    fn the_limit_of_openstack_allows_for_base64() {
        let limit = size_limit("openstack").unwrap();

        assert!(base64(&vec![0; limit]).len() <= 65_535);
        assert!(base64(&vec![0; limit + 1]).len() > 65_535);
    }

    #[test]
    fn the_network_is_configured_only_for_a_named_interface() {
        let mut network = Network {
            interface: None,
            addresses: vec!["fd00::21/64".to_owned()],
            gateway: Some("fd00::1".to_owned()),
            dns: Vec::new(),
        };
        assert_eq!(network_config(&network), None);

        network.interface = Some("eth0".to_owned());
        assert_eq!(
            network_config(&network).unwrap()["ethernets"]["eth0"]["routes"],
            json!([{"to": "::/0", "via": "fd00::1"}])
        );
    }
}
