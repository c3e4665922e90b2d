use super::*;
use crate::classifiers::Classifier;
use crate::classifiers::network::Descent;
use crate::samples::blobs;
use crate::{Algorithm, Model, Recipe, Scaler};

/// Overlapping classes, with features both too large and too small for plain Q16.16.
fn awkward(rows: usize, seed: u64) -> Dataset {
    let mut data = blobs(rows, 16, 8, seed);
    for row in &mut data.rows {
        (row[0], row[1], row[2]) = (row[0] * 1e9, row[1] * 1e-7, row[2] + 4.0 * row[15].sqrt());
    }
    data
}

#[test]
fn fixed_point_gives_the_class_of_floating_point_and_converts_back() {
    let (data, unseen) = (awkward(400, 1), awkward(2000, 2));
    let (tree, mlp) = (Recipe::new(Algorithm::DecisionTree), Recipe::new(Algorithm::Mlp));
    let selected = Recipe { select: Some(6), ..tree.clone() };
    let projected = Recipe { select: Some(12), pca: Some(6), ..mlp.clone() };
    for recipe in [tree, selected, mlp, projected, Recipe::threshold("f3")] {
        let model = Model::fit(&data, &recipe).unwrap();
        assert!(agreement(&model, &unseen.rows).unwrap() >= 0.995, "{recipe:?}");
        let fixed = FixedModel::from_words(FixedModel::quantise(&model).unwrap().words()).unwrap();
        let back = fixed.to_model(&data.features, &data.classes).unwrap();
        let back = Model::from_bytes(&back.to_bytes().unwrap()).unwrap();
        let differing =
            unseen.rows.iter().filter(|row| back.predict(row) != fixed.predict(&fixed.encode(row)));
        assert!(differing.count() <= 2 && fixed.used_bytes() <= 4096, "{recipe:?}");
    }
}

#[test]
fn features_that_fit_stay_plain_q16() {
    let fixed = FixedModel::untrained(&Scaler::fit(&[[0.25, 20.0], [0.5, -90.0]]), 2, 1).unwrap();
    assert_eq!(fixed.encode(&[1.5, -1e9])[..2], [ONE + ONE / 2, i32::MIN]);
}

#[test]
fn integer_training_keeps_up_with_floating_point() {
    let (data, unseen) = (awkward(600, 1), awkward(2000, 2));
    let float = Model::fit(&data, &Recipe::new(Algorithm::Mlp)).unwrap().accuracy_on(&unseen);
    let trained =
        |steps| train_in_integers(&data, steps, 1).unwrap().to_model(&data.features, &data.classes).unwrap();
    assert!(trained(0).accuracy_on(&unseen) < 0.4);
    assert!(trained(20_000).accuracy_on(&unseen) >= float - 0.03);
}

#[test]
fn endless_training_on_noisy_labels_stays_stable() {
    let (mut data, unseen) = (blobs(300, 4, 4, 1), blobs(1000, 4, 4, 2));
    data.labels.iter_mut().step_by(7).for_each(|label| *label = (*label + 1) % 4);
    let mut fixed = FixedModel::untrained(&Scaler::fit(&data.rows), 4, 1).unwrap();
    for (row, _) in training_steps(&data, 200_000, 1) {
        fixed.learn(&fixed.encode(&data.rows[row]), data.labels[row], DEFAULT_RATE);
    }
    assert!(fixed.words()[BODY..].iter().all(|weight| weight.unsigned_abs() < 8 << WEIGHT_BITS));
    assert!(fixed.to_model(&data.features, &data.classes).unwrap().accuracy_on(&unseen) > 0.7);
}

