//! Reads a `.tns` file, with or without a header.

use std::{io::Seek, path::Path};

use super::header::Header;
use crate::{
    Kind, Shape,
    error::{Result, ensure, err},
    formats::destination::NewArray,
    formats::{
        batch::Batch,
        import::{Description, Import},
        text::{Choice, Cursor, Entries, Field, Grammar, Reader, Values, with_fitting_type},
    },
};

pub(in crate::formats) async fn import(source: &Path, import: &Import) -> Result<NewArray> {
    with_fitting_type(source, import, |source, import, choice| Box::pin(read(source, import, choice))).await
}

async fn read(source: &Path, import: &Import, choice: &Choice) -> Result<NewArray> {
    let mut reader = Reader::open(source, import)?;
    let given = import.options.shape.as_ref().map(Shape::new).transpose()?;
    let header = Header::read(&mut reader, given.as_ref().map(Shape::rank))?;
    let declared = header.as_ref().and_then(|header| header.count);
    let shape = header.map(|header| header.shape).or(given);
    let rank = match &shape {
        Some(shape) => shape.rank(),
        None => rank_of_first_entry(&mut reader)?,
    };
    Shape::new(vec![1; rank]).map_err(|error| error.context("in the first entry"))?;
    let base = import.options.index_base.unwrap_or(1);
    let body = Body { rank, shape, base, values: Values::new(Field::Unstated, choice) };
    let describe = |shape| Description { kind: Kind::Sparse, dtype: body.values.dtype, shape };
    let mut entries = Entries::new(reader, &body, declared);
    if let Some(shape) = &body.shape {
        return import.load(&describe(shape.clone()), &mut entries).await;
    }

    // Only the last line settles the shape. Keeping the parsed entries is cheaper than parsing them twice.
    let mut file = import.scratch_file()?;
    let mut lengths = vec![0; rank];
    let mut batches = 0;
    for batch in entries {
        let batch = batch?;
        for (len, column) in lengths.iter_mut().zip(&batch.columns) {
            *len = column.iter().fold(*len, |len, &index| len.max(index + 1));
        }
        batch.keep(&mut file)?;
        batches += 1;
        import.meter.tick().await;
    }
    file.rewind()?;
    let mut kept = (0..batches).map(|_| Batch::recall(&mut file, rank, body.values.dtype));
    import.load(&describe(Shape::new(lengths)?), &mut kept).await
}

fn rank_of_first_entry(reader: &mut Reader) -> Result<usize> {
    let line = reader.data_line()?;
    let line = line.ok_or_else(|| err!(InvalidInput, "it has no entries, so give the option `shape`"))?;
    reader.unread();
    Ok(Cursor::new(&line).fields().count().max(2) - 1)
}

struct Body<'a> {
    rank: usize,
    shape: Option<Shape>,
    base: u64,
    values: Values<'a>,
}

impl Grammar for Body<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn fields(&self) -> usize {
        self.rank + 1
    }

    #[inline]
    fn entry(&self, line: &mut Cursor<'_>, batch: &mut Batch) -> Result<()> {
        for (axis, column) in batch.columns.iter_mut().enumerate() {
            let written = line.unsigned("the index")?;
            let index = written.checked_sub(self.base).ok_or_else(|| {
                err!(
                    InvalidInput,
                    "an index is 0, but they count from 1; for a 0-based file set the option `index_base` to 0"
                )
            })?;
            let len = self.shape.as_ref().map_or(u64::MAX, |shape| shape[axis]);
            ensure!(
                index < len,
                InvalidInput,
                "index {written} is out of range for axis {axis} of length {len}"
            );
            column.push(index);
        }
        batch.values.extend_from_slice(self.values.read(line)?.as_bytes());
        Ok(())
    }
}
