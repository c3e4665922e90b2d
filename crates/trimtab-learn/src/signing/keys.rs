//! Making, reading and signing with minisign keys.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ct_codecs::{Base64, Decoder};
use minisign::{KeyPair, PError};

use super::{SignatureError, failed_to, key_id, read_text, signature_path};
use crate::{Inspection, envelope, files};

#[derive(Clone, Debug)]
pub struct PublicKey(pub(super) minisign::PublicKey);

impl PublicKey {
    /// Reads a key file, or just its line of Base64.
    pub fn read(path: &Path) -> Result<Self, SignatureError> {
        let text = read_text(path, "public key")?;
        let mut lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("untrusted comment:"));
        let key = lines
            .next()
            .filter(|_| lines.next().is_none())
            .and_then(|line| minisign::PublicKey::from_base64(line).ok());
        key.map(PublicKey)
            .ok_or_else(|| SignatureError::Malformed { path: path.to_owned(), what: "public key" })
    }

    pub fn id(&self) -> String {
        key_id(self.0.keynum())
    }
}

pub struct SecretKey {
    path: PathBuf,
    key: minisign::SecretKey,
}

impl SecretKey {
    /// Reads a key file. `password` is asked only if the key has one.
    pub fn read(path: &Path, password: &dyn Fn() -> io::Result<String>) -> Result<Self, SignatureError> {
        let text = read_text(path, "secret key")?;
        // The library's own reader refuses keys from `minisign -G -W`, which carry no checksum.
        let bytes = text.lines().nth(1).and_then(|line| Base64::decode_to_vec(line.trim(), None).ok());
        let key = bytes.and_then(|bytes| minisign::SecretKey::from_bytes(&bytes).ok());
        let mut key =
            key.ok_or_else(|| SignatureError::Malformed { path: path.to_owned(), what: "secret key" })?;
        if key.is_encrypted() {
            let password = password().map_err(failed_to("read the password for", path))?;
            key = minisign::SecretKey::from_box(text.into(), Some(password)).map_err(key_error(path))?;
        }
        Ok(SecretKey { path: path.to_owned(), key })
    }

    pub fn id(&self) -> String {
        key_id(self.key.keynum())
    }

    /// Signs a sound model, and gives the path of the signature.
    pub fn sign(&self, model: &Path) -> Result<PathBuf, SignatureError> {
        let bytes = envelope::read(model)?;
        Inspection::of(&bytes).map_err(|error| error.in_file(model))?;
        // Given the public half, the library checks its own signature, which catches a damaged key.
        let signature = minisign::PublicKey::from_secret_key(&self.key)
            .and_then(|public| {
                minisign::sign(
                    Some(&public),
                    &self.key,
                    &bytes[..],
                    None,
                    Some("signature of a trimtab model"),
                )
            })
            .map_err(key_error(&self.path))?;
        let path = signature_path(model);
        files::write_atomically(&path, &signature.to_bytes()).map_err(failed_to("write", &path))?;
        Ok(path)
    }
}

/// Writes a new pair of keys. It never replaces a file, and leaves both or neither.
pub fn generate_keys(
    public: &Path,
    secret: &Path,
    password: Option<String>,
) -> Result<PublicKey, SignatureError> {
    let pair = match password {
        Some(_) => KeyPair::generate_encrypted_keypair(password),
        None => KeyPair::generate_unencrypted_keypair(),
    };
    let KeyPair { pk, sk } = pair.map_err(key_error(secret))?;
    let public_text = pk.to_box().map_err(key_error(public))?.to_bytes();
    create(secret, 0o600, &sk.to_box(Some("minisign secret key")).map_err(key_error(secret))?.to_bytes())?;
    create(public, 0o644, &public_text).inspect_err(|_| drop(fs::remove_file(secret)))?;
    Ok(PublicKey(pk))
}

fn create(path: &Path, mode: u32, bytes: &[u8]) -> Result<(), SignatureError> {
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)
        .map_err(failed_to("create", path))?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path))).map_err(failed_to("write", path))
}

fn key_error(path: &Path) -> impl Fn(PError) -> SignatureError {
    move |error| SignatureError::Key { path: path.to_owned(), cause: error.to_string() }
}
