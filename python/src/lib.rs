//! The native module `blocktensor._native`: a thin front end on the engine's public API.
//!
//! Indexing, reads and writes are here, since they must cost a microsecond or two. What is easier in Python
//! (SciPy, pickles, reprs, casts) is in the package beside this crate, and is reached through [`delegate`].

mod arrays;
mod attributes;
mod budget;
mod chunks;
mod command;
mod coo;
mod dtype;
mod error;
mod fork;
mod graph;
mod group;
mod history;
mod index;
mod indexer;
mod iterator;
mod loader;
mod mask;
mod open;
mod origin;
mod records;
mod replica;
mod run;
mod schema;
mod session;
mod snapshot;
mod tensor;
mod transaction;
mod transfer;
mod values;
mod view;
mod warnings;

use pyo3::{call::PyCallArgs, prelude::*};

/// Any Python object.
type Object<'py> = Bound<'py, PyAny>;

/// Calls `function` of the package's Python module `module`.
fn delegate<'py>(
    py: Python<'py>,
    module: &str,
    function: &str,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Object<'py>> {
    py.import(format!("blocktensor.{module}"))?.call_method1(function, arguments)
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        budget::Budget,
        chunks::ChunkGrid,
        command::{run_command, transfer_arguments},
        dtype::numpy_dtype,
        graph::Graph,
        group::{GroupHandle, GroupWriter, TextHandle},
        indexer::{Indexer, LazyIndexer},
        loader::{Epoch, Ids, Plan},
        open::{build, build_group, delete, open, open_group},
        replica::{diff, repair, salvage, sync},
        schema::Schema,
        session::{ChangeSet, Session},
        snapshot::Snapshot,
        tensor::Tensor,
        transaction::Transaction,
        transfer::{check_export_target, export, export_group, import_file, receive},
        view::View,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        crate::fork::watch(module)
    }
}
