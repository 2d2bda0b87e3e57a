//! Commands that need the deployment's root keys: they set it up, and manage its credentials and agents.

pub(super) mod agents;
mod credential_list;
pub(super) mod enroll;
mod flags;
mod identity;
pub(super) mod init;
mod installer;
mod keep_latest;
mod next_steps;
mod register;
pub(super) mod revoke;
mod rights;
mod site_details;
