//! Reads a `.tns` file, with or without the Tensor Toolbox's header.

use std::{io::Seek, path::Path};

use crate::{
    Kind, NewTensor, Scalar, Shape,
    error::{Result, ensure, err},
    formats::{
        import::{Batch, Description, Import},
        text::{Choice, Cursor, Entries, Field, Grammar, Reader, Values, with_fitting_type},
    },
};

/// The Tensor Toolbox gives its other kinds of file the same extension.
const OTHER_DIALECTS: &[&str] = &["ktensor", "ttensor", "tensor", "matrix"];

pub(in crate::formats) async fn import(source: &Path, import: &Import) -> Result<NewTensor<Scalar>> {
    with_fitting_type(source, import, |source, import, choice| Box::pin(read(source, import, choice))).await
}

async fn read(source: &Path, import: &Import, choice: &Choice) -> Result<NewTensor<Scalar>> {
    let mut reader = Reader::open(source, import)?;
    let first = reader.data_line()?.unwrap_or_default().to_ascii_lowercase();
    let words: Vec<_> = Cursor::new(&first).fields().collect();
    if let Some(dialect) = OTHER_DIALECTS.iter().find(|dialect| words == [dialect.as_bytes()]) {
        return Err(err!(
            Unsupported,
            "it is a Tensor Toolbox {dialect}, not a list of coordinates (sptensor)"
        ));
    }
    let (shape, declared) = if words == [b"sptensor"] {
        let (shape, count) = toolbox_header(&mut reader).map_err(|error| reader.blame(error))?;
        (Some(shape), Some(count))
    } else {
        reader.unread();
        (import.options.shape.as_ref().map(Shape::new).transpose()?, None)
    };
    ensure!(
        shape.is_some() || !words.is_empty(),
        InvalidInput,
        "it has no entries, so give the option `shape`"
    );
    let rank = shape.as_ref().map_or_else(|| words.len().max(2) - 1, Shape::rank);
    Shape::new(vec![1; rank]).map_err(|error| error.context("in the first entry"))?;
    let base = import.options.index_base.unwrap_or(1);
    let body = Body { rank, shape, base, values: Values::new(Field::Unstated, choice) };
    let describe = |shape| Description { kind: Kind::Sparse, dtype: body.values.dtype, shape };
    let mut entries = Entries::new(reader, &body, declared);
    if let Some(shape) = &body.shape {
        return import.load(&describe(shape.clone()), &mut entries).await;
    }

    // Only the last line settles the shape. Keeping the parsed entries is cheaper than parsing them twice.
    let (mut file, mut lengths, mut batches) = (import.scratch_file()?, vec![0; rank], 0);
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

/// Reads the lines after `sptensor`: the rank, the shape and the number of entries.
fn toolbox_header(reader: &mut Reader) -> Result<(Shape, u64)> {
    let mut numbers = |what: &str, count: u64| {
        let line = reader.data_line()?.ok_or_else(|| err!(InvalidInput, "the file ends before {what}"))?;
        let mut cursor = Cursor::new(&line);
        let found = cursor.clone().fields().count() as u64;
        ensure!(found == count, InvalidInput, "expected {count} fields for {what}, found {found}");
        (0..count).map(|_| cursor.unsigned(what)).collect::<Result<Vec<_>>>()
    };
    let rank = numbers("the rank", 1)?[0];
    let shape = Shape::new(numbers("the shape", rank)?)?;
    let count = numbers("the number of entries", 1)?[0];
    reader.check_count(count.into(), shape.rank() + 1)?;
    Ok((shape, count))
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
