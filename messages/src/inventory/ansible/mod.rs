//! Reads Ansible's inventories.
//!
//! | Module | Purpose |
//! |---|---|
//! | `ini`, `yaml` | Add the groups and hosts of one file to the hierarchy |
//! | `hierarchy` | The groups and hosts of all files |
//! | `precedence` | Orders the variables that apply to each host |
//! | `settings` | Takes a host's settings from its variables |
//! | `template` | Fills in `{{ variable }}` |
//! | `variables` | The variables of one host or group, and the files that set them |

mod hierarchy;
pub(super) mod ini;
mod precedence;
mod settings;
mod template;
mod variables;
pub(super) mod yaml;

pub(super) use hierarchy::Hierarchy;
pub(super) use precedence::add_hosts;

/// The start of a file or a value that Ansible Vault has encrypted.
pub(super) const VAULT_HEADER: &str = "$ANSIBLE_VAULT";
/// The error for an inventory script, its output, or the configuration of an inventory plugin.
pub(super) const DYNAMIC_INVENTORY: &str = "this is a dynamic inventory, which Muster does not run; \
    pipe the output of `ansible-inventory -i FILE --list --yaml` to `-i -`";
