//! The files of one array, as zarrs reads them.
//!
//! zarrs allocates whatever a shard's index or a Zstandard frame declares. This store refuses an impossible
//! length first, since a failed allocation would abort the process.

use std::{fs::File, io, os::unix::fs::FileExt, path::PathBuf, sync::OnceLock};

use bytes::Bytes;
use zarrs::storage::{
    MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey,
    byte_range::{ByteRange, ByteRangeIterator},
};

pub(super) struct Folder {
    pub path: PathBuf,
    /// The most that a frame can decode to. Set only if the array uses Zstandard.
    pub frame_limit: OnceLock<u64>,
}

impl Folder {
    /// Opens a key. A link that leads nowhere is an error, not an absent chunk.
    fn open(&self, key: &StoreKey) -> io::Result<Option<(File, u64)>> {
        let path = self.path.join(key.as_str());
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(Some((File::open(path)?, metadata.len()))),
            Ok(_) => Err(io::Error::other(format!("{key} is not a file"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn read(&self, file: &File, size: u64, range: ByteRange) -> io::Result<Bytes> {
        let (start, len) = match range {
            ByteRange::FromStart(start, len) => (start, len.unwrap_or(size.saturating_sub(start))),
            ByteRange::Suffix(len) => (size.saturating_sub(len), len),
        };
        if start.saturating_add(len) > size {
            return Err(io::Error::other(format!(
                "its file of {size} bytes lacks the {len} at offset {start}"
            )));
        }
        let mut bytes: Vec<u8> =
            bytemuck::allocation::try_zeroed_vec(len as usize).map_err(|()| io::ErrorKind::OutOfMemory)?;
        file.read_exact_at(&mut bytes, start)?;
        if let (Some(&limit), Ok(Some(declared))) =
            (self.frame_limit.get(), zstd::zstd_safe::get_frame_content_size(&bytes))
            && declared > limit
        {
            return Err(io::Error::other(format!("it declares {declared} bytes, more than a chunk holds")));
        }
        Ok(bytes.into())
    }
}

impl ReadableStorageTraits for Folder {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some((file, size)) = self.open(key)? else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| Ok(self.read(&file, size, range)?)))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.open(key)?.map(|(_, size)| size))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
