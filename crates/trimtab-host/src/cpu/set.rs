//! Sets of CPUs, in the kernel's two notations and as affinity masks.

use std::collections::BTreeSet;
use std::fmt;
use std::io;

use serde::{Deserialize, Serialize};

/// The kernel's own limit on `NR_CPUS`.
const MAX_CPUS: u32 = 8192;
const WORD_BITS: u32 = libc::c_ulong::BITS;
type Mask = [libc::c_ulong; (MAX_CPUS / WORD_BITS) as usize];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CpuSet(BTreeSet<u32>);

impl CpuSet {
    /// Reads `0-3,8`, or `0 1 2` as cpufreq writes it.
    pub fn from_list(text: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for part in text.split([',', ' ', '\n']).filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
            if first > last || last >= MAX_CPUS {
                return None;
            }
            cpus.extend(first..=last);
        }
        Some(CpuSet(cpus))
    }

    /// Reads `00000000,00000101`.
    pub fn from_hex(text: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for (base, word) in (0..MAX_CPUS).step_by(32).zip(text.trim().rsplit(',')) {
            let word = u32::from_str_radix(word, 16).ok()?;
            cpus.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| base + bit));
        }
        Some(CpuSet(cpus))
    }

    /// The CPUs on which a thread may run. Thread 0 is the caller.
    pub fn of_thread(tid: u32) -> io::Result<Self> {
        let mut mask: Mask = [0; _];
        // SAFETY: the kernel writes at most the stated size, which is that of `mask`.
        let failed =
            unsafe { libc::sched_getaffinity(tid as i32, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
        if failed != 0 {
            return Err(io::Error::last_os_error());
        }
        let words = (0..).step_by(WORD_BITS as usize).zip(mask).filter(|(_, word)| *word != 0);
        Ok(words
            .flat_map(|(base, word)| {
                (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| base + bit)
            })
            .collect())
    }

    /// Confines a thread to these CPUs. Thread 0 is the caller.
    pub fn confine(&self, tid: u32) -> io::Result<()> {
        let mut mask: Mask = [0; _];
        for cpu in self.iter().filter(|cpu| *cpu < MAX_CPUS) {
            mask[(cpu / WORD_BITS) as usize] |= 1 << (cpu % WORD_BITS);
        }
        // SAFETY: the kernel reads at most the stated size, which is that of `mask`.
        match unsafe { libc::sched_setaffinity(tid as i32, size_of::<Mask>(), mask.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    pub fn covers(&self, other: &CpuSet) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn overlaps(&self, other: &CpuSet) -> bool {
        !self.0.is_disjoint(&other.0)
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        CpuSet(cpus.into_iter().collect())
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<u32> = self.iter().collect();
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

impl From<CpuSet> for String {
    fn from(set: CpuSet) -> String {
        set.to_string()
    }
}

impl TryFrom<String> for CpuSet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        CpuSet::from_list(&text).ok_or_else(|| format!("{text:?} is not a list of CPUs"))
    }
}

#[cfg(test)]
mod tests {
    use super::CpuSet;

    #[test]
    fn both_notations_are_read() {
        assert_eq!(CpuSet::from_list("8,0-2,3 10\n").unwrap().to_string(), "0-3,8,10");
        assert_eq!(CpuSet::from_hex("00000001,00000103\n").unwrap().to_string(), "0-1,8,32");
        for bad in ["3-1", "a", "0-4000000000", "-1"] {
            assert_eq!(CpuSet::from_list(bad), None, "{bad}");
        }
    }
}
