//! Who vouches for a model.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use trimtab_learn::signing::Trust;

use crate::plan::Plan;
use crate::{Error, Result, stall};

/// It is stored in the memory of jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// No signature was checked.
    #[default]
    Unchecked,
    BuiltIn,
    /// Signed by the trusted key with this id.
    Key(String),
    /// Signed by a trusted key whose id was not kept.
    Verified,
}

impl Origin {
    /// Whether such a model may steer this node, whose keys may have changed since.
    pub(crate) fn is_trusted_now(&self) -> bool {
        let key = match self {
            Origin::BuiltIn => return true,
            Origin::Key(id) => Some(id.as_str()),
            Origin::Unchecked | Origin::Verified => None,
        };
        Trust::configured().is_ok_and(|trust| trust.accepts(key))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Unchecked => {
                out.write_str("used with no check of a signature, as this node has no trusted key")
            }
            Origin::BuiltIn => out.write_str("built in"),
            Origin::Key(id) => write!(out, "signed by the trusted key {id}"),
            Origin::Verified => out.write_str("signed by a trusted key"),
        }
    }
}

/// Reads a model and its signature with the user's rights. Once there are keys, one of them must have signed it.
pub(crate) fn read_model(plan: &Plan, path: &Path) -> Result<(String, Origin)> {
    let read = || {
        let trust = Trust::configured().map_err(Error::with_causes)?;
        let (bytes, verified) = plan.as_user(|| trust.load(path).map_err(Error::with_causes))?;
        // An intact model is text, which passes between processes quickly.
        trimtab_learn::envelope::kind_of(&bytes).map_err(|cause| Error::with_causes(cause.in_file(path)))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::Refused(format!("{} is not text", path.display())))?;
        Ok((text, verified.map_or(Origin::Unchecked, |verified| Origin::Key(verified.key_id))))
    };
    // The guard's process has none of the descriptors that such a path names.
    let is_descriptor =
        ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start));
    if is_descriptor { read() } else { stall::guarded(read) }
}
