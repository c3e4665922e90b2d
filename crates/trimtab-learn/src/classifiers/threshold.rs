//! The baseline that any model must beat: one threshold on one feature.

use super::tree::{Node, Tree, between, majority};
use crate::matrix::Samples;

/// The split that gets the most rows right.
pub(super) fn fit(samples: &Samples) -> Tree<usize> {
    let totals = samples.class_counts();
    let mut best = Tree(vec![Node::Leaf(majority(&totals))]);
    let mut most_right = totals[majority(&totals)];
    for feature in 0..samples.width() {
        let mut points: Vec<(f64, usize)> =
            samples.rows.rows().zip(&samples.labels).map(|(row, &label)| (row[feature], label)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut below, mut above) = (vec![0; samples.classes], totals.clone());
        for pair in points.windows(2) {
            let ((value, label), (next, _)) = (pair[0], pair[1]);
            below[label] += 1;
            above[label] -= 1;
            let (low, high) = (majority(&below), majority(&above));
            if value < next && below[low] + above[high] > most_right {
                most_right = below[low] + above[high];
                best = Tree(vec![
                    Node::Split(feature, between(value, next), 1),
                    Node::Leaf(low),
                    Node::Leaf(high),
                ]);
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;

    #[test]
    fn the_threshold_gets_the_most_rows_right() {
        let rows = Matrix { width: 1, values: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0] };
        let tree = fit(&Samples { rows, labels: vec![1, 0, 1, 1, 0, 0, 0], classes: 2 });
        assert_eq!(tree.0, [Node::Split(0, 4.5, 1), Node::Leaf(1), Node::Leaf(0)]);
    }
}
