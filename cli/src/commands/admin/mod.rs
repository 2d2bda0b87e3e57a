//! Commands that set up a deployment and manage its credentials.

mod credential_list;
pub(super) mod enroll;
mod flags;
pub(super) mod init;
mod installer;
mod next_steps;
mod register;
mod renewal;
pub(super) mod revoke;
mod rights;
mod site_details;
