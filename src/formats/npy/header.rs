//! The header of a `.npy` file: a Python dictionary of three known keys.
//!
//! Only that grammar is parsed, without recursion, so no header can exhaust the stack or the memory.

use std::io::Read;

use crate::{
    DType, Shape,
    error::{Result, ensure, err},
    formats::{
        input::{read_array, read_vec},
        raw::Raw,
    },
};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
const MAX_LEN: u32 = 1 << 20;
/// NumPy pads the header so that the data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's codes for our types. It has none for `bf16` and the 8-bit floats.
const CODES: &[(&str, DType)] = &[
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

/// NumPy's code for a type, without its byte order.
fn code_of(dtype: DType) -> Option<String> {
    match dtype.time_unit() {
        Some(unit) => Some(format!("{}8[{}]", if dtype.is_datetime() { 'M' } else { 'm' }, unit.name())),
        None => CODES.iter().find(|(_, known)| *known == dtype).map(|(code, _)| (*code).to_owned()),
    }
}

pub(in crate::formats) struct Header {
    /// The type as NumPy spells it, such as `<f4`.
    pub descr: String,
    pub is_column_major: bool,
    pub shape: Vec<u64>,
}

impl Header {
    /// The header of a row-major, little-endian array.
    pub fn of(dtype: DType, shape: &[u64]) -> Result<Self> {
        let code = code_of(dtype).ok_or_else(|| {
            err!(
                Unsupported,
                "NumPy has no {dtype}; convert it with the option `dtype`, or export as safetensors"
            )
        })?;
        let order = if dtype.width() == 1 { '|' } else { '<' };
        Ok(Self { descr: format!("{order}{code}"), is_column_major: false, shape: shape.to_vec() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let lengths: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        let shape = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
        let order = if self.is_column_major { "True" } else { "False" };
        let text = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({shape}), }}", self.descr);
        let before = MAGIC.len() + 4;
        let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        let padded = format!("{text:<0$}\n", len - 1);
        [&MAGIC[..], &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat()
    }

    /// Reads exactly the header, which leaves `reader` at the data.
    pub fn read(reader: &mut impl Read) -> Result<Self> {
        ensure!(read_array(reader)? == *MAGIC, InvalidInput, "it is not an npy file: it lacks NumPy's magic");
        let len = match read_array(reader)? {
            [1, 0] => u16::from_le_bytes(read_array(reader)?).into(),
            [2 | 3, 0] => u32::from_le_bytes(read_array(reader)?),
            [major, minor] => return Err(err!(Unsupported, "npy version {major}.{minor} is not supported")),
        };
        ensure!(len <= MAX_LEN, InvalidInput, "the npy header declares {len} bytes; the limit is {MAX_LEN}");
        let bytes = read_vec(reader, len.into())?;
        let text = String::from_utf8_lossy(&bytes);
        Literal(&text).header().ok_or_else(|| {
            let start: String = text.trim().chars().take(200).collect();
            err!(InvalidInput, "the npy header is malformed: {start:?}")
        })
    }

    /// The layout of the data, if it is of numbers that a tensor can hold.
    pub fn numeric(&self) -> Result<Raw> {
        let code = self.descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(&self.descr);
        let code = if code == "?" { "b1" } else { code };
        let &dtype =
            DType::ALL.iter().find(|&&known| code_of(known).as_deref() == Some(code)).ok_or_else(|| {
                let what = match code.chars().next() {
                    Some('[') => "structured records",
                    Some('O') => "pickled Python objects, which are never loaded",
                    Some('S' | 'U' | 'a') => "strings, which only a group can hold",
                    Some('M' | 'm') => "dates or durations whose unit is missing, or is a multiple",
                    Some('V') => "raw bytes",
                    _ => "no type that a tensor can hold",
                };
                let descr: String = self.descr.chars().filter(|char| !char.is_control()).take(200).collect();
                err!(Unsupported, "dtype {descr} is not supported: it is {what}")
            })?;
        let is_column_major = self.is_column_major;
        let is_big_endian = self.descr.starts_with('>');
        Ok(Raw { dtype, shape: Shape::new(&self.shape)?, is_column_major, is_big_endian })
    }
}

/// What is left of a Python literal.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn header(mut self) -> Option<Header> {
        let mut descr = None;
        let mut order = None;
        let mut shape = None;
        self.sequence("{", "}", |this| {
            let key = this.string()?;
            this.eat(":")?;
            let is_new = match key {
                "descr" => descr.replace(this.string().or_else(|| this.list())?).is_none(),
                "fortran_order" => order.replace(this.boolean()?).is_none(),
                "shape" => shape.replace(this.lengths()?).is_none(),
                _ => false,
            };
            is_new.then_some(())
        })?;
        self.0.trim().is_empty().then_some(())?;
        Some(Header { descr: descr?.to_owned(), is_column_major: order?, shape: shape? })
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn sequence(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open)?;
        while self.eat(close).is_none() {
            item(self)?;
            if self.eat(",").is_none() {
                return self.eat(close);
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote).is_some())?;
        let (string, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(string)
    }

    /// The text of a record type, which is only ever shown.
    fn list(&mut self) -> Option<&'a str> {
        let rest = Some(self.0.trim_start()).filter(|rest| rest.starts_with('['))?;
        let (list, rest) = rest.split_at(rest.rfind(']')? + 1);
        self.0 = rest;
        Some(list)
    }

    fn boolean(&mut self) -> Option<bool> {
        self.eat("True").map(|()| true).or_else(|| self.eat("False").map(|()| false))
    }

    fn lengths(&mut self) -> Option<Vec<u64>> {
        let mut lengths = Vec::new();
        self.sequence("(", ")", |this| {
            let text = this.0.trim_start();
            let (digits, rest) = text.split_at(text.find(|char: char| !char.is_ascii_digit())?);
            // Python 2 wrote its long integers as `2L`.
            this.0 = rest.strip_prefix('L').unwrap_or(rest);
            digits.parse().ok().map(|len| lengths.push(len))
        })?;
        Some(lengths)
    }
}
