//! The file around every kind of model: the line `trimtab-model VERSION KIND LENGTH CRC32`, then JSON.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{ModelError, files};

pub const VERSION: u32 = 1;
pub const MAX_BYTES: usize = 32 << 20;
const MAGIC: &str = "trimtab-model";
const MAX_HEADER_BYTES: usize = 128;

/// Wraps a payload, whose numbers must all be finite. `kind` is a word of letters, digits and hyphens.
pub fn seal<T: Serialize>(kind: &str, payload: &T) -> Result<Vec<u8>, ModelError> {
    let json = serde_json::to_vec(payload).map_err(|error| ModelError::Malformed(error.to_string()))?;
    wrap(kind, json)
}

fn wrap(kind: &str, mut json: Vec<u8>) -> Result<Vec<u8>, ModelError> {
    if !is_kind(kind) {
        return Err(ModelError::Malformed(format!("{kind:?} cannot name a kind of model")));
    }
    json.push(b'\n');
    let mut bytes =
        format!("{MAGIC} {VERSION} {kind} {} {}\n", json.len(), checksum(kind, &json)).into_bytes();
    bytes.append(&mut json);
    if bytes.len() > MAX_BYTES { Err(ModelError::TooLarge) } else { Ok(bytes) }
}

/// Unwraps a payload of the given kind. A [`crate::Model`] inside it is validated as it is read.
pub fn open<T: DeserializeOwned>(kind: &str, bytes: &[u8]) -> Result<T, ModelError> {
    let (found, json) = unwrap(bytes)?;
    if found != kind {
        return Err(ModelError::Kind { wanted: kind.to_owned(), found: found.to_owned() });
    }
    serde_json::from_slice(json)
        .map_err(|error| ModelError::Malformed(error.to_string().chars().take(200).collect()))
}

/// The kind of an intact model.
pub fn kind_of(bytes: &[u8]) -> Result<&str, ModelError> {
    unwrap(bytes).map(|(kind, _)| kind)
}

/// Reads a model file, refusing an oversized one before reading it.
pub fn read(path: &Path) -> Result<Vec<u8>, ModelError> {
    files::read_at_most(path, MAX_BYTES)
        .map_err(|source| ModelError::Read { path: path.to_owned(), source })?
        .ok_or_else(|| ModelError::TooLarge.in_file(path))
}

/// Writes a model file atomically.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), ModelError> {
    files::write_atomically(path, bytes).map_err(|source| ModelError::Write { path: path.to_owned(), source })
}

fn unwrap(bytes: &[u8]) -> Result<(&str, &[u8]), ModelError> {
    if bytes.len() > MAX_BYTES {
        return Err(ModelError::TooLarge);
    }
    if !bytes.starts_with(MAGIC.as_bytes()) {
        return Err(ModelError::NotAModel);
    }
    let bad_header = || ModelError::Malformed("its first line is truncated or damaged".to_owned());
    let end = bytes.iter().take(MAX_HEADER_BYTES).position(|&byte| byte == b'\n').ok_or_else(bad_header)?;
    let words: Vec<&str> = str::from_utf8(&bytes[..end]).map_err(|_| bad_header())?.split(' ').collect();
    let version = words.get(1).and_then(|word| word.parse().ok()).ok_or_else(bad_header)?;
    if version != VERSION {
        return Err(ModelError::Version(version));
    }
    let [MAGIC, _, kind, length, sum] = words[..] else { return Err(bad_header()) };
    let expected: usize = length.parse().ok().filter(|_| is_kind(kind)).ok_or_else(bad_header)?;
    let json = &bytes[end + 1..];
    if json.len() < expected {
        return Err(ModelError::Truncated { expected, found: json.len() });
    }
    if json.len() > expected || sum != checksum(kind, json) {
        return Err(ModelError::Checksum);
    }
    Ok((kind, json))
}

fn is_kind(word: &str) -> bool {
    (1..=40).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn checksum(kind: &str, json: &[u8]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(kind.as_bytes());
    hasher.update(json);
    format!("{:08x}", hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_payload_comes_back_under_its_own_kind_only() {
        let bytes = seal("sweep", &(0.1 + 0.2, "text")).unwrap();
        assert_eq!(kind_of(&bytes).unwrap(), "sweep");
        assert_eq!(open::<(f64, String)>("sweep", &bytes).unwrap(), (0.1 + 0.2, "text".to_owned()));
        assert!(matches!(open::<(f64, String)>("other", &bytes), Err(ModelError::Kind { .. })));
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let bytes = seal("sweep", &[1, 2, 3]).unwrap();
        for at in 0..bytes.len() {
            assert!(kind_of(&bytes[..at]).is_err());
            for bit in 0..8 {
                let mut damaged = bytes.clone();
                damaged[at] ^= 1 << bit;
                assert!(kind_of(&damaged).is_err(), "byte {at}, bit {bit}");
            }
        }
    }
}
