//! The training loader. The classes that users see are in `blocktensor._training`, and wrap these.

mod epoch;
mod ids;

use blocktensor::loader::{Loader, Remainder, Share, Shuffle, State};
pub use epoch::Epoch;
pub use ids::Ids;
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    Object,
    error::OrRaise,
    fork::PerProcess,
    run::{run, wait},
    view::View,
};

/// The fields of `blocktensor._training.settings.Settings`.
#[derive(FromPyObject)]
struct Settings {
    batch_size: usize,
    seed: Option<u64>,
    chunks: Option<(u64, u64)>,
    rank: (u64, u64),
    pad: bool,
    splits: Vec<((u64, u64), bool)>,
    worker: (u64, u64),
    drop_last: bool,
    dense: bool,
    read_ahead: Option<usize>,
}

fn share((index, count): (u64, u64)) -> blocktensor::Result<Share> {
    Share::new(index, count)
}

fn evenly(pad: bool) -> Remainder {
    if pad { Remainder::Pad } else { Remainder::Drop }
}

impl Settings {
    fn apply(&self, mut loader: Loader) -> blocktensor::Result<Loader> {
        let shuffle = match (self.seed, self.chunks) {
            (None, _) => Shuffle::None,
            (Some(seed), None) => Shuffle::rows(seed),
            (Some(seed), Some((chunk_rows, buffer_rows))) => Shuffle::chunks(seed, chunk_rows, buffer_rows),
        };
        loader = loader.with_shuffle(shuffle)?.with_rank(share(self.rank)?, evenly(self.pad))?;
        for &(part, equal) in &self.splits {
            loader = loader.with_split(share(part)?, if equal { Remainder::Drop } else { Remainder::Spread });
        }
        if let Some(bytes) = self.read_ahead {
            loader = loader.with_read_ahead(bytes);
        }
        Ok(loader.with_worker(share(self.worker)?).with_drop_last(self.drop_last).with_dense(self.dense))
    }
}

/// The engine's loader, for this process and for the shapes that its sources have now. States cross as JSON.
#[pyclass(frozen, module = "blocktensor._native")]
pub struct Plan {
    loader: PerProcess<Loader>,
    /// The length of the sources.
    len: u64,
}

impl Plan {
    fn loader(&self) -> PyResult<&Loader> {
        self.loader.get_or_refuse("a plan")
    }
}

#[pymethods]
impl Plan {
    #[new]
    fn new(py: Python<'_>, sources: Vec<Py<View>>, ids: Option<&Ids>, settings: Settings) -> PyResult<Self> {
        let views = sources.iter().map(|view| view.get().selected(py)).collect::<PyResult<Vec<_>>>()?;
        let (first, others) =
            views.split_first().ok_or_else(|| PyValueError::new_err("there is no source"))?;
        let loader = run(py, async {
            let mut loader = Loader::new(first, settings.batch_size)?;
            loader = others.iter().try_fold(loader, |loader, view| loader.with_source(view))?;
            if let Some(ids) = ids {
                loader = loader.with_ids(ids.0.clone())?;
            }
            settings.apply(loader)
        })?;
        Ok(Self { loader: PerProcess::new(loader), len: first.shape()[0] })
    }

    fn batches(&self) -> PyResult<u64> {
        Ok(self.loader()?.len())
    }

    fn state(&self, epoch: u64) -> PyResult<String> {
        to_json(&self.loader()?.state(epoch))
    }

    fn check(&self, state: &str) -> PyResult<()> {
        self.loader()?.check(&parse_state(state)?).or_raise()
    }

    fn start(&self, py: Python<'_>, epoch: u64) -> PyResult<Epoch> {
        Ok(Epoch::new(run(py, self.loader()?.epoch(epoch))?, self.len))
    }

    fn resume(&self, py: Python<'_>, state: &str) -> PyResult<Epoch> {
        Ok(Epoch::new(run(py, self.loader()?.resume(&parse_state(state)?))?, self.len))
    }

    fn materialize<'py>(&self, py: Python<'py>, epoch: u64) -> PyResult<Object<'py>> {
        epoch::to_python(py, wait(py, self.loader()?.materialize(epoch))?.or_raise_reading()?, self.len)
    }
}

fn to_json(state: &State) -> PyResult<String> {
    serde_json::to_string(state).map_err(|error| PyValueError::new_err(error.to_string()))
}

fn parse_state(json: &str) -> PyResult<State> {
    serde_json::from_str(json)
        .map_err(|error| PyValueError::new_err(format!("not a loader's state: {error}")))
}
