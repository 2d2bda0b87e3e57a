//! Verified users, their roles and scopes, and the audit log.

mod audit;
mod existing;
mod identity;
mod matrix;
mod person;
mod requests;
mod scopes;
mod sites;

pub(crate) use person::{Person, audit_rows};
pub(crate) use requests::all as cases;
