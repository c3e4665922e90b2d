//! Which models may steer this node.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{PublicKey, SignatureError, Verified, failed_to, verify_bytes};
use crate::envelope;

pub const TRUSTED_KEYS_DIR: &str = "/etc/trimtab/trusted-keys";
pub const TRUSTED_KEYS_VARIABLE: &str = "TRIMTAB_TRUSTED_KEYS";

const WRITABLE_BY_ALL: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// Folders of keys. A model must satisfy each of them, so that one more can only tighten the rule.
#[derive(Debug)]
pub struct Trust(Vec<(PathBuf, Vec<PublicKey>)>);

impl Trust {
    pub fn configured() -> Result<Self, SignatureError> {
        let extra = std::env::var_os(TRUSTED_KEYS_VARIABLE).filter(|value| !value.is_empty());
        Trust::from_folders(Path::new(TRUSTED_KEYS_DIR), extra.as_deref().map(Path::new))
    }

    /// A folder or key that cannot be read is an error, never a reason to trust everything.
    fn from_folders(administrators: &Path, extra: Option<&Path>) -> Result<Self, SignatureError> {
        let mut folders = vec![(administrators.to_owned(), keys_in(administrators)?)];
        // Whoever can rename a folder above it can turn the rule off.
        let real = administrators.canonicalize();
        for above in real.iter().flat_map(|real| real.ancestors().chain(administrators.ancestors())) {
            if above
                .metadata()
                .is_ok_and(|found| found.mode() & (WRITABLE_BY_ALL | STICKY) == WRITABLE_BY_ALL)
            {
                return Err(SignatureError::Writable(above.to_owned()));
            }
        }
        folders.retain(|(_, keys)| !keys.is_empty());
        if let Some(folder) = extra {
            let keys = Some(keys_in(folder)?).filter(|keys| !keys.is_empty());
            folders.push((folder.to_owned(), keys.ok_or_else(|| SignatureError::NoKeys(folder.to_owned()))?));
        }
        Ok(Trust(folders))
    }

