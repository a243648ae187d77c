//! Import and export of all the arrays of a file at once, as a group.

use std::path::{Path, PathBuf};

use super::{
    ExportOptions, Format, ImportOptions, check_target,
    export::Export,
    import::{Import, in_transaction},
    npz,
    progress::Meter,
    safetensors,
    staging::StagedFile,
};
use crate::{
    Group, GroupTransaction, Location, Member, MemberInfo, MemberSchema,
    error::{Error, Result, ensure, err},
    exec,
};

/// Whether a source has several arrays of which `options` pick none, so that it takes [`import_group`].
///
/// # Errors
/// As for [`import`](super::import()).
pub async fn holds_several(source: impl AsRef<Path>, options: &ImportOptions) -> Result<bool> {
    let source = source.as_ref().to_owned();
    let ImportOptions { format, name, .. } = options.clone();
    exec::blocking(move || {
        let look = || match Format::of_source(&source, format)? {
            Format::Npz if name.is_none() => npz::holds_several(&source),
            Format::Safetensors if name.is_none() => safetensors::holds_several(&source),
            #[cfg(feature = "zarr")]
            Format::Zarr => super::zarr::holds_several(&source, name.as_deref()),
            _ => Ok(false),
        };
        look().map_err(|error| error.context(format_args!("cannot import {}", source.display())))
    })
    .await
}

/// Reads a Zarr hierarchy, or all the arrays of a safetensors or npz file, into a new group, as one commit.
///
/// The options apply to every array, except that the name picks a group inside a Zarr store.
///
/// # Errors
/// As for [`import`](super::import()), and `InvalidInput` for a source that is one array.
pub async fn import_group(
    source: impl AsRef<Path>,
    location: impl Into<Location>,
    options: ImportOptions,
) -> Result<Group> {
    let mut group = Group::build(location, options.options.clone()).await?;
    import_group_member(source, &mut group, "", options).await?;
    group.finish().await
}

/// Like [`import_group`], into a new group at `path`, or at the empty path into the transaction's own.
///
/// If it fails, the transaction cannot commit.
///
/// # Errors
/// As for [`import_group`] and [`GroupTransaction::create_group`].
pub async fn import_group_member(
    source: impl AsRef<Path>,
    txn: &mut GroupTransaction,
    path: &str,
    options: ImportOptions,
) -> Result<()> {
    if !path.trim_matches('/').is_empty() {
        txn.create_group(path).await?;
    }
    in_transaction(source.as_ref(), txn, path, options, read_group).await
}

async fn read_group(import: Import, source: PathBuf) -> Result<()> {
    let format = Format::of_source(&source, import.options.format)?;
    let name = import.options.name.as_deref();
    format.check_options(name, import.options.index_base)?;
    ensure!(
        name.is_none() || format == Format::Zarr,
        InvalidInput,
        "the option `name` picks one array, which is no group"
    );
    match format {
        Format::Npz => npz::import_group(&source, &import).await,
        Format::Safetensors => safetensors::import_group(&source, &import).await,
        #[cfg(feature = "zarr")]
        Format::Zarr => super::zarr::import_group(&source, &import).await,
        other => Err(holds_no_group(other)),
    }
}

fn holds_no_group(format: Format) -> Error {
    #[cfg(not(feature = "zarr"))]
    if format == Format::Zarr {
        return super::format::without_zarr();
    }
    err!(
        InvalidInput,
        "the {format} format holds one array, and no group; those that do are zarr, safetensors and npz"
    )
}

/// Writes one version of a group as a Zarr hierarchy, or as a safetensors or npz file whose names are the members' paths.
///
/// Zarr keeps attributes, dims and fill values. The other two spell sparse tensors out, and warn of attributes and dims that they have no place for.
///
/// # Errors
/// As for [`export`](super::export()), and `Unsupported` for a member or a name that the format cannot hold.
pub async fn export_group(group: &Group, target: impl AsRef<Path>, options: ExportOptions) -> Result<()> {
    let group = group.pinned().await?;
    let target = target.as_ref().to_owned();
    let members = group.walk().await?;
    let export = GroupExport::new(group, members, options);
    exec::offload(Box::pin(async move {
        let written = export.write(&target).await;
        written.map_err(|error| error.context(format_args!("cannot export to {}", target.display())))
    }))
    .await
}

/// The export of a group in progress.
pub(super) struct GroupExport {
    /// Pinned to one version.
    pub group: Group,
    /// Each group before what is in it.
    pub members: Vec<MemberInfo>,
    pub options: ExportOptions,
    meter: Meter,
    /// The bytes of the dense tensors that have not been started.
    later: parking_lot::Mutex<u128>,
}

fn dense_len(member: &MemberInfo) -> u128 {
    match &member.schema {
        MemberSchema::Tensor(schema) if schema.tile().is_some() => {
            schema.shape().size() * schema.dtype().width() as u128
        }
        _ => 0,
    }
}

impl GroupExport {
    fn new(group: Group, members: Vec<MemberInfo>, options: ExportOptions) -> Self {
        let later = members.iter().map(dense_len).sum::<u128>().into();
        Self { group, members, meter: Meter::new(options.progress.clone()), options, later }
    }

    async fn write(&self, target: &Path) -> Result<()> {
        let format = self.options.format.map_or_else(|| Format::of_path(target), Ok)?;
        format.check_options(None, self.options.index_base)?;
        ensure!(self.options.name.is_none(), InvalidInput, "the members of a group keep their own names");
        check_target(target)?;
        match format {
            Format::Npz | Format::Safetensors => {
                let staged = StagedFile::new(target, self.options.force)?;
                if format == Format::Npz {
                    npz::export_group(self, staged.file()).await?;
                } else {
                    safetensors::export_group(self, staged.file()).await?;
                }
                staged.publish().await?;
            }
            #[cfg(feature = "zarr")]
            Format::Zarr => super::zarr::export_group(self, target).await?,
            other => return Err(holds_no_group(other)),
        }
        self.meter.finish();
        Ok(())
    }

    /// Goes on to the member at this place in the list, which is a tensor.
    pub async fn start(&self, at: usize) -> Result<Export> {
        let member = &self.members[at];
        let view = self.group.view(&member.path).await?;
        let mut later = self.later.lock();
        *later -= dense_len(member);
        self.meter.next_array(*later);
        Ok(Export::new(view, self.meter.clone(), self.options.clone()))
    }

    /// Says which attributes and dims a flat format loses. It may have a place for the group's own attributes.
    pub async fn warn_of_labels(&self, format: &str, loses_own: bool) -> Result<()> {
        let mut labelled = Vec::from_iter((loses_own && !self.group.attributes().is_empty()).then_some("/"));
        for member in &self.members {
            let attributes = match self.group.get(&member.path).await? {
                Some(Member::Snapshot(snapshot)) => snapshot.attributes(),
                Some(Member::Text(column)) => column.attributes(),
                Some(Member::Group(group)) => group.attributes(),
                _ => continue,
            };
            if !attributes.is_empty() || member.schema.dims().is_some_and(|dims| !dims.is_empty()) {
                labelled.push(&member.path);
            }
        }
        if let Some(first) = labelled.first() {
            let others = labelled.len() - 1;
            tracing::warn!(
                "{format} has no place for the attributes or dims of {first:?} and {others} more; Zarr keeps them"
            );
        }
        Ok(())
    }
}
