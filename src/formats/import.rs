//! Makes a tensor from what a format's reader yields: boxes of a dense array, or batches of entries.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Format, ImportOptions,
    batch::Batch,
    destination::{Destination, NewArray},
    mtx, npy, npz,
    progress::Meter,
    safetensors, tns,
};
use crate::{
    AnyTensor, AxisNames, Cast, Coo, DType, GroupTransaction, Kind, Location, Scalar, Shape,
    error::{Result, ensure, err},
    exec,
};

/// Reads a file, or a Zarr folder, into a new tensor.
///
/// If it fails, or this future is dropped, there is no tensor and the import can be run again.
///
/// # Errors
/// `InvalidInput` for a malformed source, with the line or the cause, and for a value that the chosen type would
/// change; `Unsupported` for a type or codec that is valid but cannot be read; `NotFound` if there is no such
/// source or array; `AlreadyExists` if the location holds anything.
pub async fn import(
    source: impl AsRef<Path>,
    location: impl Into<Location>,
    options: ImportOptions,
) -> Result<AnyTensor> {
    let source = source.as_ref().to_owned();
    let import = Import::new(location.into(), Destination::Tensor, options);
    exec::offload(Box::pin(async move {
        let read = async {
            let Some(NewArray::Tensor(tensor)) = import.read(&source).await? else {
                return Err(err!(Unsupported, "it is not a tensor"));
            };
            import.meter.tick().await;
            let tensor = tensor.finish().await?;
            import.meter.finish();
            Ok(tensor)
        };
        read.await.map_err(|error| error.context(format_args!("cannot import {}", source.display())))
    }))
    .await
}

/// Like [`import`], into a new member of a group, which may be text. If that fails, the transaction cannot commit.
///
/// # Errors
/// As for [`import`] and [`GroupTransaction::create_group`].
pub async fn import_member(
    source: impl AsRef<Path>,
    txn: &mut GroupTransaction,
    path: &str,
    options: ImportOptions,
) -> Result<()> {
    txn.check_vacant_at(path).await?;
    let read = async |import: Import, source: PathBuf| import.read(&source).await.map(drop);
    in_transaction(source.as_ref(), txn, path, options, read).await
}

/// Runs an import into a transaction, which a worker has meanwhile.
pub(super) async fn in_transaction<F: Future<Output = Result<()>> + Send + 'static>(
    source: &Path,
    txn: &mut GroupTransaction,
    path: &str,
    options: ImportOptions,
    read: impl FnOnce(Import, PathBuf) -> F,
) -> Result<()> {
    let options =
        options.with_options(crate::Options::default().with_budget(txn.repository.store().budget().clone()));
    let location = txn.repository.location.clone();
    let shared = Arc::new(tokio::sync::Mutex::new(txn.take()?));
    let import = Import::new(location, Destination::Member(Arc::clone(&shared), path.to_owned()), options);
    let meter = import.meter.clone();
    let outcome = exec::offload(read(import, source.to_owned())).await;
    outcome.map_err(|error| error.context(format_args!("cannot import {}", source.display())))?;
    *txn = shared.lock().await.take()?;
    meter.finish();
    Ok(())
}

/// What a source says about its array.
#[derive(Clone)]
pub(super) struct Description {
    pub kind: Kind,
    pub dtype: DType,
    pub shape: Shape,
}

/// What some sources say of an array besides.
#[derive(Default)]
pub(super) struct Labels {
    pub dims: AxisNames,
    pub fill: Option<Scalar>,
}

/// An import in progress.
#[derive(Clone)]
pub(super) struct Import {
    location: Location,
    pub destination: Destination,
    pub options: ImportOptions,
    pub meter: Meter,
}

impl Import {
    fn new(location: Location, destination: Destination, options: ImportOptions) -> Self {
        Self { location, destination, meter: Meter::new(options.progress.clone()), options }
    }

