//! Checks a tree against its checksums, and rewrites the pages above whatever it can take from a replica.
//!
//! Pages keep their entries and their heights, so versions go on sharing what they shared, and damage that cannot be repaired
//! stays in its place, where reads still report it.

use std::collections::HashMap;

use futures::future::BoxFuture;

use super::{
    copier::{Base, Copier},
    donors::summary_within,
    offer::Offer,
    output::Output,
    unless_damaged,
};
use crate::{
    error::{ErrorKind, Result},
    exec::{self, Pace},
    store::{
        Content, Cursor, Entry, History, Item, Nested, Pointer, Roots, Store, Tree, VersionNumber, Writer,
        history::{reach::Reach, version::ATTRIBUTES},
        tree::Page,
    },
};

/// Which tree is being repaired.
pub(super) struct Site<'a> {
    pub number: VersionNumber,
    pub member: Option<&'a Nested>,
    pub is_nested: bool,
    /// What was here in the last version that is now wholly sound.
    pub previous: Roots,
}

/// Its pointers are good for one epoch of the store that it repairs.
pub(super) struct Repairer<'a, C: Content> {
    store: &'a Store,
    pub replica: Offer<'a, C>,
    pub copier: Copier<'a>,
    /// For each page and member's record with nothing wrong under it any more, the entry that stands for it.
    sound: HashMap<Pointer, Entry>,
    /// The copy of each damaged block and record of attributes.
    copies: HashMap<Pointer, Pointer>,
    /// How many damaged things have been replaced, and how often one could not be.
    pub repaired: u64,
    pub failures: u64,
    pace: Pace,
}

impl<'a, C: Content> Repairer<'a, C> {
    pub fn new(history: &'a History<C>, replica: Offer<'a, C>) -> Self {
        let store = &*history.store;
        Self {
            store,
            copier: Copier::new(replica.store(), store, Output(Some(history.staging(None)))),
            replica,
            sound: HashMap::new(),
            copies: HashMap::new(),
            repaired: 0,
            failures: 0,
            pace: Pace::default(),
        }
    }

    pub async fn writer(&mut self) -> Result<&mut Writer> {
        self.copier.output.0.as_mut().ok_or_else(exec::abandoned)?.writer().await
    }

    /// The same roots, if nothing under them has been replaced.
    pub async fn repair_roots(&mut self, site: &Site<'_>, mut roots: Roots) -> Result<Roots> {
        if let Some(pointer) = roots.attributes.filter(|_| roots.attributes != site.previous.attributes) {
            roots.attributes = Some(self.repair_attributes(site, pointer).await?);
        }
        if let Some(root) = roots.tree.root() {
            let mut entries = [root.entry];
            self.repair_entries(site, &mut entries, root.height).await?;
            roots.tree = Tree::rooted(entries[0], root.height);
        }
        Ok(roots)
    }

    async fn repair_attributes(&mut self, site: &Site<'_>, pointer: Pointer) -> Result<Pointer> {
        if let Some(copy) = self.copies.get(&pointer) {
            return Ok(*copy);
        }
        if unless_damaged(self.store.fetch(ATTRIBUTES, &pointer).await)?.is_some() {
            return Ok(pointer);
        }
        for donor in self.replica.donors(site.number, site.member).await? {
            let Some(twin) = donor.attributes.filter(|twin| twin.has_bytes_of(&pointer)) else { continue };
            let stored = self.replica.store().fetch_stored(&[(ATTRIBUTES, twin)]).await.swap_remove(0);
            if let Some(stored) = unless_damaged(stored)? {
                return self.replace(pointer, &stored).await;
            }
        }
        self.failures += 1;
        Ok(pointer)
    }

    async fn replace(&mut self, damaged: Pointer, stored: &[u8]) -> Result<Pointer> {
        let copy = self.copier.place(stored, &damaged).await?;
        self.copies.insert(damaged, copy);
        self.repaired += 1;
        Ok(copy)
    }

