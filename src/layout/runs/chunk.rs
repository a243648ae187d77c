//! A packed piece of a run: in memory, in a temporary file, or in a segment.

use std::{fs::File, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;

use crate::{
    error::{Error, Result, ensure},
    layout::{Elements, packed},
    schema::DType,
    store::{Entry, Pointer, Store, checksum},
};

/// The most elements in a chunk.
pub(super) const ELEMENTS: usize = 4096;

#[derive(Clone)]
pub(super) struct Chunk {
    pub first: u128,
    pub last: u128,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Held(Bytes),
    Spilled { file: Arc<File>, offset: u64, len: usize, checksum: u64 },
    Stored(Pointer),
}

impl Chunk {
    pub fn pack(dtype: DType, elements: &Elements) -> Vec<Self> {
        let chunk = |start: usize| {
            let end = elements.len().min(start + ELEMENTS);
            let bytes = packed::pack(dtype, elements, start..end).into_boxed_slice();
            Self {
                first: elements.positions[start],
                last: elements.positions[end - 1],
                place: Place::Held(bytes.into()),
            }
        };
        (0..elements.len()).step_by(ELEMENTS).map(chunk).collect()
    }

    pub fn stored(entry: &Entry) -> Self {
        Self { first: entry.first, last: entry.last, place: Place::Stored(entry.pointer) }
    }

    /// How it is named to the store, if that is where it is.
    pub fn entry(&self) -> Option<Entry> {
        match self.place {
            Place::Stored(pointer) => Some(Entry::block(self.first..self.last + 1, pointer, 0, 0)),
            _ => None,
        }
    }

    pub fn held_bytes(&self) -> usize {
        if let Place::Held(bytes) = &self.place { bytes.len() + size_of::<Self>() } else { 0 }
    }

    pub async fn bytes(&self, store: &Store) -> Result<Bytes> {
        match self.place.clone() {
            Place::Held(bytes) => Ok(bytes),
            Place::Stored(pointer) => {
                Ok(store.block(&Entry::block(self.first..self.last + 1, pointer, 0, 0)).await?.into())
            }
            Place::Spilled { file, offset, len, checksum: expected } => {
                let read = move || {
                    let mut bytes = vec![0; len];
                    file.read_exact_at(&mut bytes, offset)
                        .map_err(|cause| Error::io("cannot read a temporary file", cause))?;
                    ensure!(
                        checksum(&bytes) == expected,
                        Io,
                        "a temporary file did not give back what was written"
                    );
                    Ok(bytes.into())
                };
                crate::exec::blocking(read).await
            }
        }
    }
}

/// The temporary file of one set of runs, made when it is first needed.
#[derive(Default)]
pub(super) struct Scratch {
    file: Option<Arc<File>>,
    len: u64,
}

impl Scratch {
    pub fn spill(&mut self, store: &Store, chunk: &mut Chunk) -> Result<()> {
        let Place::Held(bytes) = &chunk.place else { return Ok(()) };
        let file = match &self.file {
            Some(file) => Arc::clone(file),
            None => Arc::clone(self.file.insert(Arc::new(store.scratch_file()?))),
        };
        let (offset, len) = (self.len, bytes.len());
        file.write_all_at(bytes, offset)
            .map_err(|cause| Error::io("cannot write a temporary file", cause))?;
        self.len += len as u64;
        chunk.place = Place::Spilled { file, offset, len, checksum: checksum(bytes) };
        Ok(())
    }
}
