//! Keeps the lines that name a container before it is created, as in files that were joined rank by rank.

use std::collections::VecDeque;

use foldhash::HashMap;

/// A line's number and its text.
type Kept = (u64, Box<str>);

#[derive(Default)]
pub(super) struct Early {
    by_container: HashMap<Box<str>, Vec<Kept>>,
    /// The lines whose container now exists.
    pub ready: VecDeque<Kept>,
}

impl Early {
    pub fn keep(&mut self, container: &str, line: u64, text: &str) {
        self.by_container.entry(container.into()).or_default().push((line, text.into()));
    }

    /// Makes ready the lines that wait for a container, by its alias or by its name.
    pub fn release(&mut self, keys: [&str; 2]) {
        let mut lines: Vec<Kept> =
            keys.iter().filter_map(|&key| self.by_container.remove(key)).flatten().collect();
        lines.sort_by_key(|&(line, _)| line);
        self.ready.extend(lines);
    }

    /// The lines whose container never came, each with that container, in the order of the file.
    pub fn left(&self) -> Vec<(u64, &str)> {
        let mut left = Vec::new();
        for (container, lines) in &self.by_container {
            left.extend(lines.iter().map(|&(line, _)| (line, &**container)));
        }
        left.sort_unstable();
        left
    }
}
