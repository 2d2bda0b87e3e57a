//! Muster's samples as Prometheus text, and the HTTP server for metrics and health.
//!
//! Counters and histograms live in the `prometheus` crate's default registry. Gauges are computed
//! for each [`Page`], so a series ends with the thing that it is about.

mod compat;
mod page;
mod registry;
mod samples;
mod server;

pub use page::{Page, seconds};
pub use registry::{counter, histogram};
pub use samples::Node;
pub use server::Server;
