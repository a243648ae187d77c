//! The receiver of streams. Its two paths must agree, and a stream that is refused must leave nothing behind.
//!
//! The first byte of an input is the length of the chunks in which the rest arrives.

use blocktensor::{
    AnyTensor, Error, Location, Result, Scalar, block_on,
    testing::SimDisk,
    wire::{self, Destination, Received},
};
use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::{panics, probe, samples};

pub fn seeds() -> Vec<Vec<u8>> {
    let sent = async |tensor: AnyTensor| {
        [vec![7], wire::send(&tensor.view()).collect::<Vec<_>>().await.concat()].concat()
    };
    let seeds = async {
        let mut seeds = Vec::new();
        for schema in samples::schemas()? {
            seeds.push(sent(samples::build(Location::memory(), schema, 5).await?).await);
        }
        // A sender that fails puts its error in the stream.
        let disk = SimDisk::new(0);
        let tensor = samples::build(disk.location("t"), samples::schemas()?.remove(1), 5).await?;
        disk.kill();
        seeds.push(sent(tensor).await);
        Result::<_>::Ok(seeds)
    };
    block_on(seeds).unwrap()
}

pub fn run(input: &[u8]) {
    let [chunk, bytes @ ..] = input else { return };
    let chunks = |len: usize| {
        stream::iter(bytes.chunks(len).map(|chunk| Ok::<_, Error>(Bytes::copy_from_slice(chunk))))
    };
    let disk = SimDisk::new(0);
    let to =
        |folder| Destination::new(disk.location(folder)).with_options(samples::options()).with_block_size(16);
    let summary = |tensor: &AnyTensor| (tensor.schema(), tensor.fingerprint(), tensor.attributes());

    let direct = block_on(wire::receive::<Scalar>(chunks(usize::from(*chunk) + 1), to("direct")));
    let whole = block_on(wire::receive::<Scalar>(chunks(usize::MAX), to("whole")));
    assert_eq!(
        direct.as_ref().map(summary).map_err(Error::kind),
        whole.as_ref().map(summary).map_err(Error::kind)
    );
    // tbon is known to panic on input that ends inside a typed array.
    let generic = panics::excused("/tbon-", || {
        block_on(async {
            let received: Received<Scalar> =
                tbon::de::try_decode(to("generic"), chunks(usize::MAX)).await.ok()?;
            received.finish().await.ok()
        })
    });
    // tbon reads every byte but 1 as `false`, and the generic path cannot see that it did.
    if !direct.as_ref().is_err_and(|error| error.message().contains("expected a bool")) {
        assert_eq!(direct.as_ref().ok().map(summary), generic.flatten().as_ref().map(summary), "{direct:?}");
        assert!(direct.is_ok() || disk.list("/").unwrap().is_empty());
    }
    if let Ok(tensor) = direct {
        block_on(probe::use_fully(&tensor));
    }
}
