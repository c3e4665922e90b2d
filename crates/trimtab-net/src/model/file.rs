//! The model file: versioned JSON.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::read::MAX_DURATION_S;
use super::{Error, MAX_REGIMES, Model};

pub const FORMAT: &str = "trimtab-cost-model";
pub const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Stamp {
    format: String,
    version: u32,
}

impl Model {
    pub fn load(path: &Path) -> Result<Model, Error> {
        let mut text = Vec::new();
        File::open(path)
            .map(|file| DecodeReaderBytes::new(BufReader::new(file)))
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut text))
            .map_err(|source| Error::Read { path: path.to_owned(), source })?;
        Model::parse(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text))
            .map_err(|cause| Error::Invalid { path: path.to_owned(), cause })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", serde_json::to_string_pretty(self)?)
    }

    pub(super) fn parse(text: &[u8]) -> Result<Model, String> {
        let foreign = |cause: String| format!("this is not a model from `trimtab net fit`: {cause}");
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(foreign("it is larger than 4 MiB".into()));
        }
        let stamp: Stamp = serde_json::from_slice(text).map_err(|error| foreign(error.to_string()))?;
        if stamp.format != FORMAT {
            return Err(foreign(format!("its format is {:?}", stamp.format)));
        }
        if stamp.version != VERSION {
            return Err(format!(
                "the model has version {}; this trimtab reads version {VERSION}",
                stamp.version
            ));
        }
        let model: Model =
            serde_json::from_slice(text).map_err(|error| format!("the model is damaged: {error}"))?;
        match model.fault() {
            Some(fault) => Err(format!("the model is damaged: {fault}")),
            None => Ok(model),
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let is_time = |seconds: f64| (0.0..=MAX_DURATION_S).contains(&seconds);
        let costs = || self.regimes.iter().flat_map(|regime| regime.costs.values());
        let checks = [
            ((1..=MAX_REGIMES).contains(&self.regimes.len()), "it must have from 1 to 8 regimes"),
            (
                self.regimes.first().is_some_and(|first| first.from_bytes == 0)
                    && self.regimes.is_sorted_by(|a, b| a.from_bytes < b.from_bytes),
                "its regimes must start at 0 bytes and rise",
            ),
            (
                self.regimes.iter().all(|regime| regime.costs.keys().eq(self.quality.keys())),
                "every regime must have the same operations",
            ),
            (
                costs().all(|cost| is_time(cost.median.per_byte_s) && is_time(cost.median.least_s)),
                "a cost is negative or too large",
            ),
            (costs().all(|cost| cost.noise.is_valid()), "the factors of its noise must be positive and rise"),
            (self.bandwidth_bytes_per_s.is_none_or(|rate| rate > 0.0), "its bandwidth must be positive"),
            (
                self.batching.as_ref().is_none_or(|it| is_time(it.append_s) && is_time(it.flush_s)),
                "a cost of batching is negative or too large",
            ),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
    }
}
