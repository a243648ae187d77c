//! Makes a tensor from what a format's reader yields: boxes of a dense array, or batches of entries.

use std::{
    fs::File,
    io::{Read, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Format, ImportOptions,
    boxes::{self, Region},
    destination::Destination,
    input::{read_array, read_vec},
    mtx, npy, npz,
    progress::Meter,
    safetensors, tns,
};
use crate::{
    AnyTensor, AxisNames, Cast, Coo, DType, GroupTransaction, Kind, Location, Scalar, Shape, Transform,
    error::{Result, ensure, err},
    exec,
    formats::destination::NewArray,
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
            tensor.finish().await.inspect(|_| import.meter.finish())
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

/// Elements with their coordinates.
pub(super) struct Batch {
    pub columns: Vec<Vec<u64>>,
    /// Little-endian.
    pub values: Vec<u8>,
}

impl Batch {
    pub fn new(rank: usize) -> Self {
        Self { columns: vec![Vec::new(); rank], values: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, coord: &[u64], value: &[u8]) {
        self.columns.iter_mut().zip(coord).for_each(|(column, &index)| column.push(index));
        self.values.extend_from_slice(value);
    }

    /// Puts the batch aside in a scratch file.
    pub fn keep(&self, file: &mut File) -> Result<()> {
        file.write_all(&(self.values.len() as u64).to_le_bytes())?;
        file.write_all(&self.values)?;
        self.columns.iter().try_for_each(|column| Ok(file.write_all(bytemuck::cast_slice(column))?))
    }

    /// Reads a batch that [`Self::keep`] wrote.
    pub fn recall(file: &mut File, rank: usize, dtype: DType) -> Result<Self> {
        let len = u64::from_le_bytes(read_array(file)?);
        let values = read_vec(file, len)?;
        let mut columns = vec![vec![0; values.len() / dtype.width()]; rank];
        for column in &mut columns {
            file.read_exact(bytemuck::cast_slice_mut(column))?;
        }
        Ok(Self { columns, values })
    }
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
    async fn start(&self, source: &Description, labels: Labels) -> Result<NewArray> {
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

    /// Prepares to fill a tensor box by box. A column-major source is read as the row-major array of its transpose.
    pub async fn copy(
        &self,
        source: &Description,
        labels: Labels,
        is_column_major: bool,
    ) -> Result<Copier<'_>> {
        let tensor = self.start(source, labels).await?;
        let rank = source.shape.rank();
        let mut order: Vec<usize> = (0..rank).collect();
        if is_column_major {
            order.reverse();
        }
        let view = Transform::identity(&source.shape).transpose(&order)?;
        let stored = tensor.schema().alignment();
        let alignment = order.iter().map(|&axis| stored[axis]).collect();
        self.meter.start(source.shape.size().saturating_mul(source.dtype.width() as u128));
        Ok(Copier { import: self, tensor, from: source.dtype, view, alignment })
    }
}

/// Fills a tensor from a dense source. Shapes and boxes are in the source's order of axes.
pub(super) struct Copier<'a> {
    import: &'a Import,
    tensor: NewArray,
    from: DType,
    view: Transform,
    /// Boxes should be made of whole tiles: partial ones are many times slower to write.
    pub alignment: Vec<u64>,
}

impl Copier<'_> {
    pub fn shape(&self) -> &Shape {
        self.view.shape()
    }

    /// Whether the tensor has `value` wherever nothing is written.
    #[cfg(feature = "zarr")]
    pub fn is_filled_with(&self, value: Scalar) -> bool {
        let cast = Cast::Strict.apply(value.as_bytes(), self.from, self.tensor.dtype());
        cast.is_ok_and(|value| self.tensor.base.content.layout.is_background(&value))
    }

    /// How many elements to hold at a time.
    pub fn room(&self) -> u64 {
        (self.import.batch_bytes() / self.from.width().max(self.tensor.dtype().width())) as u64
    }

    /// Copies the boxes, each of which `read` gives as little-endian elements in row-major order.
    pub async fn run(
        mut self,
        regions: impl Iterator<Item = Region>,
        mut read: impl FnMut(&[Range<u64>], &mut [u8]) -> Result<()>,
    ) -> Result<NewArray> {
        let mut bytes = Vec::new();
        let to = self.tensor.dtype();
        for region in regions {
            bytes.resize(boxes::volume(&region) * self.from.width(), 0);
            read(&region, &mut bytes)?;
            let part = self.view.slice(boxes::selection(&region))?;
            self.tensor.write_bytes(&part, &Cast::Strict.apply(&bytes, self.from, to)?).await?;
            self.import.meter.add(bytes.len());
            self.import.meter.tick().await;
        }
        Ok(self.tensor)
    }
}
