//! The engine's row ids. `blocktensor.RowIds` checks its arguments and calls these.

use blocktensor::loader::{RowIds, SplitMethod};
use numpy::PyReadonlyArray1;
use pyo3::{
    exceptions::{PyMemoryError, PyValueError},
    prelude::*,
};

use super::{epoch::indices, evenly, share};
use crate::{Object, error::OrRaise, iterator::Items, run::wait};

#[pyclass(frozen, eq, module = "blocktensor._native")]
#[derive(PartialEq)]
pub struct Ids(pub(super) RowIds);

#[pymethods]
impl Ids {
    #[staticmethod]
    fn of_range(start: u64, stop: u64) -> Self {
        Self(RowIds::range(start..stop))
    }

    #[staticmethod]
    fn of_array(py: Python<'_>, ids: PyReadonlyArray1<'_, u64>) -> PyResult<Self> {
        let ids = ids.as_array().to_vec();
        py.detach(|| RowIds::new(ids)).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_json(json: &str) -> PyResult<Self> {
        serde_json::from_str(json)
            .map(Self)
            .map_err(|error| PyValueError::new_err(format!("not row ids: {error}")))
    }

    fn to_json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn with_columns(&self, columns: PyReadonlyArray1<'_, u64>) -> Self {
        Self(self.0.clone().with_columns(columns.as_array().to_vec()))
    }

    fn count(&self) -> u64 {
        self.0.len()
    }

    fn is_partitioned(&self) -> bool {
        self.0.is_partitioned()
    }

    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.0.columns().map(|columns| array(py, columns.to_vec())).transpose()
    }

    /// The ids at `count` places in the order, from `start` on.
    fn take<'py>(&self, py: Python<'py>, start: u64, count: usize) -> PyResult<Object<'py>> {
        let mut ids = Vec::new();
        let too_many = |_| PyMemoryError::new_err(format!("{count} row ids cannot fit in memory"));
        ids.try_reserve_exact(count).map_err(too_many)?;
        ids.extend((start..self.0.len()).take(count).filter_map(|index| self.0.get(index)));
        array(py, ids)
    }

    fn random_split(
        &self,
        py: Python<'_>,
        fractions: Vec<f64>,
        seed: u64,
        method: &str,
    ) -> PyResult<Vec<Self>> {
        let method = match method {
            "deterministic" => SplitMethod::Deterministic,
            "multinomial" => SplitMethod::Multinomial,
            "stochastic_rounding" => SplitMethod::StochasticRounding,
            other => {
                return Err(PyValueError::new_err(format!(
                    "method must be \"deterministic\", \"multinomial\" or \"stochastic_rounding\", not {other:?}"
                )));
            }
        };
        let splits = wait(py, async { self.0.random_split(&fractions, seed, method) })?;
        Ok(splits.or_raise_reading()?.into_iter().map(Self).collect())
    }

    fn partitioned(&self, rank: (u64, u64), worker: (u64, u64), pad: bool) -> PyResult<Self> {
        self.0
            .partitioned(share(rank).or_raise()?, share(worker).or_raise()?, evenly(pad))
            .map(Self)
            .or_raise()
    }

    fn shuffle_chunks(&self, size: u64, seed: u64) -> PyResult<Items> {
        let mut chunks = self.0.shuffle_chunks(size, seed).or_raise()?;
        Ok(Items::new(move |py| {
            chunks.next().map(|ids| Ok(Bound::new(py, Self(ids))?.into_any())).transpose()
        }))
    }
}

fn array(py: Python<'_>, ids: Vec<u64>) -> PyResult<Object<'_>> {
    let largest = ids.iter().copied().max().unwrap_or(0);
    indices(py, ids, largest)
}
