//! Writing Prometheus text.

use jiff::Timestamp;
use prometheus::TextEncoder;
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};

/// Text in Prometheus' exposition format.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds one gauge with all its series, each given as its labels and its value.
    ///
    /// Label values are escaped. A gauge with no series adds nothing.
    pub fn gauge<L: IntoIterator<Item = (&'static str, String)>>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, f64)>,
    ) {
        let metrics = series
            .into_iter()
            .map(|(labels, value)| gauge_metric(labels, value));

        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(MetricType::GAUGE);
        family.set_metric(metrics.collect());
        self.add_families(&[family]);
    }

    pub(crate) fn add_families(&mut self, families: &[MetricFamily]) {
        // The encoder fails only for a family with no series, and then writes nothing for it.
        let _ = TextEncoder.encode_utf8(families, &mut self.0);
    }
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.0
    }
}

/// Converts a time to seconds since the Unix epoch, which is how Prometheus has it.
pub fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

fn gauge_metric(labels: impl IntoIterator<Item = (&'static str, String)>, value: f64) -> Metric {
    let mut gauge = Gauge::default();
    gauge.set_value(value);

    let mut metric = Metric::default();
    metric.set_label(labels.into_iter().map(label_pair).collect());
    metric.set_gauge(gauge);
    metric
}

fn label_pair((name, value): (&str, String)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value);
    pair
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the text of a gauge that has one series for each of these label values.
    fn text(label_values: &[&str]) -> String {
        let series = label_values
            .iter()
            .map(|value| ([("node", (*value).to_owned())], 1.5));

        let mut page = Page::default();
        page.gauge("load", "The load.", series);
        page.into()
    }

    #[test]
    fn a_gauge_has_one_header_and_a_line_for_each_series() {
        let expected = "# HELP load The load.\n\
                        # TYPE load gauge\n\
                        load{node=\"a\"} 1.5\n\
                        load{node=\"b\"} 1.5\n";
        assert_eq!(text(&["a", "b"]), expected);
    }

    #[test]
    fn a_gauge_with_no_series_adds_nothing() {
        assert_eq!(text(&[]), "");
    }

    #[test]
    fn a_label_value_stays_within_its_quotes_and_its_line() {
        let text = text(&["é\"} 0\nup{a=\"\\"]);

        let series: Vec<_> = text.lines().skip(2).collect();
        assert_eq!(series, [r#"load{node="é\"} 0\nup{a=\"\\"} 1.5"#]);
    }

    #[test]
    fn a_time_keeps_its_milliseconds() {
        let time = Timestamp::from_millisecond(1_700_000_000_250).unwrap();
        assert_eq!(seconds(time), 1_700_000_000.25);
    }
}