    /// Repairs the entries of one page, or a root.
    fn repair_entries<'s>(
        &'s mut self,
        site: &'s Site<'_>,
        entries: &'s mut [Entry],
        height: u8,
    ) -> BoxFuture<'s, Result<()>> {
        Box::pin(async move {
            self.pace.tick().await;
            if height == 0 && !site.is_nested {
                return self.repair_blocks(site, entries).await;
            }
            for entry in entries {
                let item = Item { entry: *entry, height };
                if let Some(sound) = self.sound.get(&entry.pointer) {
                    *entry = *sound;
                    continue;
                }
                let failures = self.failures;
                let readable = match item.level() {
                    Some(level) => self.repair_page(site, entry, level).await?,
                    None => self.repair_member(site, entry).await?,
                };
                *entry = match readable {
                    Some(repaired) => repaired,
                    None => Box::pin(self.rebuild(site, item)).await?,
                };
                if self.failures == failures {
                    self.sound.insert(item.entry.pointer, *entry);
                }
            }
            Ok(())
        })
    }

    /// `None` if the page itself is damaged.
    async fn repair_page(&mut self, site: &Site<'_>, entry: &Entry, level: u8) -> Result<Option<Entry>> {
        let page = self.store.fetch_page(entry, level).await;
        let Some(before) = unless_damaged(page.and_then(|page| page.entries(self.store)))? else {
            return Ok(None);
        };
        let mut children = before.clone();
        self.repair_entries(site, &mut children, level).await?;
        if children == before { Ok(Some(*entry)) } else { self.write_page(level, &children).await.map(Some) }
    }

    async fn write_page(&mut self, level: u8, entries: &[Entry]) -> Result<Entry> {
        Ok(Page::parent(entries, self.writer().await?.append(&Page::encode(level, entries)).await?))
    }

    /// `None` if the record itself is damaged.
    async fn repair_member(&mut self, site: &Site<'_>, entry: &Entry) -> Result<Option<Entry>> {
        let store = self.store;
        let Some(record) = unless_damaged(store.fetch_nested(&[*entry]).await.swap_remove(0))? else {
            return Ok(None);
        };
        let previous = match Cursor::new(site.previous.tree).find(store, entry.first).await? {
            Some(previous) => store.fetch_nested(&[previous]).await.swap_remove(0)?.roots,
            None => Roots::default(),
        };
        let site = Site { number: site.number, member: Some(&record), is_nested: false, previous };
        let roots = self.repair_roots(&site, record.roots).await?;
        if roots == record.roots {
            return Ok(Some(*entry));
        }
        self.copier.output.write_record(&Nested { roots, ..record }).await.map(Some)
    }

    async fn repair_blocks(&mut self, site: &Site<'_>, entries: &mut [Entry]) -> Result<()> {
        let longest = entries.iter().map(|entry| entry.pointer.len as usize).max().unwrap_or(0);
        let batch_bytes = self.store.copy_batch_bytes().max(self.replica.store().copy_batch_bytes());
        let mut previous = Cursor::new(site.previous.tree);
        for batch in entries.chunks_mut((batch_bytes / longest.max(1)).max(1)) {
            let mut unchecked = Vec::new();
            for entry in batch {
                if let Some(copy) = self.copies.get(&entry.pointer) {
                    entry.pointer = *copy;
                } else if previous.find(self.store, entry.first).await? != Some(*entry) {
                    unchecked.push(entry);
                }
            }
            let found = self.store.fetch_blocks(&Vec::from_iter(unchecked.iter().map(|entry| **entry))).await;
            let mut damaged = Vec::new();
            for (entry, stored) in unchecked.into_iter().zip(found) {
                damaged.extend(unless_damaged(stored)?.is_none().then_some(entry));
            }
            if !damaged.is_empty() {
                Box::pin(self.replace_blocks(site, damaged)).await?;
            }
            self.pace.tick().await;
        }
        Ok(())
    }

    /// Takes each from a block of the replica that has the checksum on record.
    async fn replace_blocks(&mut self, site: &Site<'_>, mut damaged: Vec<&mut Entry>) -> Result<()> {
        let replica = self.replica.store();
        for donor in self.replica.donors(site.number, site.member).await? {
            let mut cursor = Cursor::new(donor.tree);
            let mut twins = Vec::new();
            for entry in std::mem::take(&mut damaged) {
                let twin = unless_damaged(cursor.find(replica, entry.first).await)?.flatten();
                match twin.filter(|twin| twin.has_bytes_of(entry)) {
                    Some(twin) => twins.push((entry, twin)),
                    None => damaged.push(entry),
                }
            }
            let found = replica.fetch_blocks(&Vec::from_iter(twins.iter().map(|(_, twin)| *twin))).await;
            for ((entry, _), stored) in twins.into_iter().zip(found) {
                match unless_damaged(stored)? {
                    Some(stored) => entry.pointer = self.replace(entry.pointer, &stored).await?,
                    None => damaged.push(entry),
                }
            }
        }
        self.failures += damaged.len() as u64;
        Ok(())
    }

    /// Builds a lost page or record again, from blocks of the replica that add up to what its parent says of it.
    async fn rebuild(&mut self, site: &Site<'_>, lost: Item) -> Result<Entry> {
        let keys = lost.entry.keys();
        let is_right = |summary: &_| lost.entry.summary.counts_as(summary, site.is_nested);
        for roots in self.replica.donors(site.number, site.member).await? {
            let offered = unless_damaged(summary_within(self.replica.store(), roots.tree, &keys).await)?;
            if !offered.flatten().is_some_and(|summary| is_right(&summary)) {
                continue;
            }
            let wanted = Reach { roots, is_nested: site.is_nested };
            let copied = self.copier.copy_part(wanted, &keys, Base::without_twin(site.previous)).await;
            match self.unless_interrupted(copied).await?.and_then(|tree| tree.root()) {
                Some(root) if is_right(&root.entry.summary) => {
                    self.repaired += 1;
                    return self.at_height(root, lost.height).await;
                }
                _ => {}
            }
        }
        self.failures += 1;
        Ok(lost.entry)
    }

    /// `None` if the copier has met damage in the replica. Either way what it has written can be read.
    pub async fn unless_interrupted<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        // Any other error may be the writer's, which must not be used again.
        let outcome = match outcome {
            Err(error) if error.kind() == ErrorKind::Corrupt => None,
            outcome => Some(outcome?),
        };
        self.copier.interrupt().await?;
        Ok(outcome)
    }

    /// An entry of the given height, with the blocks of `root` under it.
    async fn at_height(&mut self, root: Item, wanted: u8) -> Result<Entry> {
        let mut entries = vec![root.entry];
        let mut height = root.height;
        while root.height > wanted && height >= wanted.max(1) {
            height -= 1;
            for parent in std::mem::take(&mut entries) {
                entries.extend(self.store.page(&parent, height).await?.entries(self.store)?);
            }
        }
        for level in height..wanted {
            entries = vec![self.write_page(level, &entries).await?];
        }
        Ok(entries[0])
    }
}
