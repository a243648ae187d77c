//! Reads the body of a Matrix Market file, and fills in the half that a symmetry leaves out.

use std::path::Path;

use super::header::{Header, Symmetry};
use crate::{
    Kind, Scalar, Shape,
    error::{Result, ensure},
    formats::destination::NewArray,
    formats::{
        batch::Batch,
        import::{Description, Import},
        text::{Choice, Cursor, Entries, Grammar, Reader, Values, with_fitting_type},
    },
    schema::Number,
};

pub(in crate::formats) async fn import(source: &Path, import: &Import) -> Result<NewArray> {
    with_fitting_type(source, import, |source, import, choice| Box::pin(read(source, import, choice))).await
}

async fn read(source: &Path, import: &Import, choice: &Choice) -> Result<NewArray> {
    let mut reader = Reader::open(source, import)?;
    let header = Header::read(&mut reader)?;
    let body = Body { values: Values::new(header.field, choice), header: &header };
    let description = Description {
        kind: if header.is_coordinate { Kind::Sparse } else { Kind::Dense },
        dtype: body.values.dtype,
        shape: Shape::new(&header.size[..header.rank])?,
    };
    let mut entries = Entries::new(reader, &body, Some(header.entries));
    if header.is_coordinate {
        return import.load(&description, &mut entries).await;
    }
    let mut next = [body.first_row(0), 0];
    import.load(&description, &mut entries.map(|batch| Ok(body.place(&batch?.values, &mut next)))).await
}

struct Body<'a> {
    header: &'a Header,
    values: Values<'a>,
}

impl Body<'_> {
    #[inline]
    fn index(&self, line: &mut Cursor<'_>, axis: usize) -> Result<u64> {
        let what = ["the row", "the column"][axis];
        let len = self.header.size[axis];
        let index = line.unsigned(what)?;
        ensure!(index != 0, InvalidInput, "{what} is 0, but Matrix Market counts from 1");
        ensure!(index <= len, InvalidInput, "{what} {index} is out of range: the size line gives {len}");
        Ok(index - 1)
    }

    /// The value on the other side of the diagonal.
    fn mirror(&self, value: Scalar) -> Result<Scalar> {
        // Subtracting from zero, unlike negating, makes no negative zeros.
        let mirrored = match (self.header.symmetry, Number::from(value)) {
            (Symmetry::Skew, Number::Integer(value)) => Number::Integer(-value),
            (Symmetry::Skew, Number::Real(value)) => Number::Real(0.0 - value),
            (Symmetry::Skew, Number::Complex(re, im)) => Number::Complex(0.0 - re, 0.0 - im),
            (Symmetry::Hermitian, Number::Complex(re, im)) => Number::Complex(re, 0.0 - im),
            _ => return Ok(value),
        };
        mirrored.convert(value.dtype()).map_err(|error| error.context("across the diagonal"))
    }

    /// The first row that an array file lists in a column.
    fn first_row(&self, column: u64) -> u64 {
        match self.header.symmetry {
            Symmetry::General => 0,
            Symmetry::Skew => column + 1,
            Symmetry::Symmetric | Symmetry::Hermitian => column,
        }
    }

    /// Gives coordinates to the values of an array file. Under a symmetry, each is followed by its mirror.
    fn place(&self, values: &[u8], [row, column]: &mut [u64; 2]) -> Batch {
        let width = self.values.dtype.width();
        let is_mirrored = self.header.symmetry != Symmetry::General;
        let mut batch = Batch::new(self.header.rank);
        for entry in values.chunks(width * (1 + usize::from(is_mirrored))) {
            batch.push(&[*row, *column], &entry[..width]);
            if is_mirrored && row != column {
                batch.push(&[*column, *row], &entry[width..]);
            }
            *row += 1;
            if *row == self.header.size[0] {
                *row = self.first_row(*column + 1);
                *column += 1;
            }
        }
        batch
    }
}

impl Grammar for Body<'_> {
    fn rank(&self) -> usize {
        self.header.rank
    }

    fn fields(&self) -> usize {
        self.header.indices() + self.header.field.width()
    }

    #[inline]
    fn entry(&self, line: &mut Cursor<'_>, batch: &mut Batch) -> Result<()> {
        let Header { is_coordinate, is_vector, symmetry, .. } = *self.header;
        if !is_coordinate {
            let value = self.values.read(line)?;
            batch.push(&[], value.as_bytes());
            if symmetry != Symmetry::General {
                batch.push(&[], self.mirror(value)?.as_bytes());
            }
            return Ok(());
        }
        let row = self.index(line, 0)?;
        let column = if is_vector { 0 } else { self.index(line, 1)? };
        let value = self.values.read(line)?;
        batch.push(&[row, column], value.as_bytes());
        if symmetry != Symmetry::General && row != column {
            batch.push(&[column, row], self.mirror(value)?.as_bytes());
        } else if symmetry == Symmetry::Skew {
            let is_zero = value.dtype().is_zero(value.as_bytes());
            ensure!(is_zero, InvalidInput, "a skew-symmetric matrix cannot have {value} on its diagonal");
        }
        Ok(())
    }
}
