//! The backend for a folder of files, on any [`FileSystem`].
//!
//! This file only moves each call to a thread that may block. `docs/reference/storage.md` describes the files.

mod creation;
mod deletion;
mod folder;
mod head;
mod lease;
mod lock;
mod name;
mod poison;
mod pool;
mod segment;
mod space;

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use async_trait::async_trait;
use bytes::Bytes;
use folder::Folder;
use name::Name;
pub(crate) use pool::{OpenFiles, descriptor_limit};
use segment::FileWriter;

use super::{
    Guard, OwnerId, Profile, SegmentId, SegmentWriter, Storage, StoredHead, Swap,
    fs::{File, FileSystem},
};
use crate::error::{Error, Result};

pub(super) struct Local(Arc<Folder>);

impl Local {
    /// `label` is the folder's name in messages.
    pub(super) fn new(
        fs: Arc<dyn FileSystem>,
        path: PathBuf,
        label: String,
        pool: Arc<OpenFiles>,
        profile: Profile,
    ) -> Self {
        Self(Arc::new(Folder::new(fs, path, label, pool, profile)))
    }
}

#[async_trait]
impl Storage for Local {
    fn profile(&self) -> Profile {
        self.0.profile
    }

    fn describe(&self) -> String {
        self.0.label.clone()
    }

    fn describe_segment(&self, segment: SegmentId) -> String {
        self.0.describe(segment)
    }

    fn syncs(&self) -> u64 {
        self.0.syncs.load(Relaxed)
    }

    fn is_writable(&self) -> bool {
        self.0.ensure_writable().is_ok()
    }

    fn random(&self) -> Result<u64> {
        Ok(self.0.fs.random()?)
    }

    async fn claim(&self, spared: Option<OwnerId>) -> Result<()> {
        self.0.run(move |folder| folder.claim(spared)).await
    }

    fn leave_unfinished(&self) {
        self.0.claim.lock().iter_mut().for_each(|claim| claim.is_left = true);
    }

    async fn create_head(&self, bytes: Bytes) -> Result<StoredHead> {
        self.0.run(|folder| folder.create_head(bytes)).await
    }

    async fn replace_lost_head(&self, bytes: Bytes) -> Result<StoredHead> {
        self.0.run(|folder| folder.replace_lost_head(bytes)).await
    }

    async fn destroy(&self, lock: Option<Guard>) -> Result<()> {
        self.0.run(move |folder| folder.destroy(lock)).await
    }

    async fn read_head(&self) -> Result<StoredHead> {
        self.0.run(|folder| folder.read_head()).await
    }

    async fn try_lock(&self) -> Result<Option<Guard>> {
        self.0.run(Folder::try_lock).await
    }

    async fn lock(&self) -> Result<Guard> {
        match self.try_lock().await? {
            Some(lock) => Ok(lock),
            None => self.0.lock().await,
        }
    }

    async fn swap_head(&self, expected: &StoredHead, bytes: Bytes) -> Result<Swap> {
        let expected = expected.bytes.clone();
        self.0.run(move |folder| folder.swap_head(&expected, bytes)).await
    }

    async fn sync_head(&self) -> Result<()> {
        self.0.run(|folder| folder.sync_head()).await
    }

    async fn head_damage(&self) -> Result<Option<Error>> {
        self.0.run(|folder| folder.head_damage()).await
    }

    fn try_read(&self, segment: SegmentId, offset: u64, buffer: &mut [u8]) -> bool {
        self.0.try_read(segment, offset, buffer)
    }

    fn will_read(&self, segment: SegmentId, offset: u64, len: usize) {
        self.0.will_read(segment, offset, len);
    }

    async fn read(&self, segment: SegmentId, offset: u64, len: usize) -> Result<Bytes> {
        self.0.run(move |folder| folder.read(segment, offset, len)).await
    }

    async fn create_segment(&self, segment: SegmentId) -> Result<Box<dyn SegmentWriter>> {
        self.0.run(move |folder| FileWriter::create(folder, segment)).await
    }

    async fn resume_segment(&self, segment: SegmentId, offset: u64) -> Result<Box<dyn SegmentWriter>> {
        self.0.run(move |folder| FileWriter::resume(folder, segment, offset)).await
    }

    async fn list_segments(&self) -> Result<Vec<(SegmentId, u64)>> {
        self.0.run(|folder| folder.list_segments()).await
    }

    async fn has_segment(&self, segment: SegmentId) -> Result<bool> {
        self.0.run(move |folder| folder.has_segment(segment)).await
    }

    async fn delete_segments(&self, segments: Vec<SegmentId>) -> Result<()> {
        self.0.run(|folder| segments.into_iter().try_for_each(|segment| folder.delete_segment(segment))).await
    }

    async fn free_space(&self) -> Result<Option<u64>> {
        self.0.run(|folder| Ok(folder.fs.free_space(&folder.path))).await
    }

    async fn punch_holes(&self, segment: SegmentId, holes: Vec<Range<u64>>) -> Result<()> {
        self.0.run(move |folder| folder.punch_holes(segment, holes)).await
    }

    async fn keep_reserve(&self, len: u64) -> Result<()> {
        self.0.run(move |folder| folder.keep_reserve(len)).await
    }

    async fn release_reserve(&self) -> Result<bool> {
        self.0.run(|folder| folder.release_reserve()).await
    }

    fn scratch_file(&self, is_beside: bool) -> Result<Arc<dyn File>> {
        let Folder { fs, path, pool, .. } = &*self.0;
        let beside = is_beside.then(|| pool.giving_way(|| fs.open_anonymous(path)).ok()).flatten();
        let file = beside.map_or_else(|| pool.giving_way(|| fs.open_temporary()), Ok);
        file.map_err(|cause| Error::io("cannot make a temporary file", cause))
    }

    fn has_reliable_leases(&self) -> bool {
        !self.0.mount().is_shared
    }

    async fn lease(&self, claim: Bytes) -> Result<Option<Guard>> {
        self.0.run(move |folder| folder.lease(&claim)).await
    }

    async fn leases(&self) -> Result<Vec<Bytes>> {
        self.0.run(|folder| folder.leases()).await
    }
}
