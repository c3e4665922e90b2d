//! Keeps a fault that comes a million times from printing a million warnings.

use crate::Builder;

const MAX_OF_A_KIND: u64 = 3;

/// Warnings by kind. A kind is named by what its summary calls them, such as "lines out of order".
#[derive(Default)]
pub(crate) struct Warnings {
    shown: Vec<String>,
    counts: Vec<(&'static str, u64)>,
}

impl Warnings {
    pub fn add(&mut self, kind: &'static str, message: impl FnOnce() -> String) {
        let at = self.counts.iter().position(|&(known, _)| known == kind).unwrap_or_else(|| {
            self.counts.push((kind, 0));
            self.counts.len() - 1
        });
        self.counts[at].1 += 1;
        if self.counts[at].1 <= MAX_OF_A_KIND {
            self.shown.push(message());
        }
    }

    pub fn hand_to(self, builder: &mut Builder) {
        self.shown.into_iter().for_each(|warning| builder.warn(warning));
        for (kind, count) in self.counts.into_iter().filter(|&(_, count)| count > MAX_OF_A_KIND) {
            builder.warn(format!("there are {count} {kind} in all"));
        }
    }
}

/// Text from an input as part of a message: short, and with no control characters for a terminal to obey.
pub(crate) fn quoted(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(60)];
    format!("{kept:?}{}", if kept.len() < text.len() { "..." } else { "" })
}
