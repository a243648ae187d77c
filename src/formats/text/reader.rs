//! Reads a text file, gzipped or not, in chunks of whole lines.

use std::{
    io::{self, BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

use super::Cursor;
use crate::{
    error::{Error, Result, ensure},
    formats::{
        import::Import,
        input::{Input, MAX_DEFLATE_RATIO, read_error},
        progress::Meter,
    },
};

/// A line that has no end within this many bytes is refused.
const MAX_LINE: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub(in crate::formats) struct Reader {
    source: Box<dyn Read + Send>,
    /// Text that has been read and, from `start`, not handed out.
    pending: Vec<u8>,
    start: usize,
    /// Where in `pending` the line that was handed out last begins.
    last: Option<usize>,
    chunk_len: usize,
    /// The most bytes of text that the file can hold.
    capacity: u64,
    /// How many lines have been handed out one by one.
    pub(super) lines: u64,
}

struct Metered<R> {
    source: R,
    meter: Meter,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(bytes)?;
        self.meter.add(len);
        Ok(len)
    }
}

fn read_more(source: &mut impl Read, len: usize, text: &mut Vec<u8>) -> Result<usize> {
    text.reserve(len);
    source.take(len as u64).read_to_end(text).map_err(read_error)
}

impl Reader {
    pub fn open(path: &Path, import: &Import) -> Result<Self> {
        let Input { file, len } = Input::open(path)?;
        import.meter.start(len.unwrap_or(0).into());
        let mut file = Metered { source: file, meter: import.meter.clone() };
        let mut magic = Vec::new();
        read_more(&mut file, GZIP_MAGIC.len(), &mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let file = io::Cursor::new(magic).chain(file);
        let (mut source, ratio): (Box<dyn Read + Send>, _) = if is_gzip {
            (Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, file))), MAX_DEFLATE_RATIO)
        } else {
            (Box::new(file), 1)
        };
        let mut pending = Vec::new();
        read_more(&mut source, BYTE_ORDER_MARK.len(), &mut pending)?;
        let is_wide = pending.starts_with(b"\xff\xfe") || pending.starts_with(b"\xfe\xff");
        ensure!(!is_wide, InvalidInput, "the text is UTF-16; save it as UTF-8 or ASCII");
        let start = if pending == BYTE_ORDER_MARK { pending.len() } else { 0 };
        let capacity = len.map_or(u64::MAX, |len| len.saturating_mul(ratio));
        let chunk_len = (import.batch_bytes() / 16 / crate::exec::cores()).clamp(4 << 10, MAX_LINE / 2);
        Ok(Self { source, pending, start, last: None, chunk_len, capacity, lines: 0 })
    }

    /// Refuses a header that declares more entries, of `fields` fields each, than the file can hold.
    pub fn check_count(&self, count: u128, fields: usize) -> Result<()> {
        let fits = count.saturating_mul(2 * fields as u128) <= self.capacity.into();
        ensure!(
            fits,
            InvalidInput,
            "the header declares {count} entries, but the file is too short for them"
        );
        Ok(())
    }

    /// The next whole lines. An error belongs to the first of them.
    pub(super) fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let mut text = std::mem::take(&mut self.pending);
        text.drain(..self.start);
        self.start = 0;
        loop {
            if read_more(&mut self.source, self.chunk_len, &mut text)? == 0 {
                return Ok(Some(text).filter(|text| !text.is_empty()));
            }
            // A CR at the very end may be the first half of a CRLF.
            let settled = text.strip_suffix(b"\r").unwrap_or(&text);
            if let Some(end) = settled.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
                self.pending = text.split_off(end + 1);
                return Ok(Some(text));
            }
            ensure!(text.len() <= MAX_LINE, InvalidInput, "the line is longer than {MAX_LINE} bytes");
        }
    }

    /// The next line that is not blank, trimmed, which may be a comment.
    pub fn line(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            self.last = None;
            let mut cursor = Cursor::new(&self.pending[self.start..]);
            let mut line = cursor.take_line().trim_ascii().to_vec();
            let mut left = cursor.rest().len();
            // With nothing after it, the line may not be whole.
            if left == 0 {
                let chunk = self.chunk().map_err(|error| at_line(error, self.lines + 1))?;
                let Some(mut text) = chunk else { return Ok(None) };
                let mut cursor = Cursor::new(&text);
                line = cursor.take_line().trim_ascii().to_vec();
                left = cursor.rest().len() + self.pending.len();
                text.append(&mut self.pending);
                self.pending = text;
            }
            self.last = Some(self.start);
            self.start = self.pending.len() - left;
            self.lines += 1;
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
    }

    /// The next line that has a field.
    pub fn data_line(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            match self.line()? {
                Some(line) if !Cursor::new(&line).has_field() => {}
                line => return Ok(line),
            }
        }
    }

    /// How many fields the next `count` lines with a field have. They are not handed out.
    ///
    /// There are fewer where the file ends, or where they do not come within the length that a line may have.
    pub fn peek_field_counts(&mut self, count: usize) -> Result<Vec<usize>> {
        let mut is_at_end = false;
        loop {
            let text = &self.pending[self.start..];
            let mut cursor = Cursor::new(text);
            let mut counts = Vec::new();
            while counts.len() < count {
                let has_line = cursor.find_field();
                let fields = cursor.clone().fields().count();
                cursor.take_line();
                // With nothing after it, the line may not be whole.
                if !has_line || (cursor.rest().is_empty() && !is_at_end) {
                    break;
                }
                counts.push(fields);
            }
            if counts.len() == count || is_at_end || text.len() > MAX_LINE {
                return Ok(counts);
            }
            let added = read_more(&mut self.source, self.chunk_len, &mut self.pending)?;
            is_at_end = added == 0;
        }
    }

    /// Puts back the line that was handed out last.
    pub fn unread(&mut self) {
        if let Some(last) = self.last.take() {
            self.start = last;
            self.lines -= 1;
        }
    }

    /// Blames the line that was handed out last.
    pub fn blame(&self, error: Error) -> Error {
        at_line(error, self.lines)
    }
}

pub(super) fn at_line(error: Error, line: u64) -> Error {
    error.context(format_args!("line {line}"))
}
