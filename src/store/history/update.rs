//! One attempt to make the next head.
//!
//! The order is what makes a commit survive a crash: append, sync, and only then replace the head.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{
    Content, Head, History, Pins, State, Version, WritersLock, check_unreserved, now, version::CommitRecord,
};
use crate::{
    codec::{Extra, Record},
    error::{Result, ensure},
    storage::OwnerId,
    store::{Editor, Epoch, Staged, Writer, writer::Tail},
};

/// How long a writer that has had a store to itself expects the head to be as it left it.
const QUIET: Duration = Duration::from_secs(2);

/// What a handle carries from one update to the next.
#[derive(Default)]
pub(super) struct Appender {
    /// The segment that small commits share, and the epoch in which it is safe from reclaiming.
    tail: Option<(Tail, Epoch)>,
    /// The newest generation of the head that is known to be durable.
    durable: u64,
    /// When this handle made that head, unless another writer had made the one before.
    alone_at: Option<Instant>,
}

/// The exclusive right, where storage has locks, to make the head that follows [`Self::base`].
pub(crate) struct Update<'a, C: Content> {
    pub history: &'a History<C>,
    pub base: Arc<State<C>>,
    pub writer: Writer,
    pub(super) head: Head,
    pub(super) commit: CommitRecord<C>,
    pub(super) id: u64,
    /// How many versions it makes.
    pub(super) commits: usize,
    is_changed: bool,
    /// Set once a head, or the next update, may use what the writer wrote. Until then a drop deletes it.
    is_offered: bool,
    /// The pins that this update has set, and those that they replace.
    pins: Option<Arc<Pins>>,
    pub(super) pins_before: Option<Arc<Pins>>,
    is_optimistic: bool,
    lock: WritersLock,
}

impl<C: Content> History<C> {
    /// Reads the head, under the writers' lock.
    ///
    /// If it `may_be_optimistic`, it spares the round trip for the head when this handle seems to be the only writer.
    pub(super) async fn start_update(
        &self,
        mut lock: WritersLock,
        may_be_optimistic: bool,
    ) -> Result<Update<'_, C>> {
        let store = &self.store;
        let appender = &mut *lock.appender;
        let alone_at = appender.alone_at.take();
        let is_optimistic = may_be_optimistic
            && store.profile.commits_optimistically
            && alone_at.is_some_and(|at| at.elapsed() < QUIET)
            && self.state().head.generation == appender.durable;
        let base = if is_optimistic { self.state() } else { self.refresh().await? };
        let flags = base.head.writer_flags;
        ensure!(
            flags == 0,
            Unsupported,
            "writing to {} needs newer features (flags {flags:#x})",
            store.describe()
        );
        // Taken, not copied: after an update that fails, nothing is appended to its segment again.
        let tail = appender.tail.take();
        let tail = tail.filter(|&(_, epoch)| epoch == base.head.epoch).map(|(tail, _)| tail);
        let id = store.random()?;
        Ok(Update {
            history: self,
            writer: Writer::new(Arc::clone(store), OwnerId(id), tail),
            head: base.head.clone(),
            commit: base.version.commit.clone(),
            base,
            id,
            commits: 0,
            is_changed: false,
            is_offered: false,
            pins: None,
            pins_before: None,
            is_optimistic,
            lock,
        })
    }
}

