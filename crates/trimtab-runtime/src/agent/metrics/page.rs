//! Samples, and their text in Prometheus's format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;
pub type Sample = (Labels, f64);

#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    help: &'static str,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Default)]
pub struct Page(pub Vec<Family>);

impl Page {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    pub fn add(&mut self, name: &'static str, help: &'static str, samples: impl IntoIterator<Item = Sample>) {
        let samples = samples.into_iter().filter(|(_, value)| value.is_finite()).collect();
        self.0.push(Family { name, help, samples });
    }

    /// A sample without labels, or none.
    pub fn add_one(&mut self, name: &'static str, help: &'static str, value: impl Into<Option<f64>>) {
        self.add(name, help, value.into().map(|value| (Labels::new(), value)));
    }

    pub fn into_text(self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        text
    }
}

impl Collector for Page {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, samples } in self.0.iter().filter(|family| !family.samples.is_empty()) {
            // The encoder adds the suffix.
            let counter = name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut family = out.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
            for (labels, value) in samples {
                let mut series = family.encode_family(labels)?;
                match counter {
                    Some(_) => series.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    None => series.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}
