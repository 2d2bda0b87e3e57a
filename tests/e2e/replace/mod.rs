//! Replacing a node's machine, following it to a new address, and the pins of host keys.

mod boxes;
mod moves;
mod pins;

use serde_json::Value;

use crate::support::Muster;

/// Returns each pin as its site, its address and its fingerprint.
fn pins_of(user: &Muster) -> Vec<String> {
    let pins = user.run("pins -o json").exits(0).json();
    let describe = |pin: &Value| {
        let fields = ["site", "address", "fingerprint"];
        fields
            .map(|field| pin[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    pins.as_array().unwrap().iter().map(describe).collect()
}