    /// The same import for what is at `name` in a source that holds many arrays. It goes to that path in the group.
    pub async fn of_member(&self, name: &str) -> Result<Self> {
        let (txn, top) = self.destination.member()?;
        ensure!(
            !name.split('/').any(str::is_empty),
            Unsupported,
            "the name {name:?} cannot be that of a member"
        );
        let path = format!("{}/{name}", top.trim_matches('/'));
        txn.lock().await.check_vacant_at(&path).await?;
        Ok(Self { destination: Destination::Member(Arc::clone(txn), path), ..self.clone() })
    }

    /// Reads one array. Text needs no finishing, and gives nothing.
    async fn read(&self, source: &Path) -> Result<Option<NewArray>> {
        let format = Format::of_source(source, self.options.format)?;
        format.check_options(self.options.name.as_deref(), self.options.index_base)?;
        match format {
            Format::Npy => npy::import(source, self).await,
            Format::MatrixMarket => mtx::import(source, self).await.map(Some),
            Format::Npz => npz::import(source, self).await,
            Format::Tns => tns::import(source, self).await.map(Some),
            Format::Safetensors => safetensors::import(source, self).await.map(Some),
            #[cfg(feature = "zarr")]
            Format::Zarr => super::zarr::import(source, self).await,
            #[cfg(not(feature = "zarr"))]
            Format::Zarr => Err(super::format::without_zarr()),
        }
    }

    /// How many bytes to hold at a time.
    pub fn batch_bytes(&self) -> usize {
        self.options.options.batch_bytes()
    }

    /// A file that vanishes when it is closed. It lies beside the tensor, as `/tmp` is often held in memory.
    pub fn scratch_file(&self) -> Result<File> {
        let beside = self.location.path().map(super::staging::folder_of).map(tempfile::tempfile_in);
        Ok(beside.and_then(Result::ok).map_or_else(tempfile::tempfile, Ok)?)
    }

    /// Refuses at once a source of few bytes that stands for more than the tensor's disk has room for.
    #[cfg(feature = "zarr")]
    pub fn check_space(&self, len: u128) -> Result<()> {
        if self.location.url().is_some() {
            return Ok(());
        }
        let free = super::staging::free_space(&self.scratch_file()?);
        // No more than a guess at what compression can save, and a generous one.
        let compression = self.options.schema.compression.unwrap_or_default();
        let ratio = if compression == crate::Compression::None { 1 } else { 1000 };
        ensure!(
            len / ratio <= free.into(),
            LimitExceeded,
            "it takes {len} bytes, and the disk has {free} free"
        );
        Ok(())
    }

    /// Starts the tensor for what the source describes, as the options amend it.
    pub async fn start(&self, source: &Description, labels: Labels) -> Result<NewArray> {
        let options = &self.options;
        let shape = &source.shape;
        if let Some(given) = &options.shape {
            ensure!(
                **given == **shape,
                InvalidInput,
                "its shape is {shape}, not the {given:?} that was given"
            );
        }
        let dtype = options.dtype.unwrap_or(source.dtype);
        let mut schema = options.schema.schema(source.kind, dtype, shape)?;
        if options.schema.dims.is_none() {
            schema = schema.with_dims(labels.dims)?;
        }
        // A fill value that the tensor cannot have is written out.
        if let Some(fill) = labels.fill.filter(|_| options.schema.fill_value().is_none()) {
            schema = schema.clone().with_fill_value(fill).unwrap_or(schema);
        }
        self.destination.start(&self.location, schema, &options.options).await
    }

    /// Fills a tensor with entries in any order.
    pub async fn load(
        &self,
        source: &Description,
        batches: &mut (dyn Iterator<Item = Result<Batch>> + Send),
    ) -> Result<NewArray> {
        let mut tensor = self.start(source, Labels::default()).await?;
        if tensor.schema().has_fill() {
            let zero = Scalar::zero(tensor.dtype());
            tensor.fill(.., zero).await?;
        }
        let batches = futures::stream::try_unfold(batches, |batches| async move {
            self.meter.tick().await;
            let Some(batch) = batches.next().transpose()? else { return Ok(None) };
            Ok(Some((Coo::from_bytes(source.dtype, &batch.columns, &batch.values)?, batches)))
        });
        tensor.write_coo_cast(source.dtype, batches, self.options.duplicates, Cast::Strict).await?;
        Ok(tensor)
    }
}
