//! Signatures in minisign's format, and the keys that a node trusts.

mod keys;
mod trust;

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use minisign::SignatureBox;
use serde::Serialize;

pub use self::keys::{PublicKey, SecretKey, generate_keys};
pub use self::trust::{TRUSTED_KEYS_DIR, TRUSTED_KEYS_VARIABLE, Trust};
use crate::{ModelError, envelope, files};

/// Keys and signatures are a few lines; minisign allows a comment of 8 KiB.
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SignatureError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is not a minisign {what}", path.display())]
    Malformed { path: PathBuf, what: &'static str },
    #[error("{}: {cause}", path.display())]
    Key { path: PathBuf, cause: String },
    #[error("{} is not signed: there is no {}; `trimtab model sign` makes one", model.display(), signature_path(model).display())]
    Unsigned { model: PathBuf },
    #[error("{} is signed by key {key}, which is not in {}", model.display(), trusted.display())]
    Untrusted { model: PathBuf, key: String, trusted: PathBuf },
    #[error("{} does not match its signature: one of them was altered after signing", model.display())]
    Altered { model: PathBuf },
    #[error("{TRUSTED_KEYS_VARIABLE} names {}, which holds no *.pub file", .0.display())]
    NoKeys(PathBuf),
    #[error("anyone may write to {}, so the trusted keys prove nothing; run `chmod o-w` on it", .0.display())]
    Writable(PathBuf),
    #[error("the trusted keys have no *.pub file, but there is {}; rename it to end in .pub, or remove it", .0.display())]
    Misnamed(PathBuf),
}

/// What a good signature says.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verified {
    /// The key's id, as minisign prints it.
    pub key_id: String,
    pub trusted_comment: String,
}

/// Where a model's signature lies: `MODEL.minisig`.
pub fn signature_path(model: &Path) -> PathBuf {
    model.with_added_extension("minisig")
}

/// Checks a model's signature against one public key file.
pub fn verify(model: &Path, key: &Path) -> Result<Verified, SignatureError> {
    let keys = [PublicKey::read(key)?];
    verify_bytes(model, &envelope::read(model)?, &keys, key)
}

/// Checks that one of `keys`, which came from `origin`, signed these bytes.
fn verify_bytes(
    model: &Path,
    bytes: &[u8],
    keys: &[PublicKey],
    origin: &Path,
) -> Result<Verified, SignatureError> {
    let signature = read_signature(model)?;
    let key_id = key_id(signature.keynum());
    let mut candidates = keys.iter().filter(|key| key.id() == key_id).peekable();
    if candidates.peek().is_none() {
        return Err(SignatureError::Untrusted {
            model: model.to_owned(),
            key: key_id,
            trusted: origin.to_owned(),
        });
    }
    // Like the minisign program, this accepts signatures of the file itself as well as of its hash.
    let (quiet, copy_to_stdout, allow_legacy) = (true, false, true);
    if !candidates.any(|key| {
        minisign::verify(&key.0, &signature, Cursor::new(bytes), quiet, copy_to_stdout, allow_legacy).is_ok()
    }) {
        return Err(SignatureError::Altered { model: model.to_owned() });
    }
    Ok(Verified { key_id, trusted_comment: signature.trusted_comment().unwrap_or_default() })
}

fn read_signature(model: &Path) -> Result<SignatureBox, SignatureError> {
    let path = signature_path(model);
    if matches!(path.try_exists(), Ok(false)) {
        return Err(SignatureError::Unsigned { model: model.to_owned() });
    }
    let text = read_text(&path, "signature")?;
    // The library takes the length of the comment's signature on trust: 64 bytes, in Base64.
    let whole =
        text.lines().nth(3).map(str::trim).is_some_and(|line| line.len() == 88 && line.ends_with("=="));
    SignatureBox::from_string(&text)
        .ok()
        .filter(|_| whole)
        .ok_or(SignatureError::Malformed { path, what: "signature" })
}

fn read_text(path: &Path, what: &'static str) -> Result<String, SignatureError> {
    let bytes = files::read_at_most(path, MAX_TEXT_BYTES).map_err(failed_to("read", path))?;
    let bytes = bytes.ok_or_else(|| SignatureError::Malformed { path: path.to_owned(), what })?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned())
}

fn failed_to(action: &'static str, path: &Path) -> impl Fn(io::Error) -> SignatureError {
    move |source| SignatureError::Io { action, path: path.to_owned(), source }
}

fn key_id(little_endian: &[u8]) -> String {
    format!("{:016X}", little_endian.iter().rfold(0u64, |id, &byte| id << 8 | u64::from(byte)))
}
