//! Replaces any record of a store and corrects every checksum above it, so that the bytes reach their decoder.
//!
//! It finds the records by their checksums, and knows of the format only the framing of the head and the
//! encoding of a pointer.

use std::{collections::HashSet, ops::Range, path::PathBuf};

use blocktensor::{Result, testing::SimDisk};

pub const FOLDER: &str = "tensor";

/// No chain of pointers is longer. An input that holds its own parent's checksum would make one endless.
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub struct Forger {
    disk: SimDisk,
    /// The head's payload, then the segments.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// Each is a range of one of the files. The first is the head's payload.
    records: Vec<(usize, Range<usize>)>,
}

pub fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut digest = crc64fast::Digest::new();
    digest.write(bytes);
    digest.sum64().to_le_bytes()
}

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

impl Forger {
    pub fn new(disk: SimDisk) -> Result<Self> {
        let head = PathBuf::from(FOLDER).join("head");
        let sector = disk.read(&head)?;
        let len = usize::from(u16::from_le_bytes([sector[16], sector[17]]));
        let mut files = vec![(head, sector[20..][..len].to_vec())];
        for path in
            disk.list(FOLDER)?.into_iter().filter(|path| path.extension().is_some_and(|end| end == "seg"))
        {
            files.push((path.clone(), disk.read(path)?));
        }

        let words: HashSet<_> = files.iter().flat_map(|(_, bytes)| bytes.windows(8)).collect();
        let mut records = vec![(0, 0..len)];
        for (file, (_, bytes)) in files.iter().enumerate().skip(1) {
            let mut start = 0;
            while start < bytes.len() {
                let mut digest = crc64fast::Digest::new();
                let is_named = |&end: &usize| {
                    digest.write(&bytes[end - 1..end]);
                    end - start > 2 && words.contains(&digest.sum64().to_le_bytes()[..])
                };
                let end = (start + 1..=bytes.len().min(start + 4096)).find(is_named);
                records.extend(end.map(|end| (file, start..end)));
                start = end.unwrap_or(start + 1);
            }
        }
        Ok(Self { disk, files, records })
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.records.iter().map(|(file, range)| &self.files[*file].1[range.clone()])
    }

    /// Bytes of another length go to the end of the segment, where only a whole pointer can follow them. Index pages
    /// hold none, so what they name stays as it was.
    pub fn replace(&mut self, record: usize, bytes: &[u8]) {
        self.replace_at(record, bytes, 0);
    }

    /// Replaces `old` in every record that holds it.
    pub fn substitute(&mut self, old: &[u8], new: &[u8]) {
        self.substitute_at(old, new, 0);
    }

    fn replace_at(&mut self, record: usize, bytes: &[u8], depth: usize) {
        let (file, range) = self.records[record].clone();
        if file == 0 {
            self.files[0].1 = bytes.to_vec();
            self.records[0].1 = 0..bytes.len();
        } else if bytes.len() == range.len() {
            let old = checksum(&self.files[file].1[range.clone()]);
            self.files[file].1[range].copy_from_slice(bytes);
            self.substitute_at(&old, &checksum(bytes), depth + 1);
        } else {
            let old = self.pointer(record);
            let end = self.files[file].1.len();
            self.files[file].1.extend(bytes);
            self.records[record].1 = end..end + bytes.len();
            self.substitute_at(&old, &self.pointer(record), depth + 1);
        }
    }

    fn substitute_at(&mut self, old: &[u8], new: &[u8], depth: usize) {
        if depth > MAX_DEPTH || old == new {
            return;
        }
        for record in 0..self.records.len() {
            let bytes = self.records().nth(record).unwrap();
            let mut starts =
                (0..bytes.len()).filter(|&at| bytes[at] == old[0] && bytes[at..].starts_with(old));
            if let Some(first) = starts.next() {
                // The head can name a commit record twice, as the newest and as the whole log.
                let second = starts.find(|&at| at >= first + old.len());
                let mut edited = bytes.to_vec();
                for at in second.into_iter().chain([first]) {
                    edited.splice(at..at + old.len(), new.iter().copied());
                }
                self.replace_at(record, &edited, depth);
            }
        }
    }

    /// The end of a pointer to an uncompressed record: its offset, length, codec and checksum.
    fn pointer(&self, record: usize) -> Vec<u8> {
        let (file, range) = self.records[record].clone();
        let offset = varint(range.start as u64);
        let len = varint(range.len() as u64);
        [offset, len, vec![0], checksum(&self.files[file].1[range]).into()].concat()
    }

    /// A new disk that holds the forgery.
    pub fn finish(self) -> Result<SimDisk> {
        let disk = self.disk.duplicate(0);
        let mut files = self.files;
        let mut head = disk.read(&files[0].0)?;
        let payload = &files[0].1[..files[0].1.len().min(484)];
        for sector in head.chunks_mut(4096) {
            sector[16..20].copy_from_slice(&(payload.len() as u32).to_le_bytes());
            sector[20..][..payload.len()].copy_from_slice(payload);
            let sum = checksum(&sector[..504]);
            sector[504..512].copy_from_slice(&sum);
        }
        files[0].1 = head;
        files.into_iter().try_for_each(|(path, bytes)| disk.write(path, bytes)).map(|()| disk)
    }
}
