//! Parses the body of a text file, one entry to a line, on all cores.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::{Cursor, Reader, reader::at_line};
use crate::{
    error::{Error, Result, ensure, err},
    exec,
    formats::batch::Batch,
};

/// How many chunks each thread takes in a round, so that one can read while the others parse.
const CHUNKS_PER_LANE: usize = 4;

/// What one line of a format's body means.
pub(in crate::formats) trait Grammar: Sync {
    /// The number of index columns in a batch.
    fn rank(&self) -> usize;

    /// The number of fields on a line.
    fn fields(&self) -> usize;

    /// Reads the fields of one line.
    fn entry(&self, line: &mut Cursor<'_>, batch: &mut Batch) -> Result<()>;
}

/// The batches of a body, in the file's order.
pub(in crate::formats) struct Entries<'a, G> {
    reader: Reader,
    grammar: &'a G,
    /// How many entries the header declares, if there is one.
    declared: Option<u64>,
    found: u64,
    lines: u64,
    ready: VecDeque<Parsed>,
}

/// A chunk, parsed up to its first fault.
struct Parsed {
    text: Vec<u8>,
    batch: Batch,
    entries: u64,
    lines: u64,
    fault: Option<Error>,
}

impl<'a, G: Grammar> Entries<'a, G> {
    pub fn new(reader: Reader, grammar: &'a G, declared: Option<u64>) -> Self {
        Self { lines: reader.lines, reader, grammar, declared, found: 0, ready: VecDeque::new() }
    }

    fn parse_round(&mut self) -> Result<()> {
        let grammar = self.grammar;
        let lanes = exec::lanes();
        let queue = Mutex::new((&mut self.reader, 0..lanes * CHUNKS_PER_LANE));
        let take = || {
            let (reader, numbers) = &mut *queue.lock();
            let number = numbers.next()?;
            let chunk = reader.chunk().transpose()?;
            if chunk.is_err() {
                *numbers = 0..0;
            }
            Some((number, chunk))
        };
        let lane = || async {
            let parsed = std::iter::from_fn(take).map(|(number, chunk)| (number, parse(grammar, chunk)));
            Ok(parsed.collect::<Vec<_>>())
        };
        let jobs = std::iter::repeat_with(lane).take(lanes).collect();
        let mut round: Vec<_> = exec::block_on(exec::parallel(jobs))?.into_iter().flatten().collect();
        round.sort_by_key(|(number, _)| *number);
        self.ready.extend(round.into_iter().map(|(_, parsed)| parsed));
        Ok(())
    }

    fn batch(&mut self) -> Result<Option<Batch>> {
        if self.ready.is_empty() {
            self.parse_round()?;
        }
        let found = self.found;
        let declared = self.declared.unwrap_or(u64::MAX);
        let Some(parsed) = self.ready.pop_front() else {
            ensure!(
                self.declared.is_none() || found == declared,
                InvalidInput,
                "the header declares {declared} entries, but the file ends after {found}, at line {}",
                self.lines
            );
            return Ok(None);
        };
        if parsed.entries > declared - found {
            let fault =
                err!(InvalidInput, "there are more entries than the {declared} that the header declares");
            return Err(at_line(fault, self.lines + line_of_entry(&parsed.text, declared - found)));
        }
        self.found = found + parsed.entries;
        self.lines += parsed.lines;
        parsed.fault.map_or(Ok(Some(parsed.batch)), |fault| Err(at_line(fault, self.lines + 1)))
    }
}

impl<G: Grammar> Iterator for Entries<'_, G> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.batch().transpose()
    }
}

fn parse(grammar: &impl Grammar, chunk: Result<Vec<u8>>) -> Parsed {
    let (text, mut fault) = chunk.map_or_else(|fault| (Vec::new(), Some(fault)), |text| (text, None));
    let mut cursor = Cursor::new(&text);
    let mut batch = Batch::new(grammar.rank());
    let mut entries = 0;
    while cursor.find_field() {
        let line = cursor.clone();
        let outcome = grammar.entry(&mut cursor, &mut batch);
        if outcome.is_err() || cursor.has_field() {
            let found = line.fields().count();
            let expected = grammar.fields();
            let miscount = format!("expected {expected} fields, found {found}");
            fault = Some(match outcome {
                Err(error) if found == expected => error,
                Err(error) => error.context(miscount),
                Ok(()) => err!(InvalidInput, "{miscount}"),
            });
            break;
        }
        cursor.take_line();
        entries += 1;
    }
    let lines = cursor.lines;
    Parsed { text, batch, entries, lines, fault }
}

/// The line of a chunk, from 1, that holds the entry after the first `skipped`.
fn line_of_entry(text: &[u8], skipped: u64) -> u64 {
    let mut cursor = Cursor::new(text);
    for _ in 0..=skipped {
        cursor.find_field();
        cursor.take_line();
    }
    cursor.lines
}
