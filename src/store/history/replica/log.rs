//! The whole log of a store, in memory.

use std::collections::BTreeMap;

use crate::{
    error::Result,
    store::{
        Change, Content, Diff, Editor, Entry, Item, Store, Tree, Update, VersionNumber,
        history::version::CommitRecord,
    },
};

/// The entry of each version's commit record.
pub(super) type Log = BTreeMap<VersionNumber, Entry>;

pub(super) async fn read_log(store: &Store, tree: Tree) -> Result<Log> {
    let mut log = Log::new();
    let mut walk = Diff::new(Tree::default(), tree);
    while let Some(change) = walk.next(store).await? {
        if let Change::Added(Item { entry, height: 0 }) = change {
            log.insert(VersionNumber::of_key(entry.first), entry);
        }
    }
    Ok(log)
}

/// What can be read of a log, past the cache, and the entries of the pages that cannot.
pub(super) async fn read_damaged_log(store: &Store, tree: Tree) -> Result<(Log, Vec<Entry>)> {
    let mut log = Log::new();
    let mut lost = Vec::new();
    let mut walk = Diff::new(Tree::default(), tree);
    while let Some(Change::Added(item) | Change::Removed(item)) = walk.next(store).await? {
        // A passing fault of the device must not cost any version.
        let is_suspect = store.page_damage(&item).await.is_some();
        let damage = if is_suspect { store.page_damage(&item).await } else { None };
        match damage {
            Some(error) if !error.is_damage() => return Err(error),
            Some(_) => {
                lost.push(item.entry);
                walk.skip_children();
            }
            None if item.height == 0 => {
                log.insert(VersionNumber::of_key(item.entry.first), item.entry);
            }
            None => {}
        }
    }
    Ok((log, lost))
}

/// The id of the commit that an entry of a log names. The first release left it out of the entry.
pub(super) async fn commit_id<C: Content>(store: &Store, entry: &Entry) -> Result<u64> {
    match entry.summary.fingerprint {
        0 => Ok(CommitRecord::<C>::read(store, &entry.pointer).await?.id),
        id => Ok(id as u64),
    }
}

impl<C: Content> Update<'_, C> {
    /// Makes `new` the log, whose last record is `newest`. With an empty `old`, nothing of the present log is read or kept.
    pub(super) async fn replace_log(&mut self, old: &Log, new: &Log, newest: CommitRecord<C>) -> Result<()> {
        let mut changes: BTreeMap<_, _> = old.keys().map(|number| (number, None)).collect();
        changes.extend(new.iter().map(|(number, entry)| (number, Some(entry))));
        changes.retain(|number, entry| old.get(number) != *entry);

        let mut editor = Editor::new(if old.is_empty() { Tree::default() } else { self.head.log });
        for (number, entry) in changes {
            match entry {
                Some(entry) => editor.insert(&mut self.writer, *entry).await?,
                None => editor.remove(&mut self.writer, number.key()..number.key() + 1).await?,
            }
        }
        self.head.log = editor.finish(&mut self.writer).await?;
        self.head.commit = new.get(&newest.number).map_or(self.head.commit, |entry| entry.pointer);
        self.commit = newest;
        self.force();
        Ok(())
    }
}
