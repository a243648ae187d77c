//! Attributes and the names of axes inside a transaction.

use super::Transaction;
use crate::{
    catalogue::Attributes,
    error::Result,
    repository::{Facet, Part},
    schema::{AxisNames, Value},
};

impl<T: Value> Transaction<T> {
    /// The user's attributes, as this transaction sees them.
    pub fn attributes(&self) -> Attributes {
        self.observe(|| Facet::AllAttributes);
        self.metadata.attributes.over(&self.base.attributes)
    }

    /// One attribute, as this transaction sees it.
    pub fn attribute(&self, name: &str) -> Option<&serde_json::Value> {
        self.observe(|| Facet::Attribute(name.to_owned()));
        self.metadata.attributes.get(&self.base.attributes, name)
    }

    /// Sets one attribute.
    ///
    /// A float, or a `Vec` of them, may be NaN or infinite. To put such a float inside any other value, use
    /// [`attribute::from_f64`](crate::attribute::from_f64).
    ///
    /// # Errors
    /// `LimitExceeded` if it takes more than 1 MiB as JSON. The commit fails so if they all do together.
    pub fn set_attribute(&mut self, name: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        self.draft()?;
        self.declare_write(|| Part::Facet(Facet::Attribute(name.to_owned())))?;
        self.metadata.attributes.set(name, value)
    }

    /// Removes one attribute, if it is there.
    ///
    /// # Errors
    /// `InvalidInput` if the transaction is no longer usable.
    pub fn remove_attribute(&mut self, name: &str) -> Result<()> {
        self.draft()?;
        self.declare_write(|| Part::Facet(Facet::Attribute(name.to_owned())))?;
        self.metadata.attributes.remove(name);
        Ok(())
    }

    /// Names the axes, or with no names takes those away.
    ///
    /// # Errors
    /// `InvalidInput` unless there is a name for each axis, or none.
    pub fn set_dims(&mut self, dims: impl Into<AxisNames>) -> Result<()> {
        self.draft()?;
        self.declare_write(|| Part::Facet(Facet::Dims))?;
        self.schema = self.schema.clone().with_dims(dims)?;
        self.metadata.dims = Some(self.schema.dims().clone());
        Ok(())
    }
}
