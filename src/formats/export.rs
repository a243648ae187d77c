//! Gives a format's writer one version of a view, in the type that was asked for.

use std::{borrow::Cow, fs::File, ops::Range, path::Path};

use futures::TryStreamExt;

use super::{
    ExportOptions, Format, boxes, format::is_gzip_name, mtx, npy, number::convert, progress::Meter,
    staging::StagedFile,
};
use crate::{
    Coo, DType, Kind, Scalar, Stream, Value, View,
    error::{Result, ensure, err},
    exec,
};

/// Writes one version of a view to a file, or to a Zarr folder.
///
/// The target appears whole and durable. If the export fails, or this future is dropped, nothing is left and
/// whatever was at the target is unchanged.
///
/// # Errors
/// `AlreadyExists` if the target exists and `force` is not set, or if it is nothing that an export could
/// replace; `Unsupported` if the format cannot hold the type or the rank; `InvalidInput` for a value that the
/// chosen type would change; `LimitExceeded` if a dense array would not fit on the disk.
pub async fn export<T: Value>(
    view: &View<T>,
    target: impl AsRef<Path>,
    options: ExportOptions,
) -> Result<()> {
    let (view, target) = (view.typed::<Scalar>()?.pinned().await?, target.as_ref().to_owned());
    let export = Export {
        kind: view.tensor().schema().kind(),
        dtype: options.dtype.unwrap_or(view.dtype()),
        meter: Meter::new(options.progress.clone()),
        is_gzip: is_gzip_name(&target),
        view,
        options,
    };
    exec::offload(Box::pin(async move {
        let written = export.write(&target).await;
        written.map_err(|error| error.context(format_args!("cannot export to {}", target.display())))
    }))
    .await
}

/// An export in progress.
pub(super) struct Export {
    /// Pinned to one version.
    pub view: View<Scalar>,
    pub kind: Kind,
    /// The type to write, which every method here converts to.
    pub dtype: DType,
    pub is_gzip: bool,
    pub options: ExportOptions,
    pub meter: Meter,
}

impl Export {
    async fn write(&self, target: &Path) -> Result<()> {
        let format = self.options.format.map_or_else(|| Format::of_path(target), Ok)?;
        format.check_options(self.options.name.as_deref(), self.options.index_base)?;
        let staged = StagedFile::new(target, self.options.force)?;
        match format {
            Format::Npy => npy::export(self, staged.file()).await?,
            Format::MatrixMarket => mtx::export(self, staged.file()).await?,
            _ => return Err(err!(Unsupported, "this build cannot write {format}")),
        }
        staged.publish().await?;
        self.meter.finish();
        Ok(())
    }

    /// How many elements to hold at a time.
    pub fn room(&self) -> u64 {
        (self.view.batch_bytes() / self.dtype.width().max(self.view.dtype().width())) as u64
    }

    /// The unit that boxes are best made of.
    pub fn tile(&self) -> Result<Vec<u64>> {
        Ok(self.view.schema()?.tile().map_or_else(|| vec![1; self.view.shape().rank()], <[u64]>::to_vec))
    }

    /// The bytes of all the elements, zeros included.
    pub fn dense_len(&self) -> u128 {
        self.view.shape().size().saturating_mul(self.dtype.width() as u128)
    }

    /// Refuses at once to spell out more elements than the disk has room for.
    pub fn check_space(&self, file: &File) -> Result<()> {
        // Some file systems do not tell, and then the writes themselves will.
        let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0);
        let free = disk.map_or(i64::MAX as u64, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let (shape, len) = (self.view.shape(), self.dense_len());
        ensure!(
            len <= free.into(),
            LimitExceeded,
            "a dense array of shape {shape} takes {len} bytes, and the disk has {free} free; \
             export a slice, or only the nonzeros as npz or tns"
        );
        Ok(())
    }

    /// Reads one box, in row-major order.
    pub async fn read<'a>(&self, region: &[Range<u64>], buffer: &'a mut Vec<u8>) -> Result<Cow<'a, [u8]>> {
        self.read_from(&self.view, region, buffer).await
    }

    /// Reads one box of a view that was derived from [`Self::view`].
    pub async fn read_from<'a>(
        &self,
        view: &View<Scalar>,
        region: &[Range<u64>],
        buffer: &'a mut Vec<u8>,
    ) -> Result<Cow<'a, [u8]>> {
        self.meter.tick().await;
        buffer.resize(boxes::volume(region) * view.dtype().width(), 0);
        view.slice(boxes::selection(region))?.read_bytes(buffer).await?;
        self.meter.add(boxes::volume(region) * self.dtype.width());
        convert(buffer, view.dtype(), self.dtype)
    }

    /// Counts the nonzeros, and sets the meter for as many `passes` over them.
    pub async fn count(&self, passes: usize) -> Result<u64> {
        let count = match self.view.snapshot().filter(|_| self.view.transform().is_identity()) {
            Some(whole) if whole.view().shape() == self.view.shape() => whole.nonzeros(),
            _ => {
                let add = |count, batch: Coo<Scalar>| std::future::ready(Ok(count + batch.len() as u64));
                self.view.coo_batches().try_fold(0, add).await?
            }
        };
        self.meter.start(u128::from(count) * (passes * self.dtype.width()) as u128);
        Ok(count)
    }

    /// The nonzeros, in row-major order.
    pub fn nonzeros(&self) -> Stream<Coo<Scalar>> {
        let (meter, dtype) = (self.meter.clone(), self.dtype);
        Stream::new(self.view.coo_batches().and_then(move |batch| {
            let meter = meter.clone();
            async move {
                meter.add(batch.len() * dtype.width());
                meter.tick().await;
                if batch.dtype() == dtype {
                    return Ok(batch);
                }
                let columns: Vec<_> = batch.columns().collect();
                Coo::from_bytes(dtype, &columns, &convert(batch.value_bytes(), batch.dtype(), dtype)?)
            }
        }))
    }
}
