//! Serves users' requests.
//!
//! [`server`] receives them, [`access`] says who may send which, and [`route`] passes each to the
//! module that handles it.

mod access;
mod agents;
mod audit;
mod caller;
mod cluster;
mod context;
mod doctor;
mod footprints;
mod hosts;
mod job;
mod output;
mod page;
mod replacements;
mod request;
mod requested_job;
mod right;
mod route;
mod server;
mod sessions;
mod sites;
mod steer;
mod submit;
mod throttle;
mod transfers;

pub(crate) use self::context::ApiContext;
pub(crate) use self::footprints::Footprints;
pub(crate) use self::server::serve;
pub(crate) use self::throttle::{RefusalLimit, Throttle};
