//! The entries that a reader of a sparse format yields at a time.

use std::{
    fs::File,
    io::{Read, Write},
};

use super::input::{read_array, read_vec};
use crate::{DType, error::Result};

/// Elements with their coordinates.
pub(super) struct Batch {
    pub columns: Vec<Vec<u64>>,
    /// Little-endian.
    pub values: Vec<u8>,
}

impl Batch {
    pub fn new(rank: usize) -> Self {
        Self { columns: vec![Vec::new(); rank], values: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, coord: &[u64], value: &[u8]) {
        self.columns.iter_mut().zip(coord).for_each(|(column, &index)| column.push(index));
        self.values.extend_from_slice(value);
    }

    /// Puts the batch aside in a scratch file.
    pub fn keep(&self, file: &mut File) -> Result<()> {
        file.write_all(&(self.values.len() as u64).to_le_bytes())?;
        file.write_all(&self.values)?;
        self.columns.iter().try_for_each(|column| Ok(file.write_all(bytemuck::cast_slice(column))?))
    }

    /// Reads a batch that [`Self::keep`] wrote.
    pub fn recall(file: &mut File, rank: usize, dtype: DType) -> Result<Self> {
        let len = u64::from_le_bytes(read_array(file)?);
        let values = read_vec(file, len)?;
        let mut columns = vec![vec![0; values.len() / dtype.width()]; rank];
        for column in &mut columns {
            file.read_exact(bytemuck::cast_slice_mut(column))?;
        }
        Ok(Self { columns, values })
    }
}
