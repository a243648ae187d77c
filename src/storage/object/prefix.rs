//! One handle's view of a tensor's prefix: its state, and the requests that every operation shares.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Display,
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{
    Attribute,
    Error::{Generic, NotFound},
    ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload, PutResult,
    client::{HttpError, HttpErrorKind},
    path::Path,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    creation::Claim,
    segment::Buffer,
    service::{Client, Service},
};
use crate::{
    error::{Error, Result, err},
    exec,
    storage::SegmentId,
};

pub(super) const HEAD: &str = "head";

/// How often a request that the client does not repeat is sent when its reply is lost.
pub(super) const ATTEMPTS: usize = 3;

/// A prefix in a bucket.
#[derive(Clone)]
pub(super) struct Prefix {
    pub service: Arc<Service>,
    pub path: Path,
    /// Its name in messages.
    pub label: String,
}

/// What a handle shares with its segment writers.
pub(super) struct Shared {
    pub prefix: Prefix,
    pub syncs: AtomicU64,
    /// The least time between two writes of the head, and when this handle may make its next.
    pub write_interval: Duration,
    pub next_head_write: Mutex<Instant>,
    /// The segments that are not uploaded yet.
    pub buffers: Mutex<HashMap<SegmentId, Buffer>>,
    pub claim: Mutex<Option<Claim>>,
}

impl Shared {
    pub(super) fn note_head_write(&self) {
        *self.next_head_write.lock() = Instant::now() + self.write_interval;
    }
}

impl Prefix {
    pub(super) fn path_of(&self, name: impl Display) -> Path {
        self.path.clone().join(name.to_string())
    }

    pub(super) fn describe(&self, name: impl Display) -> String {
        format!("{}/{name}", self.label)
    }

    pub(super) fn failed(&self, verb: &str, name: impl Display, cause: &object_store::Error) -> Error {
        self.service.explain(&format!("cannot {verb} {}", self.describe(name)), cause)
    }

    pub(super) async fn put(
        &self,
        name: &str,
        payload: PutPayload,
        mode: PutMode,
    ) -> Result<object_store::Result<PutResult>> {
        let path = self.path_of(name);
        let mut options = PutOptions::from(mode);
        if name == HEAD {
            // Google lets any cache keep a public object for an hour, unless it says otherwise.
            options.attributes.insert(Attribute::CacheControl, "no-store".into());
        }
        self.service.send(|client| async move { client.put_opts(&path, payload, options).await }).await
    }

    /// Writes an object whose name is ours alone, so that the client may retry freely.
    pub(super) async fn put_own(&self, name: &str, payload: PutPayload) -> Result<()> {
        let reply = self.put(name, payload, PutMode::Overwrite).await?;
        reply.map(drop).map_err(|cause| self.failed("write", name, &cause))
    }

    /// Reads as much of `range` as the segment has.
    pub(super) async fn read(&self, id: SegmentId, range: Range<u64>) -> Result<Bytes> {
        let path = &self.path_of(id);
        let start = range.start;
        let read = |client: Client| async move {
            if range.is_empty() {
                return client.head(path).await.map(|_| Bytes::new());
            }
            match client.get_range(path, range).await {
                // A range that starts past the end is an error, and has no kind of its own.
                Err(cause @ Generic { .. }) if cause.to_string().to_lowercase().contains("range") => {
                    if client.head(path).await?.size <= start { Ok(Bytes::new()) } else { Err(cause) }
                }
                reply => reply,
            }
        };
        self.service.send(read).await?.map_err(|cause| match cause {
            NotFound { .. } => err!(NotFound, "{} does not exist", self.describe(id)),
            cause => self.failed("read", id, &cause),
        })
    }

    /// The names and lengths of what lies directly under the prefix. A deeper prefix ends with a slash.
    pub(super) async fn list(&self) -> Result<Vec<(String, u64)>> {
        let list =
            self.service.send(|client| async move { client.list_with_delimiter(Some(&self.path)).await });
        let listing = list.await?.map_err(|cause| self.failed("list", "", &cause))?;
        // Some tools stand for a folder with an empty object named like the prefix itself.
        let name = |path: &Path| path.filename().filter(|_| *path != self.path).map(String::from);
        let objects =
            listing.objects.iter().filter_map(|object| Some((name(&object.location)?, object.size)));
        let deeper = listing.common_prefixes.iter().filter_map(|path| Some((name(path)? + "/", 0)));
        Ok(objects.chain(deeper).collect())
    }

    /// Deletes objects, many to a request where the service can. It is no error if one is already gone.
    pub(super) async fn delete(&self, names: Vec<String>) -> Result<()> {
        let mut left: BTreeSet<_> = names.iter().map(|name| self.path_of(name)).collect();
        let mut attempts = 0;
        while let Some(first) = left.first().and_then(Path::filename).map(String::from) {
            let paths = stream::iter(left.clone()).map(Ok).boxed();
            let delete =
                |client: Client| async move { Ok(client.delete_stream(paths).collect::<Vec<_>>().await) };
            let outcomes = self.service.send(delete).await?.unwrap_or_default();
            let mut failure = None;
            for outcome in outcomes {
                match outcome {
                    Ok(deleted) => {
                        left.remove(&deleted);
                    }
                    Err(NotFound { .. }) => {}
                    Err(cause) => failure = Some(cause),
                }
            }
            let Some(cause) = failure else { break };
            attempts += 1;
            // A batch can also fail for some of its keys alone, with no word on whether that will last.
            if attempts == ATTEMPTS || !matches!(cause, Generic { .. }) {
                return Err(self.failed("delete", first, &cause));
            }
        }
        Ok(())
    }
}

/// Whether a request may have reached the service, and its reply was lost.
pub(super) fn reply_was_lost(cause: &object_store::Error) -> bool {
    std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<HttpError>())
        .last()
        .is_some_and(|cause| !matches!(cause.kind(), HttpErrorKind::Connect | HttpErrorKind::Request))
}

/// Runs `job` on a thread of its own. On the runtime, hashing a segment would stall other tasks; on the
/// blocking pool, the workers that wait for the job could leave it no thread.
pub(super) fn background(runtime: Handle, job: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    let span = tracing::Span::current();
    let run = move || {
        let _entered = (runtime.enter(), span.enter());
        exec::block_on(job);
    };
    Ok(thread::Builder::new().name("blocktensor-upload".into()).spawn(run).map(drop)?)
}
