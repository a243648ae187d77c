//! The primitives of every stored structure: little-endian words, LEB128 numbers and counted bytes.
//!
//! Decoding trusts nothing. It fails with `Corrupt`, or with `Unsupported` for what only a later release writes,
//! and the caller adds which structure it was reading.

use std::collections::BTreeMap;

use crate::error::{Error, Result, ensure, err};

#[cold]
pub(crate) fn malformed(what: &str) -> Error {
    err!(Corrupt, "malformed: {what}")
}

/// A structure with a stored form.
pub(crate) trait Record: Sized {
    fn put(&self, out: &mut Vec<u8>);

    fn take(input: &mut Input<'_>) -> Result<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut input = Input(bytes);
        let record = input.get()?;
        input.finish()?;
        Ok(record)
    }
}

/// The bytes that are still to be decoded.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn get<T: Record>(&mut self) -> Result<T> {
        T::take(self)
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| malformed("it ends early"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(|| malformed("it ends early"))?;
        self.0 = rest;
        Ok(*array)
    }

    /// A count of things that each take at least one byte, so that it is safe to allocate for.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.get()?;
        if count <= self.0.len() { Ok(count) } else { Err(malformed("it counts more than it holds")) }
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(malformed("bytes follow its end")) }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<u128> {
        if let [low @ ..0x80, ref rest @ ..] = *self.0 {
            self.0 = rest;
            return Ok(low.into());
        }
        // Nearly all end within a word, which takes no branch that a cold processor would mispredict.
        let word = self.0.first_chunk().map_or(u64::MAX, |word| u64::from_le_bytes(*word));
        let ends = !word & 0x8080_8080_8080_8080;
        if ends == 0 {
            return self.long_number();
        }
        self.0 = &self.0[ends.trailing_zeros() as usize / 8 + 1..];
        // Closing the gaps between digits of 7 bits leaves digits of 14, then of 28, and then the number.
        let digits = word & (ends ^ (ends - 1));
        let digits = digits & 0x007f_007f_007f_007f | (digits & 0x7f00_7f00_7f00_7f00) >> 1;
        let digits = digits & 0x0000_3fff_0000_3fff | (digits & 0x3fff_0000_3fff_0000) >> 2;
        Ok((digits & 0x0fff_ffff | digits >> 32 << 28).into())
    }

    #[cold]
    fn long_number(&mut self) -> Result<u128> {
        let mut number = 0;
        for shift in (0..128).step_by(7) {
            let [byte] = self.array()?;
            if shift == 126 && byte > 3 {
                break;
            }
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed("a number is out of range"))
    }
}

macro_rules! impl_number {
    ($($type:ty),+) => {$(
        impl Record for $type {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                let mut rest = *self;
                while rest >= 0x80 {
                    out.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                out.push(rest as u8);
            }

            #[inline]
            fn take(input: &mut Input<'_>) -> Result<Self> {
                input.number()?.try_into().map_err(|_| malformed("a number is out of range"))
            }
        }
    )+};
}
impl_number!(u32, u64, u128, usize);

impl Record for u8 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    #[inline]
    fn take(input: &mut Input<'_>) -> Result<Self> {
        input.array().map(|[byte]| byte)
    }
}

impl Record for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        match input.get::<u8>()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(malformed("a flag is neither 0 nor 1")),
        }
    }
}

impl<T: Record> Record for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

impl<T: Record> Record for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        (0..input.count()?).map(|_| input.get()).collect()
    }
}

impl<K: Record + Ord, V: Record> Record for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        (0..input.count()?).map(|_| Ok((input.get()?, input.get()?))).collect()
    }
}

impl Record for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        Self::from_utf8(input.get()?).map_err(|_| malformed("text is not UTF-8"))
    }
}

/// Fields of later releases. This one ignores them, and keeps them when it writes their record again.
pub(crate) type Extra = BTreeMap<u64, Vec<u8>>;

/// The first field of a structure whose layout a later release may change on its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edition;

impl Record for Edition {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(1);
    }

    fn take(input: &mut Input<'_>) -> Result<Self> {
        let edition: u8 = input.get()?;
        ensure!(edition == 1, Unsupported, "it is of edition {edition}, and this build reads 1");
        Ok(Self)
    }
}

/// Stores a struct as its fields, in the order given. One after a semicolon is not stored, and reads as its default.
macro_rules! record {
    ($type:ty { $($field:ident),+ $(,)? $(; $unstored:ident)? }) => {
        impl $crate::codec::Record for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::codec::Record::put(&self.$field, out);)+
            }

            fn take(input: &mut $crate::codec::Input<'_>) -> $crate::error::Result<Self> {
                Ok(Self { $($field: input.get()?,)+ $($unstored: Default::default())? })
            }
        }
    };
}
pub(crate) use record;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_come_back_and_longer_ones_are_refused() -> Result<()> {
        for number in (0..128).flat_map(|bits| [1u128 << bits, u128::MAX >> bits]) {
            assert_eq!(u128::from_bytes(&number.to_bytes())?, number);
            assert_eq!(Vec::<u128>::from_bytes(&vec![number; 9].to_bytes())?, [number; 9]);
        }
        assert!(u64::from_bytes(&(1u128 << 64).to_bytes()).is_err());
        assert!(u128::from_bytes(&[[0xff; 18].as_slice(), &[4]].concat()).is_err());
        Ok(())
    }
}
