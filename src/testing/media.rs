//! Files and folders, each as programs see it and as a power cut would find it.
//!
//! The model promises no more than POSIX and a disk do: a sector is written whole or not at all, a rename is
//! atomic, and nothing else is kept, or kept in order, unless it was synced.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    io::{self, ErrorKind},
    mem,
    ops::Range,
    path::{Component, Path},
};

use super::rng::Rng;
use crate::storage::fs::write_slice;

pub(super) const SECTOR: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(u64);

const ROOT: NodeId = NodeId(0);

#[derive(Clone, Default)]
pub(super) struct FileNode {
    pub visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    /// The sectors that take no space.
    holes: BTreeSet<usize>,
    /// The host that last wrote to it, if it lies on a share.
    pub writer: Option<u32>,
}

impl FileNode {
    /// The space that it takes.
    fn size(&self) -> usize {
        self.visible.len().saturating_sub(self.holes.len() * SECTOR)
    }

    /// What `host` reads. It does not see what another has not synced.
    pub(super) fn seen_by(&self, host: Option<u32>) -> &[u8] {
        if host.is_some() && self.writer.is_some() && host != self.writer {
            &self.durable
        } else {
            &self.visible
        }
    }

    pub(super) fn punch_hole(&mut self, range: Range<u64>) -> io::Result<()> {
        let range = range.start as usize..self.visible.len().min(range.end as usize);
        self.write(&vec![0; range.len()], range.start as u64)?;
        self.holes.extend(range.start.div_ceil(SECTOR)..range.end / SECTOR);
        Ok(())
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if !bytes.is_empty() {
            write_slice(&mut self.visible, bytes, offset)?;
            self.unsynced.push((offset as usize, bytes.into()));
        }
        Ok(())
    }

    pub(super) fn replace(&mut self, contents: &[u8]) {
        *self = Self { visible: contents.into(), durable: contents.into(), ..Self::default() };
    }

    pub(super) fn sync(&mut self) {
        self.write_back(|| true);
    }

    /// Like Linux, forgets that the data is unsynced; the cache then holds it for a while, or does not.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        let odds = rng.odds();
        self.write_back(|| rng.survives(odds));
        if rng.up_to(1) == 0 {
            self.visible.clone_from(&self.durable);
        }
    }

    fn cut_power(&mut self, rng: &mut Rng) {
        if !self.unsynced.is_empty() {
            let old = self.durable.len();
            let new = self.visible.len();
            let odds = rng.odds();
            self.write_back(|| rng.survives(odds));
            let between = (old + rng.up_to(new - old)) / SECTOR * SECTOR;
            self.durable.truncate([old, between.max(old), new, new][rng.up_to(3)]);
        }
        self.visible.clone_from(&self.durable);
    }

    /// Asks, for each sector of each unsynced write, whether it reaches the disk.
    fn write_back(&mut self, mut arrives: impl FnMut() -> bool) {
        self.durable.resize(self.visible.len(), 0);
        let writes = mem::take(&mut self.unsynced);
        for (mut offset, bytes) in writes {
            let (first, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
            for piece in [first].into_iter().chain(rest.chunks(SECTOR)) {
                if arrives() {
                    self.durable[offset..][..piece.len()].copy_from_slice(piece);
                }
                offset += piece.len();
            }
        }
    }
}

type Names = BTreeMap<OsString, NodeId>;

/// A creation, deletion or rename.
#[derive(Clone)]
struct Change {
    node: NodeId,
    from: Option<OsString>,
    to: Option<OsString>,
}

impl Change {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(*from) == Some(&self.node)) {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.node)));
    }
}

#[derive(Clone, Default)]
pub(super) struct FolderNode {
    pub visible: Names,
    durable: Names,
    unsynced: Vec<Change>,
}

impl FolderNode {
    pub(super) fn change(&mut self, node: NodeId, from: Option<&OsStr>, to: Option<&OsStr>) {
        let change = Change { node, from: from.map(OsString::from), to: to.map(OsString::from) };
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
    }

    /// Makes the present state of one name durable, and no other.
    pub(super) fn sync_name(&mut self, name: &OsStr) {
        let concerns =
            |change: &mut Change| [&change.from, &change.to].iter().any(|end| end.as_deref() == Some(name));
        self.unsynced.extract_if(.., concerns).for_each(|change| change.apply(&mut self.durable));
    }

    fn cut_power(&mut self, rng: &mut Rng) {
        let odds = rng.odds();
        self.unsynced.retain(|_| rng.survives(odds));
        self.sync();
        self.visible.clone_from(&self.durable);
    }
}

