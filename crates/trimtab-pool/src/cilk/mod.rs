//! Tasks.
pub(crate) struct FrameCache;
impl FrameCache {
    pub(crate) fn open() -> Self {
        Self
    }
}
