//! Opens the members of an `.npz` as streams that own their place in the file, so that several can be read at once.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use flate2::{CrcReader, read::DeflateDecoder};
use parking_lot::Mutex;
use zip::{CompressionMethod, ZipArchive, result::ZipError};

use crate::{
    error::{Error, Result, ensure, err},
    formats::{
        columns::Column,
        input::{Input, MAX_DEFLATE_RATIO, read_error},
        npy::Header,
        raw::Raw,
    },
};

pub(super) struct Archive {
    file: Arc<File>,
    len: u64,
    zip: Mutex<ZipArchive<BufReader<Arc<File>>>>,
    /// The number of the member that holds each array.
    arrays: BTreeMap<String, usize>,
}

fn zip_error(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) if cause.kind() != io::ErrorKind::InvalidInput => read_error(cause),
        cause => err!(InvalidInput, "it is damaged or not an npz file: {cause}"),
    }
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, len) = Input::open(path)?.seekable()?;
        let file = Arc::new(file);
        let zip = ZipArchive::new(BufReader::new(Arc::clone(&file))).map_err(zip_error)?;
        ensure!(!zip.has_duplicate_names(), InvalidInput, "two of its members have the same name");
        let mut arrays = BTreeMap::new();
        for (number, name) in zip.file_names().enumerate() {
            arrays
                .extend(name.map_err(zip_error)?.strip_suffix(".npy").map(|name| (name.to_owned(), number)));
        }
        Ok(Self { file, len, zip: Mutex::new(zip), arrays })
    }

    pub fn names(&self) -> Vec<String> {
        self.arrays.keys().cloned().collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name)
    }

    /// The bytes of a member, from its start.
    pub fn member(&self, name: &str) -> Result<Member> {
        let number = *self.arrays.get(name).ok_or_else(|| err!(InvalidInput, "it is missing"))?;
        let mut zip = self.zip.lock();
        let entry = zip.by_index_raw(number).map_err(zip_error)?;
        ensure!(!entry.encrypted(), Unsupported, "it is encrypted");
        let (start, stored) = (entry.data_start().unwrap_or(self.len), entry.compressed_size());
        ensure!(start.saturating_add(stored) <= self.len, InvalidInput, "the file is cut short");
        let span = Span { file: Arc::clone(&self.file), at: start }.take(stored);
        let (bytes, ratio): (Box<dyn Read + Send>, _) = match entry.compression() {
            CompressionMethod::Stored => (Box::new(span), 1),
            CompressionMethod::Deflated => (Box::new(DeflateDecoder::new(span)), MAX_DEFLATE_RATIO),
            other => return Err(err!(Unsupported, "zip compression {other} is not supported")),
        };
        let left = entry.size();
        ensure!(left <= stored.saturating_mul(ratio), InvalidInput, "{stored} bytes cannot unpack to {left}");
        Ok(Member { bytes: CrcReader::new(bytes), left, crc: entry.crc32() })
    }

    /// An array of numbers, and the bytes of its elements.
    pub fn array(&self, name: &str) -> Result<(Raw, Member)> {
        let open = || {
            let mut member = self.member(name)?;
            let array = Header::read(&mut member)?.numeric()?;
            array.check_len(member.left).map(|()| (array, member))
        };
        open().map_err(|error| error.context(format_args!("array {name:?}")))
    }

    pub fn column(&self, name: &str) -> Result<Column> {
        self.array(name).map(|(array, member)| Column::new(name, array, member))
    }
}

/// A file from some offset on.
struct Span {
    file: Arc<File>,
    at: u64,
}

impl Read for Span {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(bytes, self.at).inspect(|&len| self.at += len as u64)
    }
}

/// The unpacked bytes of a member. Reading the last of them verifies the checksum.
pub(super) struct Member {
    bytes: CrcReader<Box<dyn Read + Send>>,
    left: u64,
    crc: u32,
}

impl Read for Member {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.by_ref().take(self.left).read(bytes)?;
        self.left -= len as u64;
        if self.left == 0 && self.bytes.crc().sum() != self.crc {
            return Err(io::Error::other("a member's checksum does not match"));
        }
        Ok(len)
    }
}
