//! Fetches many things in one round trip, for callers that would otherwise ask for them one by one.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::{
    Entry, Item, Part, Store, Tree,
    read::{check, decoded},
    tree::Page,
};
use crate::error::Result;

impl Store {
    /// How many bytes of blocks are worth fetching together. None are, unless reads are round trips.
    pub fn bytes_ahead(&self) -> usize {
        if self.is_remote() { self.budget.batch_bytes() } else { 0 }
    }

    /// How many index pages are worth fetching before they are needed, and sure to stay in the cache until then.
    pub fn pages_ahead(&self) -> usize {
        (self.bytes_ahead() / 4 / (self.profile.page_entries * Page::ENTRY_LEN)).min(32)
    }

    /// Like [`Self::fetch_stored`] for each entry, with neighbours merged and many reads in flight.
    pub(super) async fn fetch_all_stored(
        &self,
        part: fn(u128) -> Part,
        entries: &[Entry],
    ) -> Vec<Result<Bytes>> {
        if let [entry] = entries {
            return vec![self.fetch_stored(part(entry.first), &entry.pointer).await];
        }
        let mut order: Vec<_> = (0..entries.len()).collect();
        order.sort_unstable_by_key(|&index| (entries[index].pointer.segment, entries[index].pointer.offset));
        let (mut reads, mut next) = (Vec::new(), 0);
        while next < order.len() {
            let span = self.span(entries, &order, next);
            next = span.members.end;
            reads.push(async move { (self.read_slowly(span.segment, span.offset, span.len).await, span) });
        }
        let mut reads = stream::iter(reads).buffer_unordered(self.profile.reads_in_flight);
        let mut outcomes = vec![Ok(Bytes::new()); entries.len()];
        while let Some((bytes, span)) = reads.next().await {
            self.counters.bytes_read.add(span.len);
            for &index in &order[span.members.clone()] {
                let Entry { first, pointer, .. } = &entries[index];
                // A copy, so that the gaps between the entries are not kept.
                let stored = bytes.clone().map(|bytes| Bytes::copy_from_slice(span.part(&bytes, pointer)));
                let checked = stored.and_then(|stored| check(pointer, &stored).map(|()| stored));
                outcomes[index] = checked.map_err(|error| self.locate(error, part(*first), pointer));
            }
        }
        outcomes
    }

    /// Like [`Self::fetch`] for each entry, with neighbours merged and many reads in flight.
    pub async fn fetch_all(&self, part: fn(u128) -> Part, entries: &[Entry]) -> Vec<Result<Bytes>> {
        let decode = |(stored, entry): (Result<Bytes>, &Entry)| {
            decoded(&entry.pointer, stored?)
                .map_err(|error| self.locate(error, part(entry.first), &entry.pointer))
        };
        self.fetch_all_stored(part, entries).await.into_iter().zip(entries).map(decode).collect()
    }

    /// The index page that `entry` names. The pages in `others` come with it, and go to the cache.
    pub(super) async fn page_among(&self, entry: &Entry, level: u8, others: Vec<Entry>) -> Result<Arc<Page>> {
        let mut pages = vec![(*entry, level)];
        pages.extend(others.into_iter().map(|other| (other, level)).filter(|page| self.lacks(page)));
        self.load_pages(&pages).await.swap_remove(0)
    }

    /// Brings the top pages of `trees` into the cache. What goes wrong is left for whoever then asks for them.
    pub async fn prefetch_roots(&self, trees: Vec<Tree>) {
        let page = |Item { entry, height }| Some((entry, height.checked_sub(1)?));
        let roots = trees.iter().filter_map(Tree::root).filter_map(page);
        let pages: Vec<_> = roots.filter(|page| self.lacks(page)).take(self.pages_ahead()).collect();
        self.load_pages(&pages).await;
    }

    fn lacks(&self, (entry, level): &(Entry, u8)) -> bool {
        self.cached_page(entry, *level).is_none()
    }

    async fn load_pages(&self, pages: &[(Entry, u8)]) -> Vec<Result<Arc<Page>>> {
        let entries: Vec<_> = pages.iter().map(|(entry, _)| *entry).collect();
        let load = |(bytes, (entry, level)): (Result<Bytes>, &(Entry, u8))| {
            let page = self.parse_page(entry, *level, &bytes?)?;
            self.cache_page(Arc::clone(&page));
            Ok(page)
        };
        self.fetch_all(Part::Page, &entries).await.into_iter().zip(pages).map(load).collect()
    }
}
