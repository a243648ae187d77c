//! Syncing, comparing, repairing and salvaging. The package's functions check their arguments and call these.

use blocktensor::{
    Member,
    replica::{self, MemberDiff, RepairOptions, SalvageOptions, SyncOptions},
};
use pyo3::{prelude::*, types::PyTuple};

use crate::{
    Object,
    group::{GroupHandle, TextHandle, member_info},
    origin::Place,
    records::{self, record},
    run::run,
    view::View,
};

#[pyfunction]
pub fn sync(
    py: Python<'_>,
    source: Place,
    target: Place,
    force: bool,
    dry_run: bool,
) -> PyResult<Object<'_>> {
    source.prepare(py)?;
    let options =
        SyncOptions::default().with_options(target.prepare(py)?).with_force(force).with_dry_run(dry_run);
    let sent = run(py, replica::sync_with(source.location, target.location, options))?;
    record!(
        py,
        SyncReport { version: sent.version, versions: sent.versions, blocks: sent.blocks, bytes: sent.bytes }
    )
}

#[pyfunction]
pub fn repair(py: Python<'_>, place: Place, replica: Place) -> PyResult<Object<'_>> {
    replica.prepare(py)?;
    let options = RepairOptions::default().with_options(place.prepare(py)?);
    let report = run(py, replica::repair_with(&place.location, replica.location, options))?;
    record!(
        py,
        RepairReport {
            repaired: report.repaired,
            bytes: report.bytes,
            rolled_back_to: report.rolled_back_to,
            tags_replaced: report.tags_replaced,
            damage: records::damage(py, &report.damage)?,
        }
    )
}

#[pyfunction]
pub fn salvage<'py>(
    py: Python<'py>,
    source: Place,
    target: Place,
    version: Option<&Object<'_>>,
) -> PyResult<Object<'py>> {
    source.prepare(py)?;
    let revision = version.map(records::revision).transpose()?;
    let options = SalvageOptions::default().with_options(target.prepare(py)?).with_revision(revision);
    let report = run(py, replica::salvage_with(source.location, &target.location, options))?;
    record!(py, SalvageReport { version: report.version, damage: records::damage(py, &report.damage)? })
}

/// What `diff` compares.
#[derive(FromPyObject)]
pub enum Side<'py> {
    Tensor(PyRef<'py, View>),
    Text(PyRef<'py, TextHandle>),
    Group(PyRef<'py, GroupHandle>),
    Place(Place),
}

impl Side<'_> {
    fn member(&self, py: Python<'_>) -> PyResult<Member> {
        Ok(match self {
            Self::Tensor(view) => {
                let view = view.selected(py)?;
                view.as_snapshot().map_or_else(|| Member::Tensor(view.tensor()), Member::Snapshot)
            }
            Self::Text(text) => text.engine(py)?.into(),
            Self::Group(group) => group.engine(py)?.into(),
            Self::Place(place) => run(py, Member::open_with(&place.location, place.prepare(py)?))?,
        })
    }
}

#[pyfunction]
pub fn diff<'py>(py: Python<'py>, old: Side<'_>, new: Side<'_>) -> PyResult<Vec<Object<'py>>> {
    let describe = |difference: &MemberDiff| {
        let [old, new] =
            [&difference.old, &difference.new].map(|side| side.as_ref().map(|side| member_info(py, side)));
        record!(
            py,
            MemberDiff {
                path: &difference.path,
                old: old.transpose()?,
                new: new.transpose()?,
                attributes: PyTuple::new(py, &difference.attributes)?,
                elements: difference.elements,
            }
        )
    };
    run(py, replica::diff(old.member(py)?, new.member(py)?))?.iter().map(describe).collect()
}
