//! Opens a source file, and tells its faults from the system's.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::error::{Error, ErrorKind, Result, ensure, err};

/// The most that Deflate can shrink data by, which bounds what a compressed file can hold.
pub(super) const MAX_DEFLATE_RATIO: u64 = 1032;

/// The most names that an error lists.
const MAX_LISTED: usize = 1000;

pub(super) struct Input {
    pub file: File,
    /// Unknown for a pipe.
    pub len: Option<u64>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), InvalidInput, "it is a folder, not a file");
        Ok(Self { file, len: metadata.is_file().then_some(metadata.len()) })
    }

    /// The file and its length, for a format that is not read from start to end.
    pub fn seekable(self) -> Result<(File, u64)> {
        let len =
            self.len.ok_or_else(|| err!(InvalidInput, "this format needs a regular file, not a pipe"))?;
        Ok((self.file, len))
    }
}

/// Classifies a failed read. What a decoder reports, unlike what the system does, is a fault of the file.
///
/// An error of this crate, from a reader of our own, is passed on as it is.
pub(super) fn read_error(cause: io::Error) -> Error {
    let cause = match cause.downcast::<Error>() {
        Ok(ours) => return ours,
        Err(cause) => cause,
    };
    match cause.kind() {
        _ if cause.raw_os_error().is_some() => cause.into(),
        io::ErrorKind::UnexpectedEof => err!(InvalidInput, "the file is cut short"),
        _ => Error::io("the file is damaged", cause).with_kind(ErrorKind::InvalidInput),
    }
}

/// Reads `N` bytes.
pub(super) fn read_array<const N: usize>(reader: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map_err(read_error)?;
    Ok(bytes)
}

/// Reads `len` bytes, taking memory only for those that are there.
pub(super) fn read_vec(reader: &mut impl Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let found = reader.take(len).read_to_end(&mut bytes).map_err(read_error)?;
    ensure!(found as u64 == len, InvalidInput, "the file is cut short: {found} of {len} bytes are there");
    Ok(bytes)
}

/// Checks that nothing is left. Reaching the end also makes a decoder verify its checksum.
pub(super) fn expect_end(reader: &mut impl Read) -> Result<()> {
    let extra = reader.take(1).read_to_end(&mut Vec::new()).map_err(read_error)?;
    ensure!(extra == 0, InvalidInput, "there is more data than the header declares");
    Ok(())
}

/// Picks the array that the caller named, or the only one.
pub(super) fn choose(mut names: Vec<String>, wanted: Option<&str>) -> Result<String> {
    names.sort();
    let list = || {
        let listed: Vec<_> = names.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
        listed.join(", ") + if names.len() > MAX_LISTED { ", ..." } else { "" }
    };
    match (wanted, &names[..]) {
        (_, []) => Err(err!(InvalidInput, "it holds no arrays")),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(err!(
            InvalidInput,
            "it holds {} arrays; pick one with the option `name`: {}",
            names.len(),
            list()
        )),
        (Some(name), _) if names.iter().any(|known| known == name) => Ok(name.to_owned()),
        (Some(name), _) => Err(err!(NotFound, "it has no array named {name:?}; it holds {}", list())),
    }
}
