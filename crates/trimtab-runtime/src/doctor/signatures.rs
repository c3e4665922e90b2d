//! Which models may steer this node.

use std::fmt;

use serde::Serialize;
use trimtab_learn::printable;
use trimtab_learn::signing::{TRUSTED_KEYS_DIR, Trust};

use crate::Error;

#[derive(Debug, Serialize)]
pub struct SignatureDiagnosis {
    pub required: bool,
    /// The ids of the keys whose models are loaded.
    pub keys: Vec<String>,
    /// Why every model file is refused.
    pub problem: Option<String>,
}

pub fn signatures() -> SignatureDiagnosis {
    match Trust::configured() {
        Ok(trust) => {
            let all = trust.key_ids().take(1).flat_map(|(_, ids)| ids);
            let mut keys: Vec<String> = all.filter(|id| trust.accepts(Some(id))).collect();
            keys.sort();
            let required = trust.requires_signatures();
            let problem = (required && keys.is_empty()).then(|| "no key is in both folders of keys".into());
            SignatureDiagnosis { required, keys, problem }
        }
        Err(cause) => {
            let problem = Some(Error::with_causes(cause).to_string());
            SignatureDiagnosis { required: true, keys: Vec::new(), problem }
        }
    }
}

impl fmt::Display for SignatureDiagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.problem, self.required) {
            (Some(problem), _) => {
                writeln!(out, "Model files: all are refused\n  limit: {}", printable(problem))
            }
            (None, true) => writeln!(out, "Model files: only those signed by {}", self.keys.join(" or ")),
            (None, false) => {
                writeln!(
                    out,
                    "Model files: any is used; a key in {TRUSTED_KEYS_DIR} would require signatures"
                )
            }
        }
    }
}
