//! Finds the arrays and sparse matrices in a Zarr folder.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use super::ENCODING_TYPE;
use crate::{
    Attributes,
    error::{Result, ensure, err},
    formats::input::choose,
};

const MAX_METADATA_LEN: u64 = 64 << 20;

pub(super) enum Node {
    Array,
    /// One of AnnData's sparse matrices.
    Matrix {
        is_by_column: bool,
        attributes: Attributes,
    },
    Group,
}

impl Node {
    /// What a folder is, if it is a part of a Zarr store. Version 3 goes before version 2.
    pub fn at(folder: &Path) -> Result<Option<Self>> {
        let attributes = match json(folder, "zarr.json")? {
            Some(metadata) if metadata["node_type"] != "group" => return Ok(Some(Self::Array)),
            Some(metadata) => metadata["attributes"].clone(),
            None if json(folder, ".zarray")?.is_some() => return Ok(Some(Self::Array)),
            None if json(folder, ".zgroup")?.is_some() => json(folder, ".zattrs")?.unwrap_or_default(),
            None => return Ok(None),
        };
        let is_by_column = match attributes[ENCODING_TYPE].as_str() {
            Some("csr_matrix") => false,
            Some("csc_matrix") => true,
            _ => return Ok(Some(Self::Group)),
        };
        Ok(Some(Self::Matrix {
            is_by_column,
            attributes: attributes.as_object().cloned().unwrap_or_default(),
        }))
    }

    /// The array or matrix that `name` leads to from `root`, or without a name the only one.
    pub fn find(root: &Path, name: Option<&str>) -> Result<(PathBuf, Self)> {
        root.metadata()?;
        ensure!(root.is_dir(), InvalidInput, "a Zarr store is a folder; unpack it if it is zipped");
        let top = Self::at(root)?.ok_or_else(|| {
            err!(InvalidInput, "it is not a Zarr store: it has no zarr.json, .zarray or .zgroup")
        })?;
        let name = name.map(|name| name.trim_matches('/')).filter(|name| !name.is_empty());
        match (name, top) {
            (None, top @ (Self::Array | Self::Matrix { .. })) => return Ok((root.to_owned(), top)),
            (Some(name), Self::Array) => {
                return Err(err!(NotFound, "it is one array, with no {name:?} in it"));
            }
            _ => {}
        }
        if let Some(folder) = name.filter(|name| is_inner_path(name)).map(|name| root.join(name))
            && let Some(node @ (Self::Array | Self::Matrix { .. })) = Self::at(&folder)?
        {
            return Ok((folder, node));
        }
        let folder = root.join(choose(members(root)?, name)?);
        let node = Self::at(&folder)?.ok_or_else(|| err!(NotFound, "{} has gone", folder.display()))?;
        Ok((folder, node))
    }
}

/// Whether a name stays inside the folder that it is joined to.
pub(super) fn is_inner_path(name: &str) -> bool {
    Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

/// The paths of all the arrays and matrices under a group. Links are not followed, since they can form a loop.
pub(super) fn members(root: &Path) -> Result<Vec<String>> {
    let (mut found, mut groups) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(group) = groups.pop() {
        for entry in fs::read_dir(root.join(&group))? {
            let entry = entry?;
            let path = group.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                match Node::at(&entry.path()).map_err(|error| error.context(path.display()))? {
                    Some(Node::Group) | None => groups.push(path),
                    Some(_) => found.push(path.to_string_lossy().into_owned()),
                }
            }
        }
    }
    Ok(found)
}

fn json(folder: &Path, name: &str) -> Result<Option<Value>> {
    let path = folder.join(name);
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata?,
    };
    let is_sound = metadata.is_file() && metadata.len() <= MAX_METADATA_LEN;
    ensure!(is_sound, InvalidInput, "{name} is not a file of at most {MAX_METADATA_LEN} bytes");
    serde_json::from_slice(&fs::read(path)?).map(Some).map_err(|cause| err!(InvalidInput, "{name}: {cause}"))
}