    /// Whether any keys are configured.
    pub fn requires_signatures(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether a model with a good signature by this key, or with none, would be loaded.
    pub fn accepts(&self, key_id: Option<&str>) -> bool {
        self.key_ids().all(|(_, ids)| ids.iter().any(|id| Some(id.as_str()) == key_id))
    }

    /// Each folder that has keys, with their ids.
    pub fn key_ids(&self) -> impl Iterator<Item = (&Path, Vec<String>)> {
        self.0.iter().map(|(folder, keys)| (folder.as_path(), keys.iter().map(PublicKey::id).collect()))
    }

    /// The model's bytes, and its signature if one is required. The file is read once, so these are the bytes
    /// that were verified.
    pub fn load(&self, model: &Path) -> Result<(Vec<u8>, Option<Verified>), SignatureError> {
        let bytes = envelope::read(model)?;
        let mut verified = None;
        for (folder, keys) in &self.0 {
            verified = Some(verify_bytes(model, &bytes, keys, folder)?);
        }
        Ok((bytes, verified))
    }
}

fn keys_in(folder: &Path) -> Result<Vec<PublicKey>, SignatureError> {
    let entries = match std::fs::read_dir(folder) {
        // A link to nowhere is a mount that is missing, not a node without keys.
        Err(error) if error.kind() == ErrorKind::NotFound && !folder.ancestors().any(is_dangling) => {
            return Ok(Vec::new());
        }
        entries => entries.map_err(failed_to("read the trusted keys in", folder))?,
    };
    refuse_writable(folder)?;
    let (mut keys, mut stray) = (Vec::new(), None);
    for entry in entries {
        let entry = entry.map_err(failed_to("read the trusted keys in", folder))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        if name.ends_with(".pub") {
            refuse_writable(&path)?;
            keys.push(PublicKey::read(&path)?);
        } else if !(name.starts_with('.') || name.starts_with("readme")) || PublicKey::read(&path).is_ok() {
            stray = Some(path);
        }
    }
    // Its owner believes that signatures are required.
    stray.filter(|_| keys.is_empty()).map_or(Ok(keys), |path| Err(SignatureError::Misnamed(path)))
}

fn refuse_writable(path: &Path) -> Result<(), SignatureError> {
    match path.metadata().map_err(failed_to("read", path))?.mode() & WRITABLE_BY_ALL {
        0 => Ok(()),
        _ => Err(SignatureError::Writable(path.to_owned())),
    }
}

fn is_dangling(path: &Path) -> bool {
    path.is_symlink() && !path.exists()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::super::{SecretKey, generate_keys, signature_path};
    use super::*;
    use crate::samples::blobs;
    use crate::{Model, Recipe};

    /// A model, and the folders `admin` and `user` with a key each.
    struct Node(tempfile::TempDir);

    impl Node {
        fn new() -> Self {
            let node = Node(tempfile::tempdir().unwrap());
            Model::fit(&blobs(20, 2, 2, 1), &Recipe::threshold("f0"))
                .unwrap()
                .save(node.path("model"))
                .unwrap();
            for owner in ["admin", "user"] {
                fs::create_dir(node.path(owner)).unwrap();
                generate_keys(&node.path(owner).join("k.pub"), &node.path(owner).join("k.key"), None)
                    .unwrap();
            }
            node
        }

        fn path(&self, name: &str) -> PathBuf {
            self.0.path().join(name)
        }

        fn sign(&self, owner: &str) {
            let key = SecretKey::read(&self.path(owner).join("k.key"), &|| unreachable!()).unwrap();
            key.sign(&self.path("model")).unwrap();
        }

        fn load(&self, admin: &str, extra: Option<&str>) -> Result<Vec<u8>, SignatureError> {
            let trust = Trust::from_folders(&self.path(admin), extra.map(|name| self.path(name)).as_deref())?;
            trust.load(&self.path("model")).map(|(bytes, _)| bytes)
        }
    }

    #[test]
    fn the_variable_can_only_add_a_requirement() {
        let node = Node::new();
        assert!(node.load("absent", None).is_ok());
        assert!(matches!(node.load("admin", None), Err(SignatureError::Unsigned { .. })));
        node.sign("user");
        assert!(node.load("absent", Some("user")).is_ok());
        assert!(matches!(node.load("admin", Some("user")), Err(SignatureError::Untrusted { .. })));
        node.sign("admin");
        assert_eq!(node.load("admin", None).unwrap(), fs::read(node.path("model")).unwrap());
        assert!(matches!(node.load("admin", Some("user")), Err(SignatureError::Untrusted { .. })));
        fs::copy(node.path("admin/k.pub"), node.path("user/admin.pub")).unwrap();
        assert!(node.load("admin", Some("user")).is_ok());
    }

    #[test]
    fn broken_configuration_refuses_every_model() {
        let node = Node::new();
        node.sign("admin");
        assert!(matches!(node.load("admin", Some("misspelt")), Err(SignatureError::NoKeys(_))));
        std::os::unix::fs::symlink("unmounted", node.path("link")).unwrap();
        assert!(matches!(node.load("link", None), Err(SignatureError::Io { .. })));
        fs::write(node.path("admin/k.pub"), "cut short").unwrap();
        assert!(matches!(node.load("admin", None), Err(SignatureError::Malformed { .. })));
    }

    #[test]
    fn keys_that_anyone_could_change_refuse_every_model() {
        let node = Node::new();
        node.sign("admin");
        for name in ["admin/k.pub", "admin", ""] {
            let (path, before) = (node.path(name), fs::metadata(node.path(name)).unwrap().permissions());
            fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
            assert!(matches!(node.load("admin", None), Err(SignatureError::Writable(_))), "{name}");
            fs::set_permissions(&path, before).unwrap();
            assert!(node.load("admin", None).is_ok());
        }
    }

    #[test]
    fn a_misnamed_key_never_turns_the_rule_off() {
        let node = Node::new();
        fs::create_dir(node.path("site")).unwrap();
        fs::write(node.path("site/README"), "Keys go here.").unwrap();
        assert!(node.load("site", None).is_ok());
        for name in ["site/key", "site/k.pub.txt", "site/.key"] {
            fs::copy(node.path("admin/k.pub"), node.path(name)).unwrap();
            assert!(matches!(node.load("site", None), Err(SignatureError::Misnamed(_))), "{name}");
            fs::remove_file(node.path(name)).unwrap();
        }
    }

    #[test]
    fn a_signature_that_is_cut_or_edited_is_refused() {
        let node = Node::new();
        node.sign("admin");
        let path = signature_path(&node.path("model"));
        let text = fs::read_to_string(&path).unwrap();
        let cuts = (0..text.trim_end().len()).map(|end| text[..end].to_owned());
        for damaged in cuts.chain([text.replace("timestamp", "timestump")]) {
            fs::write(&path, &damaged).unwrap();
            assert!(node.load("admin", None).is_err(), "{damaged}");
        }
        fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        assert!(node.load("admin", None).is_ok());
    }
}
