//! Counters and histograms that last as long as the process.

use prometheus::{HistogramVec, IntCounterVec};

/// Registers a counter with the process. Keep the result in a static.
///
/// # Panics
///
/// If the name is not valid, or is already registered.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    prometheus::register_int_counter_vec!(name, help, labels)
        .expect("each counter has a valid name of its own")
}

/// Registers a histogram with the process. Keep the result in a static.
///
/// # Panics
///
/// If the name is not valid, or is already registered.
pub fn histogram(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    prometheus::register_histogram_vec!(name, help, labels, buckets.to_vec())
        .expect("each histogram has a valid name of its own")
}