#[derive(Clone)]
pub(super) struct Media {
    files: BTreeMap<NodeId, FileNode>,
    folders: BTreeMap<NodeId, FolderNode>,
    last_id: u64,
}

impl Media {
    pub(super) fn new() -> Self {
        Self { files: BTreeMap::new(), folders: [(ROOT, FolderNode::default())].into(), last_id: 0 }
    }

    pub(super) fn find(&mut self, path: &Path) -> io::Result<NodeId> {
        path.components().try_fold(ROOT, |node, component| match component {
            Component::Normal(name) => {
                Ok(*self.folder(node)?.visible.get(name).ok_or(ErrorKind::NotFound)?)
            }
            Component::ParentDir => Err(ErrorKind::InvalidFilename.into()),
            _ => Ok(node),
        })
    }

    pub(super) fn file(&mut self, node: NodeId) -> io::Result<&mut FileNode> {
        Ok(self.files.get_mut(&node).ok_or(ErrorKind::IsADirectory)?)
    }

    fn folder(&mut self, node: NodeId) -> io::Result<&mut FolderNode> {
        Ok(self.folders.get_mut(&node).ok_or(ErrorKind::NotADirectory)?)
    }

    pub(super) fn file_at(&mut self, path: &Path) -> io::Result<&mut FileNode> {
        self.find(path).and_then(|node| self.file(node))
    }

    pub(super) fn folder_at(&mut self, path: &Path) -> io::Result<&mut FolderNode> {
        self.find(path).and_then(|node| self.folder(node))
    }

    /// The folder that `path` lies in, and its name there.
    pub(super) fn parent<'p>(&mut self, path: &'p Path) -> io::Result<(&mut FolderNode, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
        Ok((self.folder_at(parent)?, name))
    }

    pub(super) fn create_file(&mut self, path: &Path) -> io::Result<NodeId> {
        let node = self.create(path)?;
        self.files.insert(node, FileNode::default());
        Ok(node)
    }

    pub(super) fn create_anonymous(&mut self) -> NodeId {
        self.last_id += 1;
        self.files.insert(NodeId(self.last_id), FileNode::default());
        NodeId(self.last_id)
    }

    /// The bytes of the files that have a name or are `open`.
    pub(super) fn used(&self, open: impl IntoIterator<Item = NodeId>) -> u64 {
        let named = self.folders.values().flat_map(|folder| folder.visible.values().copied());
        let nodes: BTreeSet<_> = named.chain(open).collect();
        nodes.iter().filter_map(|node| self.files.get(node)).map(|file| file.size() as u64).sum()
    }

    pub(super) fn create_folder(&mut self, path: &Path) -> io::Result<()> {
        let node = self.create(path)?;
        self.folders.insert(node, FolderNode::default());
        Ok(())
    }

    fn create(&mut self, path: &Path) -> io::Result<NodeId> {
        self.ensure_vacant(path)?;
        self.last_id += 1;
        let node = NodeId(self.last_id);
        let (folder, name) = self.parent(path)?;
        folder.change(node, None, Some(name));
        Ok(node)
    }

    pub(super) fn ensure_vacant(&mut self, path: &Path) -> io::Result<()> {
        if self.find(path).is_ok() { Err(ErrorKind::AlreadyExists.into()) } else { Ok(()) }
    }

    /// Deletes a name, or changes it to `to`.
    pub(super) fn unlink(&mut self, path: &Path, to: Option<&OsStr>) -> io::Result<()> {
        let node = self.find(path)?;
        let (folder, name) = self.parent(path)?;
        folder.change(node, Some(name), to);
        Ok(())
    }

    pub(super) fn has_name(&self, node: NodeId) -> bool {
        self.folders.values().any(|folder| folder.visible.values().any(|&named| named == node))
    }

    pub(super) fn cut_power(&mut self, rng: &mut Rng) {
        self.folders.values_mut().for_each(|folder| folder.cut_power(rng));
        self.free_unreachable([]);
        self.files.values_mut().for_each(|file| file.cut_power(rng));
    }

    /// Frees what is not open and has no name, now or after any power cut.
    pub(super) fn free_unreachable(&mut self, open: impl IntoIterator<Item = NodeId>) {
        let mut reached: BTreeSet<_> = open.into_iter().collect();
        let mut queue = vec![ROOT];
        while let Some(node) = queue.pop() {
            let is_new = reached.insert(node);
            if is_new && let Some(folder) = self.folders.get(&node) {
                queue
                    .extend(folder.durable.values().chain(folder.unsynced.iter().map(|change| &change.node)));
            }
        }
        self.files.retain(|node, _| reached.contains(node));
        self.folders.retain(|node, _| reached.contains(node));
    }
}
