//! A Zarr group with all that is in it, as a group of ours.

use std::{fs, path::Path};

use super::{
    node::{Node, is_inner_path, members},
    read::{check_storable, import_node, open},
    staging::{Replaces, StagedStore},
    store::{EntryKind, Folder},
    text,
    write::{write_array, write_group},
};
use crate::{
    MemberSchema,
    error::{Result, ensure, err},
    formats::{group::GroupExport, import::Import},
};

/// The group that `name` leads to, if it is one.
fn find(root: Folder, name: Option<&str>) -> Result<Option<(Folder, crate::Attributes)>> {
    let name = name.unwrap_or_default().trim_matches('/');
    let folder = if name.is_empty() { root } else { root.join(name) };
    Ok(match is_inner_path(name).then(|| Node::at(&folder)).transpose()?.flatten() {
        Some(Node::Group(attributes)) => Some((folder, attributes)),
        _ => None,
    })
}

pub(in crate::formats) fn holds_several(source: &Path, name: Option<&str>) -> Result<bool> {
    let Some((folder, _)) = find(open(source, || Ok(tempfile::tempfile()?))?, name)? else {
        return Ok(false);
    };
    Ok(name.is_some_and(|name| !name.trim_matches('/').is_empty()) || members(&folder)?.len() > 1)
}

pub(in crate::formats) async fn import_group(source: &Path, import: &Import) -> Result<()> {
    let name = import.options.name.as_deref();
    let found = find(open(source, || import.scratch_file())?, name)?;
    let (top, attributes) = found.ok_or_else(|| match name {
        Some(name) => err!(InvalidInput, "the option `name` picks {name:?}, which is not a Zarr group"),
        None => {
            err!(InvalidInput, "it is not a Zarr group; if it holds one, pick that with the option `name`")
        }
    })?;
    let (txn, path) = import.destination.member()?;
    check_storable(&attributes)?;
    txn.lock().await.set_attributes(path, &attributes).await?;
    let mut groups = vec![(top, String::new())];
    while let Some((group, prefix)) = groups.pop() {
        for (name, kind) in folders_in(&group)? {
            let path = format!("{prefix}{name}");
            let folder = group.join(&name);
            let read = async {
                match Node::at(&folder)? {
                    None | Some(Node::Group(_)) if kind == EntryKind::LinkToFolder => Err(err!(
                        Unsupported,
                        "it is a link to a folder that is no array, and such links can form a loop"
                    )),
                    // Some writers leave out the metadata of a group.
                    None => Ok(true),
                    Some(Node::Group(attributes)) => {
                        check_storable(&attributes)?;
                        let member = import.of_member(&path).await?;
                        let (_, target) = member.destination.member()?;
                        let mut txn = txn.lock().await;
                        txn.create_group(target).await?;
                        txn.set_attributes(target, &attributes).await.map(|()| true)
                    }
                    Some(node) => {
                        import.meter.next_array(0);
                        import_node(folder.clone(), node, &import.of_member(&path).await?)
                            .await
                            .map(|_| false)
                    }
                }
            };
            let has_members = read.await.map_err(|error| error.context(format_args!("{path:?}")))?;
            if has_members {
                groups.push((folder, path + "/"));
            }
        }
    }
    Ok(())
}

fn folders_in(group: &Folder) -> Result<Vec<(String, EntryKind)>> {
    let mut folders = Vec::new();
    group.list(&mut |name, kind| {
        folders.extend((kind != EntryKind::File).then(|| (name.to_owned(), kind)));
        Ok(())
    })?;
    folders.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    Ok(folders)
}

pub(in crate::formats) async fn export_group(export: &GroupExport, target: &Path) -> Result<()> {
    let group = &export.group;
    let staged = StagedStore::new(target, export.options.force, Replaces::AnyStore)?;
    write_group(&staged.root(), &group.attributes())?;
    for (at, member) in export.members.iter().enumerate() {
        let path = &member.path;
        let write = async {
            let is_safe =
                |name: &str| !matches!(name, "." | ".." | "zarr.json") && !name.contains(['\0', '\\']);
            ensure!(
                path.split('/').all(is_safe),
                Unsupported,
                "its name cannot be that of a folder in a Zarr store"
            );
            let folder = staged.root().join(path);
            // This fails if the file system takes two names for the same.
            fs::create_dir(&folder)?;
            match member.schema {
                MemberSchema::Tensor(_) => write_array(&export.start(at).await?, &folder).await,
                MemberSchema::Text(_) => text::export(&group.text(path).await?, &folder).await,
                MemberSchema::Group => write_group(&folder, &group.group(path).await?.attributes()),
            }
        };
        write.await.map_err(|error| error.context(format_args!("member {path:?}")))?;
    }
    staged.publish().await
}
