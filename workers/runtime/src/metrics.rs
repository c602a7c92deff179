//! Gauges, for Prometheus and for an OpenTelemetry collector.

use opentelemetry::KeyValue;

/// Its label's values are our own words, so nothing in it is from outside.
pub struct Gauge {
    pub name: &'static str,
    pub about: &'static str,
    /// Empty for a gauge with one value.
    pub label: &'static str,
    pub values: Vec<(String, f64)>,
}

impl Gauge {
    pub fn single(name: &'static str, about: &'static str, value: f64) -> Self {
        Self { name, about, label: "", values: vec![(String::new(), value)] }
    }

    /// It goes with the next export, if a collector is set.
    pub fn record(self) {
        let gauge =
            opentelemetry::global::meter("nightroost").f64_gauge(self.name).with_description(self.about).build();
        for (key, value) in self.values {
            gauge.record(value, (!self.label.is_empty()).then(|| KeyValue::new(self.label, key)).as_slice());
        }
    }
}

/// Prometheus's text format.
impl std::fmt::Display for Gauge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, about, label, values } = self;
        writeln!(f, "# HELP {name} {about}\n# TYPE {name} gauge")?;
        values.iter().try_for_each(|(key, value)| match label.is_empty() {
            true => writeln!(f, "{name} {value}"),
            false => writeln!(f, "{name}{{{label}=\"{key}\"}} {value}"),
        })
    }
}
