//! Finds what a program gives where none of its operands has anything stored.
//!
//! It follows the values that each register may hold there, by running the kernels on them. So it needs no rules of
//! arithmetic, and sees for itself that zero times an array is zero unless the array holds an infinity or a NaN.

use std::{collections::BTreeSet, ops::Deref};

use super::{Content, Program, STRIP};
use crate::{
    compute::{
        kernels::Kernel,
        scratch::{Scratch, fill},
    },
    schema::DType,
};

/// A register that may hold more values than this is not followed.
const MOST_VALUES: usize = 4;

/// The one value that an output has wherever nothing is stored. Zeros of either sign count as one.
pub(in crate::compute) struct Background(Scratch);

impl Deref for Background {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// The values that a register may hold.
enum Possible<'a> {
    Few(BTreeSet<Vec<u8>>),
    /// Any of an array's.
    Many(&'a [u8]),
    Unknown,
}

impl Program {
    /// The background of each output, if they all have one.
    pub fn backgrounds(&self) -> Option<Vec<Background>> {
        let mut possible = Vec::with_capacity(self.registers.len());
        let mut stored = self.stored.iter();
        for register in &self.registers {
            let one = |value: &[u8]| Possible::Few([value.to_vec()].into());
            possible.push(match &register.content {
                Content::Stored => one(stored.next()?.source.layout.background()),
                Content::Array(array) if array.values().len() == register.dtype.width() => {
                    one(array.values())
                }
                Content::Array(array) => Possible::Many(array.values()),
                Content::Computed(kernel, inputs) => {
                    let inputs: Vec<_> =
                        inputs.iter().map(|&input| (&possible[input], self.registers[input].dtype)).collect();
                    outcomes(kernel, &inputs, register.dtype).map_or(Possible::Unknown, Possible::Few)
                }
            });
        }
        let background = |&output: &usize| {
            let Possible::Few(values) = &possible[output] else { return None };
            let is_zero = values.iter().all(|value| self.registers[output].dtype.is_zero(value));
            values
                .first()
                .filter(|_| is_zero || values.len() == 1)
                .map(|value| Background(Scratch::of(value)))
        };
        self.outputs.iter().map(background).collect()
    }

    /// The background of the first output.
    pub fn background(&self) -> Option<Background> {
        self.backgrounds()?.into_iter().next()
    }
}

/// What a kernel gives for every combination of its inputs' values, if that is a few values.
fn outcomes(kernel: &Kernel, inputs: &[(&Possible<'_>, DType)], dtype: DType) -> Option<BTreeSet<Vec<u8>>> {
    // Each input is one value, or for one of them a strip of an array.
    let mut combinations: Vec<Vec<&[u8]>> = vec![Vec::new()];
    let mut has_array = false;
    for (possible, dtype) in inputs {
        let choices: Vec<&[u8]> = match possible {
            Possible::Few(values) => values.iter().map(Vec::as_slice).collect(),
            Possible::Many(values) if !has_array => values.chunks(STRIP * dtype.width()).collect(),
            _ => return None,
        };
        has_array |= matches!(possible, Possible::Many(_));
        let extended = |earlier: &Vec<_>| {
            choices.iter().map(|&choice| [earlier, &[choice][..]].concat()).collect::<Vec<_>>()
        };
        combinations = combinations.iter().flat_map(extended).collect();
    }

    let mut found = BTreeSet::new();
    let mut operands: Vec<Scratch> = inputs.iter().map(|_| Scratch::default()).collect();
    let mut out = Scratch::default();
    for combination in combinations {
        let choices = || combination.iter().zip(inputs).map(|(choice, (_, dtype))| (choice, dtype.width()));
        let len = choices().map(|(choice, width)| choice.len() / width).max()?;
        for (operand, (choice, width)) in operands.iter_mut().zip(choices()) {
            fill(operand.resize(len * width), choice);
        }
        let operands: Vec<&[u8]> = operands.iter().map(Deref::deref).collect();
        kernel(&operands, out.resize(len * dtype.width())).ok()?;
        for value in out.chunks_exact(dtype.width()) {
            if found.contains(value) {
                continue;
            }
            found.insert(value.to_vec());
            if found.len() > MOST_VALUES {
                return None;
            }
        }
    }
    Some(found)
}
