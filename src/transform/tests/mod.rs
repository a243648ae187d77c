//! Checks transforms against a plain array that holds its own offsets, and at sizes that no array could have.

mod decoding;
mod forms;
mod huge;
mod indexing;
mod model;
mod properties;

use super::Transform;
use crate::schema::Shape;

fn whole(shape: impl AsRef<[u64]>) -> Transform {
    Transform::identity(&Shape::new(shape).unwrap())
}

/// The source offset of each element of a view, in row-major order.
fn offsets(view: &Transform) -> Vec<u128> {
    let mut source = vec![0; view.source_shape().rank()];
    let offset = |at| {
        view.source_of(&view.shape().coord_of(at), &mut source);
        view.source_shape().check(&source).unwrap();
        view.source_shape().offset_of(&source)
    };
    (0..view.shape().size()).map(offset).collect()
}
