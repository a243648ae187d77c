//! Reads the value of an entry as the tensor's type, and finds a type that holds a file's integers exactly.

use std::{path::Path, sync::OnceLock};

use futures::future::BoxFuture;

use super::{Cursor, quote, token};
use crate::{
    DType, NewTensor, Scalar,
    error::{Result, err},
    formats::{import::Import, number::Number},
};

/// What a file says that its values are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::formats) enum Field {
    /// Absent: every entry is 1.
    Pattern,
    Integer,
    Unsigned,
    Real,
    /// Two fields.
    Complex,
    /// The file does not say.
    Unstated,
}

impl Field {
    /// The fields that one value takes.
    pub fn width(self) -> usize {
        match self {
            Self::Pattern => 0,
            Self::Complex => 2,
            _ => 1,
        }
    }

    fn dtype(self) -> DType {
        match self {
            Self::Integer => DType::I64,
            Self::Unsigned => DType::U64,
            Self::Complex => DType::Complex128,
            Self::Pattern | Self::Real | Self::Unstated => DType::F64,
        }
    }
}

/// The choice of a type for one reading of a file.
pub(in crate::formats) struct Choice {
    dtype: Option<DType>,
    /// Whether the caller chose it.
    is_fixed: bool,
    /// A type that would hold an integer which this one did not.
    better: OnceLock<DType>,
}

/// One reading of a file, from its start.
type Reading = for<'a> fn(&'a Path, &'a Import, &'a Choice) -> BoxFuture<'a, Result<NewTensor<Scalar>>>;

/// Runs `read`, and runs it again with a wider type if it met an integer that its own guess could not hold.
pub(in crate::formats) async fn with_fitting_type(
    source: &Path,
    import: &Import,
    read: Reading,
) -> Result<NewTensor<Scalar>> {
    let dtype = import.options.dtype;
    let mut choice = Choice { dtype, is_fixed: dtype.is_some(), better: OnceLock::new() };
    loop {
        let error = match read(source, import, &choice).await {
            Ok(tensor) => return Ok(tensor),
            Err(error) => error,
        };
        match (choice.better.take().filter(|_| source.is_file()), choice.dtype) {
            (Some(better), _) => choice.dtype = Some(better),
            (None, Some(tried)) if !choice.is_fixed => {
                return Err(error.context(format_args!("it has an integer that needs {tried}, but as that")));
            }
            _ => return Err(error),
        }
    }
}

/// Reads values of one field as one type.
pub(in crate::formats) struct Values<'a> {
    pub field: Field,
    pub dtype: DType,
    choice: &'a Choice,
}

impl<'a> Values<'a> {
    pub fn new(field: Field, choice: &'a Choice) -> Self {
        Self { field, dtype: choice.dtype.unwrap_or(field.dtype()), choice }
    }

    #[inline]
    pub fn read(&self, line: &mut Cursor<'_>) -> Result<Scalar> {
        let plain = match (self.field, self.dtype) {
            (Field::Real | Field::Unstated, DType::F64) => line.plain_float().map(Scalar::F64),
            (Field::Integer, DType::I64) => line.digits().map(|value| Scalar::I64(value as i64)),
            _ => None,
        };
        plain.map_or_else(|| self.read_any(line), Ok)
    }

    fn read_any(&self, line: &mut Cursor<'_>) -> Result<Scalar> {
        let dtype = self.dtype;
        match self.field {
            Field::Pattern => Number::Integer(1).convert(dtype),
            Field::Integer | Field::Unsigned => match line.digits() {
                Some(value) => self.integer(value.into()),
                None => self.integer(token::integer(line.field()?)?),
            },
            Field::Real => token::value(dtype, line.field()?),
            Field::Complex => {
                let (re, im) = (line.field()?, line.field()?);
                let imaginary = token::real(dtype, im)?;
                match Number::class(dtype) {
                    Number::Complex(..) => Number::Complex(token::real(dtype, re)?, imaginary).convert(dtype),
                    _ if token::integer(im).is_ok_and(|im| im == 0) => token::value(dtype, re),
                    _ => Err(err!(InvalidInput, "{dtype} cannot hold the imaginary part {}", quote(im))),
                }
            }
            Field::Unstated => {
                // Bare digits are an integer, which may not be rounded.
                let field = line.field()?;
                let whole = str::from_utf8(field).ok().and_then(|text| text.parse::<i128>().ok());
                match whole.filter(|whole| (i64::MIN.into()..=u64::MAX.into()).contains(whole)) {
                    Some(whole) => self.integer(whole),
                    None => token::value(dtype, field),
                }
            }
        }
    }

    fn integer(&self, value: i128) -> Result<Scalar> {
        let number = Number::Integer(value);
        number.convert(self.dtype).inspect_err(|_| {
            // Each reading moves further along this list, so there are at most three.
            let later =
                [DType::F64, DType::I64, DType::U64].into_iter().skip_while(|&dtype| dtype != self.dtype);
            let mut later = later.filter(|_| !self.choice.is_fixed);
            if let Some(better) = later.find(|&dtype| number.to(dtype).is_some()) {
                self.choice.better.get_or_init(|| better);
            }
        })
    }
}
