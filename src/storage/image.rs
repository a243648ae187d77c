//! The bytes of a stored head, which are the same in a folder and in an object store.
//!
//! They hold one record twice, in different pages. A power cut leaves each copy old or new, and the newer one
//! counts. Once a write is acknowledged both are new, so damage to either never brings the old head back.

use super::sector;
use crate::error::{Error, Result, err};

const MAGIC: sector::Magic = *b"BLKTHEAD";
const COPIES: [usize; 2] = [0, 4096];
pub(super) const FILE_LEN: usize = COPIES[1] + sector::LEN;
pub(super) const FIRST_GENERATION: u64 = 1;

pub(super) struct Image(pub Vec<u8>);

impl Image {
    pub(super) fn new(generation: u64, payload: &[u8]) -> Result<Self> {
        let record = sector::encode(MAGIC, generation, payload)?;
        let mut bytes = vec![0; FILE_LEN];
        for at in COPIES {
            bytes[at..][..sector::LEN].copy_from_slice(&record);
        }
        Ok(Self(bytes))
    }

    /// Whether an interrupted first write could have left this.
    pub(super) fn could_be_ours(&self) -> bool {
        self.0.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic || byte == 0)
    }

    fn copy(&self, at: usize) -> Option<(u64, &[u8])> {
        sector::decode(MAGIC, self.0.get(at..)?)
    }

    /// The generation and payload of the newer intact copy.
    pub(super) fn newest(&self) -> Option<(u64, &[u8])> {
        COPIES.into_iter().filter_map(|at| self.copy(at)).max_by_key(|copy| copy.0)
    }

    /// Where there is a copy that is damaged, or older than the other.
    pub(super) fn outdated_copy(&self) -> Option<usize> {
        COPIES.into_iter().find(|&at| self.copy(at) != self.newest())
    }

    /// Describes a copy that is not intact. `place` names the head.
    pub(super) fn damage(&self, place: &str) -> Option<Error> {
        let at = COPIES.into_iter().find(|&at| self.copy(at).is_none())?;
        Some(err!(Corrupt, "the copy at byte {at} of {place} is damaged; the next commit repairs it"))
    }

    /// Whether either copy begins as ours do.
    pub(super) fn has_magic(&self) -> bool {
        COPIES.iter().any(|&at| self.0.get(at..).is_some_and(|copy| copy.starts_with(&MAGIC)))
    }

    pub(super) fn why_unreadable(&self) -> &'static str {
        if self.0.is_empty() {
            "is empty"
        } else if self.has_magic() {
            "is damaged: neither of its two copies passes its checksum"
        } else {
            "is not the head of a tensor, or is damaged beyond recognition"
        }
    }
}
