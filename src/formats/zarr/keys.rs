//! Tells from the names of an array's files which of its chunks are stored.

use std::{collections::BTreeSet, fs};

use super::{
    array::{Source, size},
    overlap,
};
use crate::{
    error::{Result, ensure},
    formats::boxes::{self, Region},
};

impl Source {
    /// The elements that a box should hold, given `room` for them: one file's if most files are absent.
    pub fn box_size(&self, room: u64) -> Result<u64> {
        let mut stored = 0;
        let is_scattered = self.list(|_| stored += 1)? && stored * 4 < size(self.array.chunk_grid_shape());
        Ok(if is_scattered { size(&self.outer).min(room.into()) as u64 } else { room })
    }

    /// The boxes of size `cell` that can hold anything but zero, so that absent chunks cost nothing.
    pub fn occupied<'a>(&'a self, cell: &'a [u64]) -> Result<Box<dyn Iterator<Item = Region> + Send + 'a>> {
        let (shape, mut places) = (&self.layout.shape, BTreeSet::new());
        if !self.list(|place| {
            places.extend(overlap::touched(&boxes::region_at(shape, &self.outer, place), cell))
        })? {
            return Ok(Box::new(boxes::cover(shape, cell)));
        }
        Ok(Box::new(places.into_iter().map(|place| boxes::region_at(shape, cell, &place))))
    }

    /// Visits the place of each file, and returns `true`, if the files' names tell where all that is not zero lies.
    fn list(&self, mut visit: impl FnMut(&[u64])) -> Result<bool> {
        let (rank, grid) = (self.outer.len(), self.array.chunk_grid_shape());
        let has_plain_keys = place_of(self.array.chunk_key(&vec![0; rank]).as_str()) == Some(vec![0; rank]);
        if rank == 0 || !has_plain_keys || !self.fills_with_zero() {
            return Ok(false);
        }
        let (root, mut folders) = (&self.array.storage().path, vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder))? {
                let key = format!("{folder}{}", entry?.file_name().to_string_lossy());
                let Some(place) = place_of(&key) else { continue };
                if place.len() < rank {
                    ensure!(
                        root.join(&key).is_dir(),
                        InvalidInput,
                        "{key} is neither a chunk nor a folder of them"
                    );
                    folders.push(key + "/");
                } else if place.len() == rank && place.iter().zip(grid).all(|(index, len)| index < len) {
                    visit(&place);
                }
            }
        }
        Ok(true)
    }
}

/// The numbers in a chunk's key, or in the start of one, such as `c/0/1` or `0.1`.
pub(super) fn place_of(key: &str) -> Option<Vec<u64>> {
    let mut parts = key.split(['/', '.']).peekable();
    parts.next_if_eq(&"c");
    parts.map(|part| part.parse().ok()).collect()
}
