//! The one place where training fans out. Loading and predicting never come here.

/// `work(0)` to `work(count - 1)`, in that order.
pub(crate) fn map<T: Send>(count: usize, work: &(dyn Fn(usize) -> T + Sync)) -> Vec<T> {
    (0..count).map(work).collect()
}
