//! Prometheus text.

use jiff::Timestamp;
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{HistogramVec, IntCounterVec, TextEncoder};

/// Text in Prometheus' exposition format.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds one gauge with all its series, each as its labels and its value. With no series it adds nothing.
    pub fn gauge<L: IntoIterator<Item = (&'static str, String)>>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, f64)>,
    ) {
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(MetricType::GAUGE);
        family.set_metric(
            series
                .into_iter()
                .map(|(labels, value)| metric(labels, value))
                .collect(),
        );
        self.add(&[family]);
    }

    /// The encoder's only failure is a family with no series.
    pub(crate) fn add(&mut self, families: &[MetricFamily]) {
        let _ = TextEncoder.encode_utf8(families, &mut self.0);
    }
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.0
    }
}

fn metric(labels: impl IntoIterator<Item = (&'static str, String)>, value: f64) -> Metric {
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value);
        pair
    };
    let (mut metric, mut gauge) = (Metric::default(), Gauge::default());
    gauge.set_value(value);
    metric.set_label(labels.into_iter().map(pair).collect());
    metric.set_gauge(gauge);
    metric
}

/// Registers a counter with the process. It is for a static, since a second of one name panics.
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    prometheus::register_int_counter_vec!(name, help, labels)
        .expect("each counter has a valid name of its own")
}

/// The same for a histogram.
pub fn histogram(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    prometheus::register_histogram_vec!(name, help, labels, buckets.to_vec())
        .expect("each histogram has a valid name of its own")
}

/// A time as Prometheus has it.
pub fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}
