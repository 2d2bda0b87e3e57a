//! Reads Ansible's inventories.
//!
//! The `ini` and `yaml` readers both build a hierarchy of `groups`, which then works out each
//! host's `variables` in Ansible's order of precedence.

mod groups;
pub(super) mod ini;
mod variables;
pub(super) mod yaml;
