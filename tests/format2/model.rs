//! A version of a store as plain data, which can be written, read back and compared bit for bit.

use std::collections::BTreeMap;

use blocktensor::{
    GroupTransaction, Kind, Member, MemberSchema, Result, Scalar, Schema, TextSchema, Transaction,
};
use futures::TryStreamExt;
use serde_json::{Value, json};

/// The nodes of one version by path. The root's is empty.
pub type Contents = BTreeMap<String, Node>;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub schema: MemberSchema,
    pub attributes: Value,
    /// By row-major offset: every element if it is dense, and otherwise those that are not zero or empty.
    pub values: BTreeMap<u128, Vec<u8>>,
}

impl Node {
    pub fn group() -> Self {
        Self { schema: MemberSchema::Group, attributes: json!({}), values: BTreeMap::new() }
    }

    pub fn dense<const N: usize>(schema: Schema, value: impl Fn(u128) -> [u8; N]) -> Self {
        let offsets = 0..schema.shape().size();
        Self::tensor(schema, offsets.map(|offset| (offset, value(offset))))
    }

    pub fn tensor<const N: usize>(schema: Schema, values: impl IntoIterator<Item = (u128, [u8; N])>) -> Self {
        let values = values.into_iter().map(|(offset, value)| (offset, value.to_vec())).collect();
        Self { schema: MemberSchema::Tensor(schema), attributes: json!({}), values }
    }

    pub fn text(schema: TextSchema, strings: impl IntoIterator<Item = (u128, impl Into<String>)>) -> Self {
        let values = strings.into_iter().map(|(offset, text)| (offset, text.into().into_bytes())).collect();
        Self { schema: MemberSchema::Text(schema), attributes: json!({}), values }
    }

    pub fn with_attributes(self, attributes: Value) -> Self {
        Self { attributes, ..self }
    }

    /// Changes elements of an `i32` tensor.
    pub fn with_elements(mut self, changes: impl IntoIterator<Item = (u128, i32)>) -> Self {
        let is_sparse = self.tensor_schema().kind() == Kind::Sparse;
        for (offset, value) in changes {
            if is_sparse && value == 0 {
                self.values.remove(&offset);
            } else {
                self.values.insert(offset, value.to_le_bytes().to_vec());
            }
        }
        self
    }

    pub fn tensor_schema(&self) -> &Schema {
        match &self.schema {
            MemberSchema::Tensor(schema) => schema,
            other => panic!("{other:?} is not a tensor"),
        }
    }

    /// Reads a member of a snapshot.
    pub async fn read(member: &Member) -> Result<Self> {
        let mut values = BTreeMap::new();
        let (schema, attributes) = match member {
            Member::Snapshot(tensor) => {
                let mut elements = tensor.elements();
                while let Some((coord, value)) = elements.try_next().await? {
                    values.insert(offset_of(&coord, tensor.shape()), value.as_bytes().to_vec());
                }
                (MemberSchema::Tensor(tensor.schema()), tensor.attributes())
            }
            Member::Text(column) => {
                let strings = (0..).zip(column.read(..).await?).filter(|(_, text)| !text.is_empty());
                values.extend(strings.map(|(offset, text)| (offset, text.into_bytes())));
                (MemberSchema::Text(column.schema()), column.attributes())
            }
            Member::Group(group) => (MemberSchema::Group, group.attributes()),
            other => panic!("{other:?} is not in a snapshot"),
        };
        Ok(Self { schema, attributes: (*attributes).clone().into(), values })
    }

    /// Writes the values and attributes of a tensor.
    pub async fn write(&self, txn: &mut Transaction<Scalar>) -> Result<()> {
        let schema = self.tensor_schema();
        let coords: Vec<_> = self.values.keys().map(|&offset| coord_of(offset, schema.shape())).collect();
        let values = self.values.values().map(|bytes| Scalar::from_bytes(schema.dtype(), bytes));
        txn.set_points(&coords, &values.collect::<Result<Vec<_>>>()?).await?;
        for (name, value) in self.attributes.as_object().unwrap() {
            txn.set_attribute(name, value.clone())?;
        }
        Ok(())
    }

    /// Creates it at `path`, or gives the root its attributes.
    pub async fn insert(&self, txn: &mut GroupTransaction, path: &str) -> Result<()> {
        match &self.schema {
            MemberSchema::Tensor(schema) => {
                let mut tensor = txn.create_tensor(path, schema.clone()).await?;
                return self.write(&mut tensor).await;
            }
            MemberSchema::Text(schema) => {
                let mut strings = vec![""; schema.shape().size() as usize];
                for (&offset, bytes) in &self.values {
                    strings[offset as usize] = std::str::from_utf8(bytes).unwrap();
                }
                txn.create_text(path, schema.clone()).await?.write(.., &strings).await?;
            }
            _ if path.is_empty() => {}
            _ => txn.create_group(path).await?,
        }
        for (name, value) in self.attributes.as_object().unwrap() {
            txn.set_attribute(path, name, value.clone()).await?;
        }
        Ok(())
    }
}

fn offset_of(coord: &[u64], shape: &[u64]) -> u128 {
    coord.iter().zip(shape).fold(0, |offset, (&index, &len)| offset * u128::from(len) + u128::from(index))
}

pub fn coord_of(mut offset: u128, shape: &[u64]) -> Vec<u64> {
    let mut coord = shape.to_vec();
    for index in coord.iter_mut().rev() {
        let len = u128::from(*index);
        *index = (offset % len) as u64;
        offset /= len;
    }
    coord
}
