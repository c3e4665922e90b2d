//! A binary tree of thresholds, with a class or a number in each leaf.

use serde::{Deserialize, Serialize};

use crate::error::{Checked, ensure};

pub(crate) const MAX_DEPTH: usize = 32;
pub(crate) const MAX_LEAVES: usize = 1 << 16;

/// Stored as `[feature, threshold, left]`, or as the leaf's bare value, to keep forests small.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Node<L> {
    Leaf(L),
    /// Feature, threshold, and the child for values up to the threshold. The other child follows it.
    Split(usize, f64, usize),
}

/// The root comes first, and children come after their parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree<L>(pub Vec<Node<L>>);

impl<L: Copy> Tree<L> {
    pub fn leaf(&self, row: &[f64]) -> L {
        let mut at = 0;
        loop {
            match self.0[at] {
                Node::Leaf(value) => return value,
                Node::Split(feature, threshold, left) => at = left + usize::from(row[feature] > threshold),
            }
        }
    }

    /// Turns a leaf into a split with two new leaves, and gives the position of the left one.
    pub fn split(&mut self, at: usize, feature: usize, threshold: f64, leaves: [L; 2]) -> usize {
        let left = self.0.len();
        self.0[at] = Node::Split(feature, threshold, left);
        self.0.extend(leaves.map(Node::Leaf));
        left
    }

    pub fn check(&self, width: usize) -> Checked {
        ensure((1..2 * MAX_LEAVES).contains(&self.0.len()), "a tree is empty or too large")?;
        let mut depths = vec![None; self.0.len()];
        depths[0] = Some(0);
        for (at, node) in self.0.iter().enumerate() {
            let depth = depths[at].ok_or("a tree has a node without a parent")?;
            if let Node::Split(feature, _, left) = *node {
                ensure(feature < width, "a tree tests an unknown feature")?;
                ensure(
                    at < left && left < self.0.len() - 1,
                    "a tree has a branch that leads back or nowhere",
                )?;
                ensure(depths[left..=left + 1] == [None, None], "a tree has a node with two parents")?;
                ensure(depth < MAX_DEPTH, "a tree is too deep")?;
                depths[left..=left + 1].fill(Some(depth + 1));
            }
        }
        Ok(())
    }
}

impl Tree<usize> {
    pub fn check_classes(&self, width: usize, classes: usize) -> Checked {
        let unknown = self.0.iter().any(|node| matches!(*node, Node::Leaf(class) if class >= classes));
        ensure(!unknown, "a tree gives an unknown class")?;
        self.check(width)
    }
}

/// A threshold that `low` is under or at, and `high` is over.
pub(crate) fn between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    if middle < high { middle } else { low }
}

/// The first class with the greatest count.
pub(crate) fn majority(counts: &[usize]) -> usize {
    (1..counts.len()).fold(0, |best, class| if counts[class] > counts[best] { class } else { best })
}
