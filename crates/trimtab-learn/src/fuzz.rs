//! Seeded damage to stored models. `TRIMTAB_FUZZ_ROUNDS` makes the run longer.
//!
//! The checksum stops damaged bytes at the door, so the payload is changed and then sealed again.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::samples::blobs;
use crate::{Algorithm, Description, Model, Recipe, envelope};

/// Keeps the first few items of the lists that may have any length, so that parsing stays quick.
fn shorten(value: &mut Value, path: &str) {
    if let Some(Value::Array(items)) = value.pointer_mut(path) {
        items.truncate(3);
    }
}

fn mutate(value: &mut Value, rng: &mut Rng) {
    let deeper = rng.u8(..12) > 0;
    match value {
        Value::Object(fields) if deeper && !fields.is_empty() => {
            let pick = rng.usize(..fields.len());
            mutate(fields.values_mut().nth(pick).unwrap(), rng);
        }
        Value::Array(items) if !items.is_empty() => {
            let (pick, other) = (rng.usize(..items.len()), rng.usize(..items.len()));
            match rng.u8(..16) {
                0 => items.truncate(pick),
                1 => items.push(items[pick].clone()),
                2 => items.swap(pick, other),
                3 => drop(items.remove(pick)),
                _ => mutate(&mut items[pick], rng),
            }
        }
        _ => {
            let small = rng.u8(..8);
            let odd = [
                json!(u64::MAX),
                json!(u64::MAX - 1),
                json!(-1),
                json!(f64::MAX),
                json!(f64::MIN),
                json!(5e-324),
            ];
            let shapes =
                [json!(null), json!([]), json!([0, 0.5, small]), json!("mlp"), json!("relu"), json!({})];
            *value = match rng.u8(..4) {
                0 => odd[rng.usize(..odd.len())].clone(),
                1 => shapes[rng.usize(..shapes.len())].clone(),
                _ => json!(small),
            };
        }
    }
}

#[test]
fn a_damaged_model_is_refused_or_safe_to_use() {
    let rounds = std::env::var("TRIMTAB_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let (data, mut rng) = (blobs(15, 4, 3, 1), Rng::with_seed(1));
    let rows = [&data.rows[0][..], &data.rows[1], &[], &[f64::NAN, f64::INFINITY, f64::MIN, 0.0, 1.0]];
    let (mut accepted, mut refused) = (0, 0);
    let plain = [Algorithm::DecisionTree, Algorithm::Mlp].map(Recipe::new);
    let reduced =
        Algorithm::ALL.iter().map(|&name| Recipe { select: Some(3), pca: Some(2), ..Recipe::new(name) });
    for recipe in reduced.chain(plain) {
        let mut original = serde_json::to_value(Model::train(&data, &recipe).unwrap()).unwrap();
        for path in ["forest", "boosted/0", "boosted/1", "boosted/2"] {
            shorten(&mut original, &format!("/classifier/{path}"));
        }
        for _ in 0..rounds {
            let mut payload = original.clone();
            for _ in 0..rng.usize(1..=2) {
                let part = rng.bool() && payload.get("classifier").is_some();
                mutate(if part { &mut payload["classifier"] } else { &mut payload }, &mut rng);
            }
            let Ok(model) = Model::from_bytes(&envelope::seal(Model::KIND, &payload).unwrap()) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            assert!(rows.iter().all(|row| model.predict(row) < model.classes().len()), "{payload}");
            assert!(Description::of(&model).to_string().contains(model.algorithm().name()));
            if let Ok(fixed) = crate::fixed::FixedModel::quantise(&model) {
                assert!(
                    rows.iter().all(|row| fixed.predict(&fixed.encode(row)) < model.classes().len()),
                    "{payload}"
                );
            }
        }
    }
    assert!(accepted > rounds && refused > rounds, "{accepted} accepted, {refused} refused");
}
