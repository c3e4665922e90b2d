//! `trimtab model`: inspect, sign and verify model files.

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use trimtab_learn::signing::{self, SecretKey, TRUSTED_KEYS_DIR, Trust};
use trimtab_learn::{Inspection, envelope, printable};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show a model's size, accuracy and features, and a tree's rules.
    Inspect { model: PathBuf },
    /// Make a pair of minisign keys: NAME.pub and NAME.key.
    Keygen {
        #[arg(default_value = "trimtab")]
        name: PathBuf,
        /// Leave the secret key unencrypted.
        #[arg(long)]
        no_password: bool,
    },
    /// Write MODEL.minisig.
    Sign {
        model: PathBuf,
        /// The secret key. Its password is read from the terminal, or else from standard input.
        #[arg(long, value_name = "FILE.key")]
        key: PathBuf,
    },
    /// Check a model against MODEL.minisig.
    Verify {
        model: PathBuf,
        /// The public key. By default, the keys that this node trusts.
        #[arg(long, value_name = "FILE.pub")]
        key: Option<PathBuf>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Generated { key_id: String, public_key: PathBuf, secret_key: PathBuf },
    Signed { key_id: String, signature: PathBuf },
    Verified(signing::Verified),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Generated { key_id, public_key, secret_key } => write!(
                f,
                "Made key {key_id}. Keep {} secret.\nTo let only its models steer a node, copy {} into {TRUSTED_KEYS_DIR}.",
                secret_key.display(),
                public_key.display()
            ),
            Outcome::Signed { key_id, signature } => {
                write!(f, "Wrote {} with key {key_id}.", signature.display())
            }
            Outcome::Verified(found) => {
                write!(
                    f,
                    "Good signature by key {}.\nTrusted comment: {}",
                    found.key_id,
                    printable(&found.trusted_comment)
                )
            }
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let outcome = match &args.action {
        Action::Inspect { model } => {
            let inspection = Inspection::of(&envelope::read(model)?).map_err(|error| error.in_file(model))?;
            return output::result(&inspection, args.json);
        }
        Action::Keygen { name, no_password } => keygen(name, *no_password)?,
        Action::Sign { model, key } => {
            let key = SecretKey::read(key, &|| password("Password: "))?;
            Outcome::Signed { signature: key.sign(model)?, key_id: key.id() }
        }
        Action::Verify { model, key: Some(key) } => Outcome::Verified(signing::verify(model, key)?),
        Action::Verify { model, key: None } => {
            let (_, verified) = Trust::configured()?.load(model)?;
            let advice = || format!("there are no keys in {TRUSTED_KEYS_DIR}; name one with --key FILE.pub");
            Outcome::Verified(verified.with_context(advice)?)
        }
    };
    output::result(&outcome, args.json)
}

fn keygen(name: &Path, no_password: bool) -> Result<Outcome> {
    let (public_key, secret_key) = (name.with_added_extension("pub"), name.with_added_extension("key"));
    for path in [&public_key, &secret_key] {
        ensure!(!path.exists(), "{} exists, and a key is never replaced", path.display());
    }
    let password = if no_password { None } else { Some(new_password()?) };
    let key_id = signing::generate_keys(&public_key, &secret_key, password)?.id();
    Ok(Outcome::Generated { key_id, public_key, secret_key })
}

fn new_password() -> Result<String> {
    let first = password("Password for the secret key: ")?;
    ensure!(!first.is_empty(), "the password is empty; give one, or use --no-password");
    ensure!(!io::stdin().is_terminal() || password("Once more: ")? == first, "the passwords differ");
    Ok(first)
}

fn password(prompt: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(prompt);
    }
    io::stdin().lines().next().unwrap_or_else(|| Ok(String::new()))
}
