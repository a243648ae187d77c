//! The head file, which is replaced in place with one write and one sync.
//!
//! It holds the same record twice, in different pages. A power cut leaves each copy old or new, and the newer
//! one counts. Once a write is acknowledged both are new, so damage to either never brings the old head back.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::Duration,
};

use bytes::Bytes;

use super::{Folder, Name, sector};
use crate::{
    error::{Error, Result, err},
    storage::{
        StoredHead, Swap,
        fs::{File, Locked, Mode, found},
    },
};

const MAGIC: sector::Magic = *b"BLKTHEAD";
const COPIES: [usize; 2] = [0, 4096];
const FILE_LEN: usize = COPIES[1] + sector::LEN;
pub(super) const FIRST_GENERATION: u64 = 1;

/// How often a reader looks again at something that a writer may have been in the middle of changing.
const LOOKS: usize = 4;

/// The bytes of a head file.
pub(super) struct Image(Vec<u8>);

impl Image {
    pub(super) fn new(generation: u64, payload: &[u8]) -> Result<Self> {
        let record = sector::encode(MAGIC, generation, payload)?;
        let mut bytes = vec![0; FILE_LEN];
        for at in COPIES {
            bytes[at..][..sector::LEN].copy_from_slice(&record);
        }
        Ok(Self(bytes))
    }

    pub(super) fn read(file: &dyn File) -> io::Result<Self> {
        let mut bytes = vec![0; FILE_LEN];
        let len = file.read_at(&mut bytes, 0)?;
        bytes.truncate(len);
        Ok(Self(bytes))
    }

    pub(super) fn write(&self, file: &dyn File) -> io::Result<()> {
        file.write_at(&self.0, 0)
    }

    /// Whether an interrupted first write could have left this.
    pub(super) fn could_be_ours(&self) -> bool {
        self.0.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic || byte == 0)
    }

    fn copy(&self, at: usize) -> Option<(u64, &[u8])> {
        sector::decode(MAGIC, self.0.get(at..)?)
    }

    fn newest(&self) -> Option<(u64, &[u8])> {
        COPIES.into_iter().filter_map(|at| self.copy(at)).max_by_key(|copy| copy.0)
    }

    fn damaged_copy(&self) -> Option<usize> {
        COPIES.into_iter().find(|&at| self.copy(at).is_none())
    }

    fn why_unreadable(&self) -> &'static str {
        if self.0.is_empty() {
            "is empty"
        } else if COPIES.iter().any(|&at| self.0.get(at..).is_some_and(|copy| copy.starts_with(&MAGIC))) {
            "is damaged: neither of its two copies passes its checksum"
        } else {
            "is not the head of a tensor, or is damaged beyond recognition"
        }
    }
}

impl Folder {
    pub(super) fn read_head(&self) -> Result<StoredHead> {
        let (_, bytes) = self.newest(&*self.open_head(Mode::Read)?)?;
        Ok(StoredHead { bytes, token: None })
    }

    /// The descriptor is opened for this one lock, so only a child forked during it could outlive us holding it.
    pub(super) fn lock(&self) -> Result<Locked> {
        Locked::wait(self.open_head(Mode::Write)?).map_err(self.failed("lock", Name::Head))
    }

    pub(super) fn swap_head(&self, expected: &[u8], bytes: Bytes) -> Result<Swap> {
        self.ensure_writable()?;
        let file = self.open_head(Mode::Write)?;
        let (generation, present) = self.newest(&*file)?;
        if present != expected {
            return Ok(Swap::Lost);
        }
        self.overwrite_head(&*file, generation, &bytes)?;
        Ok(Swap::Done(StoredHead { bytes, token: None }))
    }

    /// Writes the head again, because a sync alone would miss a copy that a crash left behind, and pages that
    /// a failed sync marked clean.
    pub(super) fn sync_head(&self) -> Result<()> {
        self.ensure_writable()?;
        let file = self.open_head(Mode::Write)?;
        let (generation, present) = self.newest(&*file)?;
        self.overwrite_head(&*file, generation, &present)
    }

    pub(super) fn head_damage(&self) -> Result<Option<Error>> {
        let file = self.open_head(Mode::Read)?;
        let mut damaged = None;
        for _ in 0..LOOKS {
            damaged = Image::read(&*file).map_err(self.failed("read", Name::Head))?.damaged_copy();
            if damaged.is_none() {
                break;
            }
            if file.is_locked().unwrap_or(false) {
                thread::sleep(Duration::from_millis(10));
            }
        }
        let head = self.describe(Name::Head);
        Ok(damaged
            .map(|at| err!(Corrupt, "the copy at byte {at} of {head} is damaged; the next commit mends it")))
    }

    fn overwrite_head(&self, file: &dyn File, generation: u64, payload: &[u8]) -> Result<()> {
        let next = generation.checked_add(1);
        let next =
            next.ok_or_else(|| err!(Corrupt, "{} has an impossible generation", self.describe(Name::Head)))?;
        let image = Image::new(next, payload)?;
        if generation == FIRST_GENERATION && !self.created_here.load(Relaxed) {
            // The creator may have died between naming the head and syncing the folder.
            self.sync_folder()?;
        }
        // Not `Swap::Unknown`: reading the head again would show the page cache, not the disk.
        self.sync(Name::Head, || image.write(file).and_then(|()| file.sync()))
            .map_err(|error| error.context("the outcome of the commit is unknown"))?;
        self.generation.store(next, Relaxed);
        Ok(())
    }

    fn newest(&self, file: &dyn File) -> Result<(u64, Bytes)> {
        let mut reason = "";
        for _ in 0..LOOKS {
            let image = Image::read(file).map_err(self.failed("read", Name::Head))?;
            if let Some((generation, payload)) = image.newest() {
                if ![0, generation].contains(&self.generation.swap(generation, Relaxed)) {
                    // Another writer has been here, and may have reclaimed segments.
                    self.pool.close_deleted(self.tenant);
                }
                return Ok((generation, Bytes::copy_from_slice(payload)));
            }
            reason = image.why_unreadable();
            thread::yield_now();
        }
        Err(err!(Corrupt, "{} {reason}", self.describe(Name::Head)))
    }

    fn open_head(&self, mode: Mode) -> Result<Arc<dyn File>> {
        // A listing is not atomic, so one taken while a creation ends can show segments and nothing else.
        for _ in 0..LOOKS {
            let opened = found(self.fs.open(&self.path_of(Name::Head), mode));
            if let Some(file) = opened.map_err(self.failed("open", Name::Head))? {
                return Ok(file);
            }
            let names = self.list()?.ours;
            let unfinished = names.contains(&Name::Marker) || !names.iter().any(Name::is_segment);
            if unfinished && !names.contains(&Name::Head) {
                return Err(err!(NotFound, "there is no tensor at {}", self.label));
            }
        }
        Err(err!(Corrupt, "{} is missing, though the rest of the tensor is there", self.describe(Name::Head)))
    }
}
