//! Sends a tensor or a view as a stream of `(Coord, T)` elements, and receives one.
//!
//! A stream is one destream value, `[schema, [element, …], trailer]`, which `docs/reference/streams.md` specifies. If the
//! sender fails part-way, its error travels in place of the next element, and the receiver returns it. The
//! receiver checks every coordinate, the count and the checksum before anything is committed.
//!
//! ```
//! use blocktensor::{DenseTensor, Error, Location, wire};
//! use futures::StreamExt;
//!
//! # blocktensor::block_on(async {
//! let field = DenseTensor::<f32>::create(Location::memory(), [4, 4]).await?;
//! field.set([1, 2], 1.5).await?;
//!
//! let bytes = wire::send(&field.view()).map(Ok::<_, Error>);
//! let copy = wire::receive::<f32>(bytes, wire::Destination::new(Location::memory())).await?;
//! assert_eq!(copy.get([1, 2]).await?, 1.5);
//! # Ok::<(), Error>(())
//! # })?;
//! # Ok::<(), Error>(())
//! ```
//!
//! There are two paths, which give the same bytes:
//!
//! - [`send`], [`send_to`], [`receive`], [`receive_from`] and [`receive_into`] speak tbon directly, a batch at a
//!   time. They are far faster, and safe on any input. **Use them for bytes that you do not trust.**
//! - Tensors, snapshots and views implement [`destream::IntoStream`], and tensors and [`Received`] implement
//!   [`destream::FromStream`] with a [`Destination`] as the context. These nest in a host's own message and work
//!   with any destream encoding, but are only as safe as its decoder: tbon's buffers an unterminated string
//!   without limit, and panics on input that ends inside a typed array.
//!
//! [`Coord`](crate::Coord), [`Shape`](crate::Shape), [`DType`](crate::DType), [`Scalar`](crate::Scalar) and
//! [`Schema`](crate::Schema) implement destream's traits too, with no context, and come back bit for bit from tbon and JSON.

// Both paths only translate between an encoding and `format::Records`. What is sent is decided in `source`, and
// what is accepted in `check`, so they cannot disagree.
mod check;
mod destination;
mod direct;
mod format;
mod generic;
mod intake;
mod limits;
mod receive;
mod send;
mod source;

pub use bytes::Bytes;
pub use destination::Destination;
pub use generic::Received;
pub use limits::Limits;
pub use receive::{chunks, receive, receive_from, receive_into, receive_member};
pub use send::{Sending, send, send_to};
