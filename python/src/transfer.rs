//! Import, export, send and receive. `blocktensor._transfer` checks the arguments and adapts files to chunks.

use std::{iter, path::PathBuf, pin::pin};

use blocktensor::{
    Error, ErrorKind, Result,
    formats::{self, ExportOptions, ImportOptions, Progress},
    wire::{self, Destination, Limits},
};
use bytes::Bytes;
use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc,
    future::{Either, select},
    stream,
};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyIterator},
};

use crate::{
    Object, dtype,
    error::OrRaise,
    group::GroupHandle,
    iterator::Items,
    origin::Place,
    run::{run, wait},
    schema::Blocking,
    tensor::Tensor,
    view::View,
};

/// Runs a future that calls back into Python. An exception there stops it, and is raised as it is.
pub struct Callbacks {
    sender: mpsc::UnboundedSender<PyErr>,
    receiver: mpsc::UnboundedReceiver<PyErr>,
}

impl Callbacks {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded();
        Self { sender, receiver }
    }

    fn progress(&self, report: Py<PyAny>) -> Progress {
        let failures = self.sender.clone();
        Progress::new(move |done, total| {
            if let Err(error) = Python::attach(|py| report.call1(py, (done, total))) {
                drop(failures.unbounded_send(error));
            }
        })
    }

    /// The items of an iterator of `bytes`.
    pub fn chunks(&self, chunks: Py<PyIterator>) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        let failures = self.sender.clone();
        let copy = |chunk: Object<'_>| Ok(Bytes::copy_from_slice(chunk.cast::<PyBytes>()?.as_bytes()));
        stream::iter(iter::from_fn(move || {
            let next = Python::attach(|py| Some(chunks.bind(py).clone().next()?.and_then(copy)))?;
            Some(next.map_err(|error| {
                drop(failures.unbounded_send(error));
                Error::new(ErrorKind::Io, "the source raised an exception")
            }))
        }))
    }

    pub fn run<T: Send>(
        mut self,
        py: Python<'_>,
        work: impl Future<Output = Result<T>> + Send,
    ) -> PyResult<T> {
        wait(py, async {
            match select(self.receiver.select_next_some(), pin!(work)).await {
                Either::Left((error, _)) => Err(error),
                Either::Right((outcome, failure)) => failure.now_or_never().map_or(Ok(outcome), Err),
            }
        })??
        .or_raise()
    }
}

/// The fields of `blocktensor._transfer.FileOptions`.
#[derive(FromPyObject)]
pub struct FileOptions<'py> {
    format: Option<String>,
    name: Option<String>,
    dtype: Option<Object<'py>>,
    index_base: Option<u64>,
    progress: Option<Py<PyAny>>,
}

/// The fields of `blocktensor._transfer.Import`.
#[derive(FromPyObject)]
pub struct Import<'py> {
    pub source: PathBuf,
    file: FileOptions<'py>,
    blocking: Blocking<'py>,
    shape: Option<Vec<u64>>,
    duplicates: String,
}

impl Import<'_> {
    /// The file, and how to read it into `place`.
    pub fn prepare(
        self,
        py: Python<'_>,
        place: &Place,
        callbacks: &Callbacks,
    ) -> PyResult<(PathBuf, ImportOptions)> {
        let Self { source, file, blocking, shape, duplicates } = self;
        let dtype = file.dtype.as_ref().map(dtype::from_python).transpose()?;
        let mut options = ImportOptions::default()
            .with_schema_options(blocking.into_options(dtype)?)
            .with_duplicates(duplicates.parse().or_raise()?)
            .with_options(place.prepare(py)?);
        if let Some(format) = file.format {
            options = options.with_format(format.parse().or_raise()?);
        }
        if let Some(name) = file.name {
            options = options.with_name(name);
        }
        if let Some(dtype) = dtype {
            options = options.with_dtype(dtype);
        }
        if let Some(index_base) = file.index_base {
            options = options.with_index_base(index_base);
        }
        if let Some(report) = file.progress {
            options = options.with_progress(callbacks.progress(report));
        }
        if let Some(shape) = shape {
            options = options.with_shape(shape);
        }
        Ok((source, options))
    }
}

