//! Arguments that several commands share, and how their text is read.

use std::{num::ParseIntError, path::PathBuf, str::FromStr};

use clap::{
    Args,
    builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser},
    value_parser,
};

use crate::{
    Budget, Compression, DType, Error, ErrorKind, Group, Index, Kind, Location, Member, Options, Result,
    Revision, Scalar, Schema, SchemaOptions, Snapshot, View, cli::store::Store, formats,
};

/// An existing tensor or group.
#[derive(Args)]
pub struct Dir {
    /// The tensor or group: a folder, or an s3://, gs:// or az:// URL
    #[arg(value_name = "DIR", value_parser = location(), value_hint = clap::ValueHint::DirPath)]
    pub location: Location,
    /// Use this member of the group
    #[arg(long, value_name = "PATH")]
    pub member: Option<String>,
}

impl Dir {
    /// The group that holds the member, if one is named, and otherwise whatever is there.
    pub async fn open_root(&self, options: Options) -> Result<Member> {
        match self.member {
            Some(_) => Group::open_with(&self.location, options).await.map(Member::Group),
            None => Member::open_with(&self.location, options).await,
        }
    }

    /// The member that is named, in `root`.
    async fn find(&self, root: Member) -> Result<Member> {
        let (Some(path), Member::Group(group)) = (&self.member, &root) else { return Ok(root) };
        let missing =
            || Error::new(ErrorKind::NotFound, format_args!("{} has no member {path:?}", self.location));
        group.get(path).await?.ok_or_else(missing)
    }

    pub async fn open(&self, options: Options) -> Result<Member> {
        self.find(self.open_root(options).await?).await
    }

    /// What has the versions and tags of the member: itself, unless it is text.
    pub async fn open_store(&self, options: Options) -> Result<Store> {
        let root = self.open_root(options).await?;
        match (self.find(root.clone()).await?, root) {
            (Member::Tensor(tensor), _) => Ok(Store::Tensor(tensor)),
            (Member::Group(group), _) | (_, Member::Group(group)) => Ok(Store::Group(group)),
            (other, _) => Err(self.refuse(&other)),
        }
    }

    /// The error of a command that cannot use what it has found.
    pub fn refuse(&self, found: &Member) -> Error {
        let place = match &self.member {
            Some(path) => format!("member {path:?} of {}", self.location),
            None => self.location.to_string(),
        };
        let what = match found {
            Member::Group(_) => "is a group, not a tensor; name one of its members with --member",
            _ => "is a text column, which this command cannot use",
        };
        Error::new(ErrorKind::InvalidInput, format_args!("{place} {what}"))
    }
}

/// One version of a tensor or a group.
#[derive(Args)]
pub struct Version {
    #[command(flatten)]
    pub dir: Dir,
    /// Use this version or tag, not the newest version
    #[arg(long, value_name = "VERSION_OR_TAG", value_parser = Revision::from_str)]
    pub at: Option<Revision>,
}

impl Version {
    /// It is pinned, so it is never a `Member::Tensor`.
    pub async fn open_member(&self, options: Options) -> Result<Member> {
        let root = match (self.dir.open_root(options).await?, self.at.clone()) {
            (Member::Tensor(tensor), Some(revision)) => Member::Snapshot(tensor.snapshot_at(revision).await?),
            (Member::Tensor(tensor), None) => Member::Snapshot(tensor.snapshot().await?),
            (Member::Group(group), Some(revision)) => Member::Group(group.snapshot_at(revision).await?),
            (Member::Group(group), None) => Member::Group(group.snapshot().await?),
            (other, _) => other,
        };
        self.dir.find(root).await
    }

    pub async fn open(&self, options: Options) -> Result<Snapshot<Scalar>> {
        match self.open_member(options).await? {
            Member::Snapshot(snapshot) => Ok(snapshot),
            other => Err(self.dir.refuse(&other)),
        }
    }
}

/// A part of one version of a tensor.
#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    pub version: Version,
    /// Use only this part, in NumPy's syntax: '0:10, ::2, -1'
    // The full path keeps clap from taking the vector for a repeated flag.
    #[arg(long, value_name = "S", allow_hyphen_values = true, value_parser = Index::parse_list)]
    pub slice: Option<std::vec::Vec<Index>>,
}

impl Selection {
    pub async fn open(&self, options: Options) -> Result<View<Scalar>> {
        self.of(&self.version.open(options).await?)
    }

    pub fn of(&self, snapshot: &Snapshot<Scalar>) -> Result<View<Scalar>> {
        self.slice.as_ref().map_or_else(|| Ok(snapshot.view()), |indices| snapshot.slice(indices))
    }

    /// Fails if a part is asked for, of what can only be used whole.
    pub fn check_whole(&self, found: &Member) -> Result<()> {
        self.slice.as_ref().map_or(Ok(()), |_| Err(self.version.dir.refuse(found)))
    }
}