#[test]
fn an_integer_step_follows_the_gradient() {
    let data = blobs(30, 4, 3, 1);
    let mut fixed = FixedModel::untrained(&Scaler::fit(&data.rows), 3, 1).unwrap();
    let float = |fixed: &FixedModel| match fixed.to_model(&data.features, &data.classes).unwrap().0.classifier
    {
        Classifier::Network(network) => network,
        _ => unreachable!(),
    };
    let mut descent = Descent::new(float(&fixed), 0.0);
    let row: Vec<f64> = Scaler::fit(&data.rows).means.iter().map(|mean| mean * 1.01).collect();
    let scaled = Scaler::fit(&data.rows).apply(&row);
    let before = descent.network.logits(&scaled);
    // The two clip differently, so only the direction of the move is compared.
    descent.backpropagate(&scaled, 2);
    descent.step(1.0 / 64.0);
    fixed.learn(&fixed.encode(&row), 2, ONE / 64);
    let moves = |after: Vec<f64>| -> Vec<f64> {
        after.iter().zip(&before).map(|(after, before)| after - before).collect()
    };
    let (expected, found) = (moves(descent.network.logits(&scaled)), moves(float(&fixed).logits(&scaled)));
    let dot = crate::matrix::dot;
    assert!(dot(&expected, &found) / (dot(&expected, &expected) * dot(&found, &found)).sqrt() > 0.99);
}

#[test]
fn the_exponential_is_accurate() {
    for x in (0..20 * ONE).step_by(97) {
        let exact = (-f64::from(x) / 65536.0).exp() * 65536.0;
        assert!((f64::from(integer::exp_of_negative(x.into())) - exact).abs() < 16.0, "{x}");
    }
}

/// Tests run with overflow checks, so an overflow is a panic.
#[test]
fn no_words_or_inputs_overflow() {
    let mut rng = Rng::with_seed(1);
    for round in 0..3000 {
        let mut any = || match (round % 5, rng.u8(..6)) {
            (0, _) | (2.., 0) => i32::MAX,
            (1, _) | (2.., 1) => i32::MIN,
            (_, 2) => rng.i32(-2..=2),
            _ => rng.i32(..),
        };
        let (mut words, inputs): (Words, Inputs) =
            (std::array::from_fn(|_| any()), std::array::from_fn(|_| !any()));
        let rate = any();
        words[KIND] = if rng.u8(..4) == 0 { KIND_TREE } else { KIND_NETWORK };
        if rng.bool() {
            words[GAIN_SHIFTS..BODY].fill(0);
            words[CLASSES] = 8;
        }
        let predicted = integer::predict(&words, &inputs);
        assert!(predicted < 8 && integer::learn(&mut words, &inputs, rng.u32(..9), rate) == predicted);
    }
}

#[test]
fn damaged_words_are_refused_or_harmless() {
    let data = blobs(60, 4, 3, 1);
    let good =
        FixedModel::quantise(&Model::fit(&data, &Recipe::new(Algorithm::DecisionTree)).unwrap()).unwrap();
    let mut looping = *good.words();
    looping[BODY + 1] = 0;
    assert_eq!(
        FixedModel::from_words(&looping),
        Err(FixedError::Malformed("a branch leads back or nowhere"))
    );
    for (at, bit) in (0..good.used_bytes() / 4).flat_map(|at| (0..32).map(move |bit| (at, bit))) {
        let mut words = *good.words();
        words[at] ^= 1 << bit;
        if let Ok(fixed) = FixedModel::from_words(&words) {
            assert!(data.rows.iter().all(|row| fixed.predict(&fixed.encode(row)) < words[CLASSES] as usize));
        }
    }
}

#[test]
fn a_model_that_does_not_fit_is_refused_with_the_limit() {
    let refusal = |data: &Dataset, max_leaves| {
        let model = Model::fit(data, &Recipe { max_leaves, ..Recipe::new(Algorithm::DecisionTree) }).unwrap();
        FixedModel::quantise(&model).err().map(|error| error.to_string())
    };
    assert!(refusal(&blobs(20, 17, 2, 1), 9).unwrap().contains("at most 16 features"));
    assert!(refusal(&blobs(20, 4, 9, 1), 9).unwrap().contains("at most 8 classes"));
    let noise = blobs(2000, 2, 8, 1);
    assert!(refusal(&noise, MAX_LEAVES + 1).unwrap().contains("at most 477 leaves"));
    assert_eq!(refusal(&noise, MAX_LEAVES), None);
}