impl<C: Content> Update<'_, C> {
    /// Whether the head was not read, so that [`Self::base`] may be out of date. Only publishing can tell.
    pub(super) fn is_optimistic(&self) -> bool {
        self.is_optimistic
    }

    /// Makes `content` the next version.
    pub async fn commit(&mut self, content: C, host_id: Option<Vec<u8>>) -> Result<()> {
        self.head.format = self.head.format.max(content.format_after(&self.commit.content));
        self.commit = CommitRecord {
            number: self.commit.number + 1,
            id: if self.commits == 0 { self.id } else { self.history.store.random()? },
            parent: self.commit.id,
            time: now(),
            host_id,
            content,
            extra: Extra::new(),
        };
        let entry = self.commit.write(&mut self.writer).await?;
        let mut log = Editor::new(self.head.log);
        log.insert(&mut self.writer, entry).await?;
        self.head.commit = entry.pointer;
        self.head.log = log.finish(&mut self.writer).await?;
        self.commits += 1;
        self.is_changed = true;
        Ok(())
    }

    /// The version that its next commit follows, ready to be read.
    pub async fn newest(&mut self) -> Result<Arc<Version<C>>> {
        if self.commits == 0 {
            return Ok(Arc::clone(&self.base.version));
        }
        self.writer.flush().await?;
        let attributes = self.commit.attributes(&self.history.store, Some(&self.base.version)).await?;
        let commit = self.commit.clone();
        Ok(Arc::new(Version { commit, attributes, record: Some(self.head.commit), epoch: self.head.epoch }))
    }

    /// Makes this the first update of another store, which takes the place of the one that is there.
    pub async fn start_over(&mut self, unborn: &Version<C>) -> Result<()> {
        let pins = self.pins().await?;
        check_unreserved(&pins)?;
        let old = self.head.clone();
        // The old segments are this store's to reclaim, and those that are doomed stay so.
        let retired = pins.retired.clone();
        self.head = Head {
            generation: old.generation,
            epoch: old.epoch,
            stored: old.stored,
            recent: old.recent,
            ..Head::new(self.history.store.random_id()?)
        };
        self.commit = unborn.commit.clone();
        self.set_pins(&Pins { retired, ..Pins::default() }).await
    }

    /// The count of reclaiming steps so far.
    pub fn epoch(&self) -> Epoch {
        self.head.epoch
    }

    pub async fn pins(&self) -> Result<Arc<Pins>> {
        match &self.pins {
            Some(pins) => Ok(Arc::clone(pins)),
            None => self.history.pins_of(&self.base).await,
        }
    }

    pub async fn set_pins(&mut self, pins: &Pins) -> Result<()> {
        if self.pins.is_none() {
            self.pins_before = Some(self.pins().await?);
        }
        self.head.pins = None;
        if *pins != Pins::default() {
            self.head.pins = Some(self.writer.append(&pins.to_bytes()).await?);
        }
        self.pins = Some(Arc::new(pins.clone()));
        self.is_changed = true;
        Ok(())
    }

    /// Counts segments that were written ahead of this update towards the store's size on disk.
    pub fn count(&mut self, staged: &Staged) {
        self.head.stored = self.head.stored.saturating_add(staged.bytes.min(1 << 56));
    }

    /// Takes on segments that were written ahead of this update.
    pub async fn adopt(&mut self, staged: &[Staged]) -> Result<()> {
        staged.iter().for_each(|staged| self.count(staged));
        self.secure(staged).await
    }

    /// Makes sure that no reclaiming step has taken segments for garbage, or is about to.
    ///
    /// One may have where there are no leases, or where it ran on a host that could not see them yet.
    pub async fn secure(&mut self, staged: &[Staged]) -> Result<()> {
        let store = &self.history.store;
        let exposed = staged.iter().filter(|staged| staged.epoch != self.head.epoch);
        let segments: Vec<_> = exposed.flat_map(|staged| &staged.segments).copied().collect();
        if segments.is_empty() {
            return Ok(());
        }
        let mut pins = Arc::unwrap_or_clone(self.pins().await?);
        // Left on the list, a segment would get no new grace period when it next falls out of use.
        let mut retired = Vec::new();
        for segment in &segments {
            retired.extend(pins.retired.remove(segment));
        }
        let is_doomed = retired.iter().any(|retirement| retirement.doomed);
        let is_lost = is_doomed || store.find_missing(segments).await?.is_some();
        ensure!(!is_lost, Outdated, "{} was compacted after this write began", store.describe());
        if retired.is_empty() { Ok(()) } else { self.set_pins(&pins).await }
    }

    /// Has the head replaced even if nothing else changes.
    pub(super) fn force(&mut self) {
        self.is_changed = true;
    }

    /// Forgets all that was staged, and deletes the segments that it began.
    pub(super) fn undo(&mut self) {
        let store = &self.history.store;
        let fresh = Writer::new(Arc::clone(store), OwnerId(self.id), None);
        let created = std::mem::replace(&mut self.writer, fresh).created;
        store.delete_unnamed(created);
        self.head = self.base.head.clone();
        self.commit = self.base.version.commit.clone();
        self.pins = None;
        self.commits = 0;
        self.is_changed = false;
    }

    /// Makes the update durable. Returns `None`, having changed nothing, if another writer came first.
    ///
    /// `offer` is called before the first step that could make a head name what was staged.
    #[tracing::instrument(level = "debug", skip_all, fields(version = self.commit.number.0))]
    pub(super) async fn publish(&mut self, offer: impl FnOnce() + Send) -> Result<Option<Arc<State<C>>>> {
        if !self.is_changed {
            return self.confirm_base().await;
        }
        let history = self.history;
        let attributes = self.commit.attributes(&history.store, Some(&self.base.version)).await?;
        // Blocks first: a head that reached the disk before them would point at garbage after a crash.
        let tail = self.writer.sync().await?;
        self.head.stored = self.head.stored.saturating_add(self.writer.appended);
        self.head.succeed(self.id);
        let bytes = Bytes::from(self.head.encode());
        self.is_offered = true;
        offer();
        let stored = match &self.base.stored {
            None if history.lost_head.is_some() => {
                Some(history.store.storage.replace_lost_head(bytes).await?)
            }
            None => Some(history.store.storage.create_head(bytes).await?),
            Some(expected) => self.put_head(expected, bytes).await?,
        };
        if stored.is_none() {
            return Ok(None);
        }
        let is_alone = [0, self.base.head.generation].contains(&self.lock.appender.durable);
        *self.lock.appender = Appender {
            tail: tail.map(|tail| (tail, self.head.epoch)),
            durable: self.head.generation,
            alone_at: is_alone.then(Instant::now),
        };
        if let Some(known) = self.head.pins.zip(self.pins.clone()) {
            *history.pins.lock() = Some(known);
        }
        let version = Version {
            commit: self.commit.clone(),
            attributes,
            record: Some(self.head.commit),
            epoch: self.head.epoch,
        };
        Ok(Some(history.advance(State { stored, head: self.head.clone(), version: Arc::new(version) })))
    }

    /// Ends an update that changes nothing. The caller is about to be told that what it asked for is so, and durably.
    async fn confirm_base(&mut self) -> Result<Option<Arc<State<C>>>> {
        if self.is_optimistic && self.history.refresh().await?.head.generation != self.head.generation {
            return Ok(None);
        }
        if self.lock.appender.durable != self.head.generation {
            self.history.store.storage.sync_head().await?;
            self.lock.appender.durable = self.head.generation;
        }
        self.lock.appender.tail = self.writer.sync().await?.map(|tail| (tail, self.head.epoch));
        self.is_offered = true;
        Ok(Some(Arc::clone(&self.base)))
    }
}

impl<C: Content> Drop for Update<'_, C> {
    /// A disk that this update has filled would otherwise stay full, since reclaiming needs room too.
    fn drop(&mut self) {
        // An unfinished creation cleans up after itself.
        if !self.is_offered && self.base.exists() {
            let segments = std::mem::take(&mut self.writer.created);
            self.history.store.delete_unnamed(segments);
        }
    }
}