#[pyfunction]
pub fn import_file<'py>(py: Python<'py>, task: Import<'py>, place: Place) -> PyResult<Bound<'py, Tensor>> {
    let callbacks = Callbacks::new();
    let (source, options) = task.prepare(py, &place, &callbacks)?;
    let tensor = callbacks.run(py, formats::import(source, &place.location, options))?;
    Tensor::wrap(py, place, tensor)
}

impl FileOptions<'_> {
    fn for_export(self, force: bool, callbacks: &Callbacks) -> PyResult<ExportOptions> {
        let mut options = ExportOptions::default().with_force(force);
        if let Some(format) = self.format {
            options = options.with_format(format.parse().or_raise()?);
        }
        if let Some(name) = self.name {
            options = options.with_name(name);
        }
        if let Some(dtype) = self.dtype {
            options = options.with_dtype(dtype::from_python(&dtype)?);
        }
        if let Some(index_base) = self.index_base {
            options = options.with_index_base(index_base);
        }
        if let Some(report) = self.progress {
            options = options.with_progress(callbacks.progress(report));
        }
        Ok(options)
    }
}

#[pyfunction]
pub fn export(
    py: Python<'_>,
    view: &View,
    target: PathBuf,
    file: FileOptions<'_>,
    force: bool,
) -> PyResult<()> {
    let callbacks = Callbacks::new();
    let options = file.for_export(force, &callbacks)?;
    callbacks.run(py, formats::export(&*view.selected(py)?, target, options))
}

#[pyfunction]
pub fn check_export_target(target: PathBuf) -> PyResult<()> {
    formats::check_target(target).or_raise()
}

#[pyfunction]
pub fn export_group(
    py: Python<'_>,
    group: &GroupHandle,
    target: PathBuf,
    file: FileOptions<'_>,
    force: bool,
) -> PyResult<()> {
    let callbacks = Callbacks::new();
    let options = file.for_export(force, &callbacks)?;
    callbacks.run(py, formats::export_group(group.engine(py)?, target, options))
}

/// The chunks of a stream. A failure to read is in them, for the receiver, and is raised after the last.
pub fn send(py: Python<'_>, view: &View) -> PyResult<Items> {
    let mut sending = wire::send(&*view.selected(py)?);
    let mut outcome = Some(sending.outcome());
    Ok(Items::new(move |py| match wait(py, sending.next())? {
        Some(chunk) => Ok(Some(PyBytes::new(py, &chunk).into_any())),
        None => outcome.take().map_or(Ok(()), |outcome| run(py, outcome)).map(|()| None),
    }))
}

pub fn limits(max_elements: Option<u64>) -> Limits {
    max_elements.map_or_else(Limits::default, |most| Limits::default().with_max_elements(most))
}

#[pyfunction]
pub fn receive<'py>(
    py: Python<'py>,
    chunks: Py<PyIterator>,
    place: Place,
    blocking: Blocking<'py>,
    max_elements: Option<u64>,
) -> PyResult<Bound<'py, Tensor>> {
    let blocking = blocking.into_options(None)?;
    let mut destination = Destination::new(&place.location)
        .with_options(place.prepare(py)?)
        .with_limits(limits(max_elements))
        .with_compression(blocking.compression.unwrap_or_default());
    if let Some(size) = blocking.block_size {
        destination = destination.with_block_size(size);
    }
    if let Some(tile) = blocking.tile {
        destination = destination.with_tile(tile);
    }
    let callbacks = Callbacks::new();
    let chunks = callbacks.chunks(chunks);
    let tensor = callbacks.run(py, wire::receive(chunks, destination))?;
    Tensor::wrap(py, place, tensor)
}
