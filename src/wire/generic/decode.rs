//! `FromStream` for tensors.

use destream::de::{Decoder, Error as _, FromStream, SeqAccess};

use super::parts::{FromList, Item, List, refuse};
use crate::{
    error::{Error, Result},
    schema::{Kind, Value},
    tensor::{DenseTensor, NewTensor, SparseTensor, Tensor},
    wire::{
        Destination,
        format::{Header, Trailer},
        intake::{Intake, after_failure},
    },
};

/// A well-formed stream that has been decoded and checked, and whose tensor has not appeared yet.
///
/// Decode this in place of a [`Tensor`] that is nested in a message. A `Tensor` appears as soon as its own part of
/// the message has been checked, and a sender's failure stops the decoder, whose errors have no kind. With this, the
/// rest of the message is decoded either way, and dropping it leaves no tensor.
#[derive(Debug)]
#[must_use = "the tensor appears only when this is finished"]
pub struct Received<T: Value>(Result<NewTensor<T>>);

impl<T: Value> Received<T> {
    /// Makes the tensor appear, whole and durable.
    ///
    /// # Errors
    /// The sender's own error, with its kind and message; `AlreadyExists` if another tensor got there first.
    pub async fn finish(self) -> Result<Tensor<T>> {
        self.0?.finish().await
    }
}

impl<T: Value> FromList for Received<T> {
    /// Where the tensor goes, and the kind that it must have.
    type Context = (Destination, Option<Kind>);

    const WHAT: &'static str = "a tensor stream";

    async fn read<A: SeqAccess>((destination, kind): Self::Context, list: &mut A) -> Result<Self, A::Error> {
        let List(header) = list.expect_next::<List<Header>>(()).await?;
        if let Some(kind) = kind.filter(|&kind| kind != header.kind()) {
            return Err(A::Error::custom(format_args!("the stream is {}, not {kind}", header.kind())));
        }
        let started = destination.start(&header).await.map_err(refuse)?;
        let List(Filled { mut tensor, intake, failure }) = list.expect_next(started).await?;
        let List(trailer) = list.expect_next::<List<Trailer>>(()).await?;
        if let Some(failure) = failure {
            intake.finish_failed(trailer).map_err(|error| refuse(error.context(after_failure(&failure))))?;
            return Ok(Self(Err(failure)));
        }
        intake.finish(&mut tensor, trailer).await.map_err(refuse)?;
        Ok(Self(Ok(tensor)))
    }
}

/// A new tensor after the list of elements has gone into it.
struct Filled<T: Value> {
    tensor: NewTensor<T>,
    intake: Intake<T>,
    failure: Option<Error>,
}

impl<T: Value> FromList for Filled<T> {
    type Context = (NewTensor<T>, Intake<T>);

    const WHAT: &'static str = "the list of elements, which an error must end,";

    async fn read<A: SeqAccess>(
        (mut tensor, mut intake): Self::Context,
        list: &mut A,
    ) -> Result<Self, A::Error> {
        let form = (intake.records.rank, intake.records.dtype);
        let failure = loop {
            let item = list.next_element(form).await?;
            match item {
                Some(Item::Element(coord, value)) => intake.records.push(&coord, value.as_bytes()),
                Some(Item::Failure(error)) => break Some(error),
                None => break None,
            }
            if intake.room() == 0 {
                intake.flush(&mut tensor).await.map_err(refuse)?;
            }
        };
        Ok(Self { tensor, intake, failure })
    }
}

impl<T: Value> FromStream for Received<T> {
    type Context = Destination;

    async fn from_stream<D: Decoder>(destination: Destination, decoder: &mut D) -> Result<Self, D::Error> {
        Ok(List::<Self>::from_stream((destination, None), decoder).await?.0)
    }
}

macro_rules! impl_decoding {
    ($($type:ident => $kind:expr, $convert:expr;)+) => {$(
        /// Builds a new tensor from a stream of elements. See [`wire`](crate::wire) and [`Received`].
        impl<T: Value> FromStream for $type<T> {
            type Context = Destination;

            async fn from_stream<D: Decoder>(destination: Destination, decoder: &mut D) -> Result<Self, D::Error> {
                let List(received) = List::<Received<T>>::from_stream((destination, $kind), decoder).await?;
                received.finish().await.and_then($convert).map_err(refuse)
            }
        }
    )+};
}

impl_decoding! {
    Tensor => None, Ok;
    DenseTensor => Some(Kind::Dense), Self::try_from;
    SparseTensor => Some(Kind::Sparse), Self::try_from;
}
