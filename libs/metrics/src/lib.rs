//! Muster's samples as Prometheus text, and the server for metrics and health.
//!
//! Counters live in the `prometheus` crate's default registry. Gauges are worked out when they are asked for, so a
//! series ends with the thing that it is about.

mod page;
mod samples;
mod server;

pub use page::{Page, counter, histogram, seconds};
pub use samples::Node;
pub use server::Server;