/// How a new tensor is stored.
#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct Layout {
    /// Store tiles of a grid
    #[arg(long, conflicts_with_all = ["sparse", "sparse_axis"])]
    dense: bool,
    /// Store only the nonzeros
    #[arg(long, conflicts_with = "tile")]
    sparse: bool,
    /// The last axis that names an entry; implies --sparse
    #[arg(long, value_name = "N", conflicts_with = "tile")]
    sparse_axis: Option<usize>,
    #[command(flatten)]
    blocks: Blocks,
    /// The names of the axes, such as time,lat,lon
    #[arg(long, value_name = "NAMES")]
    dims: Option<String>,
    /// What the elements of a dense tensor are until they are written, such as nan
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    fill_value: Option<String>,
}

/// The blocks of a new tensor.
#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct Blocks {
    /// The most elements in a block
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=Schema::MAX_BLOCK_SIZE as i64).map(|size| size as usize))]
    pub block_size: Option<usize>,
    /// The shape of a dense block, such as 64,64
    #[arg(long, value_name = "SHAPE")]
    pub tile: Option<List<u64>>,
    /// How blocks are compressed
    #[arg(long, value_parser = named(Compression::ALL, Compression::name))]
    pub compression: Option<Compression>,
}

impl Layout {
    /// The choices for elements of `dtype`. If that is not known yet, a fill value is an integer or a float.
    pub fn options(&self, dtype: Option<DType>) -> Result<SchemaOptions> {
        let mut options = self.blocks.options();
        if self.sparse {
            options.kind = Some(Kind::Sparse);
        } else if self.dense {
            options.kind = Some(Kind::Dense);
        }
        options.sparse_axis = self.sparse_axis;
        let name = |name: &str| Some(name.to_owned()).filter(|name| !name.is_empty());
        options.dims = self.dims.as_ref().map(|names| names.split(',').map(name).collect());
        if let Some(text) = &self.fill_value {
            let whole = dtype.is_none().then(|| formats::parse_value(DType::I64, text).ok()).flatten();
            options.set_fill_value(
                whole.map_or_else(|| formats::parse_value(dtype.unwrap_or(DType::F64), text), Ok)?,
            );
        }
        Ok(options)
    }
}

impl Blocks {
    pub fn options(&self) -> SchemaOptions {
        let mut options = SchemaOptions::default();
        options.block_size = self.block_size;
        options.tile = self.tile.clone().map(|List(sides)| sides);
        options.compression = self.compression;
        options
    }
}

/// Integers between commas, with or without brackets. Empty text is the empty list, for rank 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr<Err = ParseIntError>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
        let items = [('(', ')'), ('[', ']')].into_iter().find_map(inside).unwrap_or(text).trim();
        let integer = |item: &str| {
            item.trim().parse().map_err(|cause| format!("{cause}; expected a list such as 10,20"))
        };
        items.split_terminator(',').map(integer).collect::<Result<_, _>>().map(Self)
    }
}

pub fn location() -> impl TypedValueParser<Value = Location> {
    PathBufValueParser::new().map(Location::from)
}

/// Reads a path that must be on this machine.
pub fn file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match Location::from(&path).url() {
        Some(_) => Err("only a tensor can be in an object store; this must be a local path"),
        None => Ok(path),
    })
}

pub fn dtype() -> impl TypedValueParser<Value = DType> {
    named(DType::ALL, DType::name)
}

/// Reads one of a few names, which `--help` and the completions then list.
pub fn named<T>(choices: &[T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T> + use<T>
where
    T: FromStr<Err = crate::Error> + Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(choices.iter().copied().map(name)).try_map(|name| name.parse())
}

/// Reads a size such as `512MiB` as a budget.
pub fn budget(text: &str) -> Result<Budget, String> {
    let bytes =
        parse_size::parse_size(text).map_err(|cause| format!("{cause}; expected a size such as 2GiB"))?;
    // Nearly always a number whose unit was forgotten.
    if bytes < 1_000_000 {
        return Err("it is less than 1MB; give a unit, as in 512MiB".into());
    }
    Ok(Budget::new(usize::try_from(bytes).unwrap_or(usize::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_whole_or_refused() {
        for text in ["1,2", " 1, 2 ", "(1, 2)", "[1,2,]"] {
            assert_eq!(text.parse(), Ok(List(vec![1u64, 2])), "{text}");
        }
        for text in ["", "()", "[ ]"] {
            assert_eq!(text.parse(), Ok(List::<u64>(Vec::new())), "{text}");
        }
        for text in [",", "1,,2", "1.5", "1 2", "(1,2", "-1", "18446744073709551616"] {
            assert!(text.parse::<List<u64>>().is_err(), "{text}");
        }
    }
}
