//! The backend for a prefix in S3, Google Cloud Storage or Azure Blob Storage.
//!
//! A segment is one object. There are no locks or leases: the head moves by conditional put, and a grace period
//! protects readers. `docs/reference/storage.md` says what the service must guarantee.

mod azure;
mod creation;
mod head;
mod prefix;
mod role;
mod segment;
mod service;
mod settings;
#[cfg(test)]
pub(super) mod tests;
mod transport;

use std::{
    collections::BTreeMap,
    env,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use prefix::{Prefix, Shared};
use segment::ObjectWriter;
use service::Service;
use settings::Settings;

use super::{
    Guard, OwnerId, Profile, SegmentId, SegmentWriter, Storage, StoredHead, Swap,
    address::Address,
    fs::{File, FileSystem, OsFs},
};
use crate::{
    error::{Error, ErrorKind, Result, err},
    exec,
};

pub(super) struct Remote {
    shared: Arc<Shared>,
    grace: Duration,
}

pub(super) fn connect(address: &Address, options: &BTreeMap<String, String>) -> Result<Remote> {
    let (bucket, path) = address.rest.split_once('/').unwrap_or((&address.rest, ""));
    let path = Path::parse(path).map_err(|cause| err!(InvalidInput, "{cause}"))?;
    let environment = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let (settings, grace) = Settings::new(&address.scheme, bucket, options, environment)?;
    let label = address.to_string().trim_end_matches('/').into();
    let write_interval = settings.write_interval();
    Ok(Remote::new(Prefix { service: Service::shared(settings), path, label }, grace, write_interval))
}

impl Remote {
    fn new(prefix: Prefix, grace: Duration, write_interval: Duration) -> Self {
        let shared = Shared {
            prefix,
            syncs: Default::default(),
            write_interval,
            next_head_write: Instant::now().into(),
            buffers: Default::default(),
            claim: Default::default(),
        };
        Self { shared: Arc::new(shared), grace }
    }

    fn prefix(&self) -> &Prefix {
        &self.shared.prefix
    }
}

#[async_trait]
impl Storage for Remote {
    fn profile(&self) -> Profile {
        Profile::object_store(self.grace)
    }

    fn describe(&self) -> String {
        self.prefix().label.clone()
    }

    fn describe_segment(&self, segment: SegmentId) -> String {
        self.prefix().describe(segment)
    }

    fn syncs(&self) -> u64 {
        self.shared.syncs.load(Relaxed)
    }

    fn random(&self) -> Result<u64> {
        Ok(super::id::random()?)
    }

    async fn claim(&self, spared: Option<OwnerId>) -> Result<()> {
        self.shared.claim(spared).await
    }

    fn leave_unfinished(&self) {
        self.shared.claim.lock().iter_mut().for_each(|claim| claim.is_left = true);
    }

    async fn create_head(&self, bytes: Bytes) -> Result<StoredHead> {
        self.shared.create_head(bytes).await
    }

    async fn replace_lost_head(&self, bytes: Bytes) -> Result<StoredHead> {
        self.shared.syncs.fetch_add(1, Relaxed);
        let outcome = self.prefix().replace_lost_head(bytes).await;
        self.shared.note_head_write();
        outcome
    }

    async fn destroy(&self, _: Option<Guard>) -> Result<()> {
        self.prefix().destroy().await
    }

    async fn clear_markers(&self) -> Result<()> {
        self.prefix().clear_markers().await
    }

    async fn read_head(&self) -> Result<StoredHead> {
        self.prefix().read_head().await
    }

    async fn try_lock(&self) -> Result<Option<Guard>> {
        let is_due = *self.shared.next_head_write.lock() <= Instant::now();
        Ok(is_due.then(|| Box::new(()) as Guard))
    }

    /// Pausing here, and not before the put, lets an update start from the newest head.
    async fn lock(&self) -> Result<Guard> {
        let due = *self.shared.next_head_write.lock();
        if due > Instant::now() {
            tracing::info!("the service allows one commit a second to {}", self.prefix().label);
            exec::sleep_until(due).await?;
        }
        Ok(Box::new(()))
    }

    async fn swap_head(&self, expected: &StoredHead, bytes: Bytes) -> Result<Swap> {
        self.shared.syncs.fetch_add(1, Relaxed);
        let outcome = self.prefix().swap_head(expected, bytes).await;
        self.shared.note_head_write();
        outcome
    }

    /// An object that can be read is durable.
    async fn sync_head(&self) -> Result<()> {
        Ok(())
    }

    async fn head_damage(&self) -> Result<Option<Error>> {
        self.prefix().head_damage().await
    }

    fn try_read(&self, segment: SegmentId, offset: u64, out: &mut [u8]) -> bool {
        self.shared
            .buffers
            .lock()
            .get(&segment)
            .is_some_and(|buffer| buffer.read_at(out, offset) == out.len())
    }

    async fn read(&self, segment: SegmentId, offset: u64, len: usize) -> Result<Bytes> {
        if let Some(buffer) = self.shared.buffers.lock().get(&segment) {
            let mut out = vec![0; buffer.len().saturating_sub(offset).min(len as u64) as usize];
            buffer.read_at(&mut out, offset);
            return Ok(out.into());
        }
        // Services parse the ends of a range as signed numbers.
        let clamp = |position: u64| position.min(i64::MAX as u64);
        self.prefix().read(segment, clamp(offset)..clamp(offset.saturating_add(len as u64))).await
    }

    async fn create_segment(&self, segment: SegmentId) -> Result<Box<dyn SegmentWriter>> {
        Ok(Box::new(ObjectWriter::new(&self.shared, segment)))
    }

    async fn resume_segment(&self, segment: SegmentId, _: u64) -> Result<Box<dyn SegmentWriter>> {
        Err(err!(Unsupported, "{} is an object, and cannot be appended to", self.describe_segment(segment)))
    }

    async fn list_segments(&self) -> Result<Vec<(SegmentId, u64)>> {
        let objects = self.prefix().list().await?.into_iter();
        Ok(objects.filter_map(|(name, len)| Some((SegmentId::from_name(&name)?, len))).collect())
    }

    async fn has_segment(&self, segment: SegmentId) -> Result<bool> {
        match self.prefix().read(segment, 0..0).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    async fn delete_segments(&self, segments: Vec<SegmentId>) -> Result<()> {
        self.prefix().delete(segments.iter().map(SegmentId::to_string).collect()).await
    }

    fn scratch_file(&self, _: bool) -> Result<Arc<dyn File>> {
        OsFs.open_temporary().map_err(|cause| Error::io("cannot make a temporary file", cause))
    }

    async fn lease(&self, _: Bytes) -> Result<Option<Guard>> {
        Ok(None)
    }

    async fn leases(&self) -> Result<Vec<Bytes>> {
        Ok(Vec::new())
    }
}
