//! `import` and `export`.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use clap::{Args, ValueHint, builder::PossibleValuesParser, value_parser};

use crate::{
    DType, Duplicates, ErrorKind, Member, Options,
    cli::{
        args::{self, Layout, List, Selection},
        failure::{Failure, Outcome},
        progress::Bar,
        target::Target,
    },
    formats::{self, ExportOptions, Format, ImportOptions, Progress},
};

/// What both directions need to know about a file.
#[derive(Args)]
struct File {
    /// The file's format, if its name does not tell
    #[arg(long, value_parser = format_names())]
    format: Option<String>,
    /// The array's name, in a format that can hold several
    #[arg(long)]
    name: Option<String>,
    /// Convert to this type; a value that would change is refused, unless that only rounds a float
    #[arg(long, value_parser = args::dtype())]
    dtype: Option<DType>,
    /// The first index in a .tns file [default: 1]
    #[arg(long, value_name = "0|1", value_parser = value_parser!(u64).range(0..=1))]
    index_base: Option<u64>,
}

/// The formats that only the Python package's command handles, and the extensions of their files.
const PYTHON_FORMATS: [&str; 4] = ["netcdf", "hdf5", "h5ad", "10x"];
const PYTHON_EXTENSIONS: [&str; 5] = ["nc", "nc4", "h5", "hdf5", "h5ad"];

fn format_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name()).chain(PYTHON_FORMATS))
}

fn needs_python() -> Failure {
    Failure::new(
        ErrorKind::Unsupported,
        "NetCDF, HDF5, .h5ad and 10x files need the blocktensor command that `pip install blocktensor` gives",
    )
}

impl File {
    /// The format that was asked for, if one was.
    fn format(&self, path: &Path) -> Outcome<Option<Format>> {
        let is_for_python =
            |extension: &OsStr| PYTHON_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        match &self.format {
            Some(name) => name.parse().map(Some).map_err(|_| needs_python()),
            None if !path.is_dir() && path.extension().is_some_and(is_for_python) => Err(needs_python()),
            None => Ok(None),
        }
    }
}

/// Read a file into a new tensor, or all of its arrays into a group
#[derive(Args)]
#[command(after_help = "The source decides between dense and sparse, unless a flag does.

Examples:
  blocktensor import field.npy field
  blocktensor import graph.mtx.gz s3://lab/graph --dtype f32 --compression zstd
  blocktensor import model.safetensors weights --name encoder.weight
  blocktensor import model.safetensors model
  blocktensor import pca.npy atlas --member obsm/pca
  blocktensor import january.nc february.nc era5 --concat-dim time
  blocktensor import events.tns events --index-base 0 --shape 100,100,365")]
pub struct Import {
    /// A .npy, .npz, .mtx[.gz], .tns[.gz] or .safetensors file, or a Zarr folder or .zip. With the Python package, also
    /// NetCDF, .h5ad, 10x or other HDF5 files
    #[arg(required = true, value_parser = args::file(), value_hint = ValueHint::AnyPath)]
    src: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Join several NetCDF files along this dimension
    #[arg(long, value_name = "NAME")]
    concat_dim: Option<String>,
    /// Make a group even of one array
    #[arg(long)]
    group: bool,
    #[command(flatten)]
    file: File,
    /// The shape of a .tns file, such as 10,20 [default: its header's, or its largest indices]
    #[arg(long)]
    shape: Option<List<u64>>,
    /// What to do with a coordinate that is given twice
    #[arg(long, value_name = "RULE", default_value = "sum", value_parser = args::named(Duplicates::ALL, Duplicates::name))]
    duplicates: Duplicates,
    #[command(flatten)]
    layout: Layout,
}

impl Import {
    pub fn reads_a_pipe(&self) -> bool {
        self.src.iter().any(|path| !path.is_file() && !path.is_dir())
    }

    pub async fn run(self, options: Options) -> Outcome {
        let format = self.file.format(&self.src[0])?;
        let ([source], None) = (&self.src[..], &self.concat_dim) else {
            return Err(Failure::Usage("only NetCDF files can be joined".to_owned()));
        };
        let (_bar, progress) = progress("importing");
        let mut import = ImportOptions::default()
            .with_options(self.target.options(options.clone()))
            .with_progress(progress)
            .with_duplicates(self.duplicates)
            .with_schema_options(self.layout.options(self.file.dtype)?);
        if let Some(format) = format {
            import = import.with_format(format);
        }
        if let Some(name) = self.file.name {
            import = import.with_name(name);
        }
        if let Some(dtype) = self.file.dtype {
            import = import.with_dtype(dtype);
        }
        if let Some(index_base) = self.file.index_base {
            import = import.with_index_base(index_base);
        }
        if let Some(List(shape)) = self.shape {
            import = import.with_shape(shape);
        }
        let target = &self.target;
        let is_group = self.group || formats::holds_several(source, &import).await?;
        if !is_group && target.member.is_none() {
            formats::import(source, &target.location, import).await?;
            return Ok(());
        }
        let mut txn = target.begin(options).await?;
        if is_group {
            formats::import_group_member(source, &mut txn, target.path(), import).await?;
        } else {
            formats::import_member(source, &mut txn, target.path(), import).await?;
        }
        Ok(txn.finish().await?)
    }
}

/// Write a tensor, a part of it, or a group, to a file
#[derive(Args)]
#[command(after_help = "Examples:
  blocktensor export field field.npy
  blocktensor export field corner.npy --slice '0:10, ::2, 5' --at v1 --force
  blocktensor export graph graph.mtx.gz")]
pub struct Export {
    #[command(flatten)]
    selection: Selection,
    /// A .npy, .npz, .mtx[.gz], .tns[.gz] or .safetensors file, or a .zarr folder. With the Python package, also a
    /// .nc, .h5ad or .h5 file
    #[arg(value_parser = args::file(), value_hint = ValueHint::AnyPath)]
    out: PathBuf,
    #[command(flatten)]
    file: File,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Export {
    pub async fn run(self, options: Options) -> Outcome {
        let source = self.selection.version.open_member(options).await?;
        let (_bar, progress) = progress("exporting");
        let mut export = ExportOptions::default().with_force(self.force).with_progress(progress);
        if let Some(format) = self.file.format(&self.out)? {
            export = export.with_format(format);
        }
        if let Some(name) = self.file.name {
            export = export.with_name(name);
        }
        if let Some(dtype) = self.file.dtype {
            export = export.with_dtype(dtype);
        }
        if let Some(index_base) = self.file.index_base {
            export = export.with_index_base(index_base);
        }
        match &source {
            Member::Snapshot(snapshot) => {
                Ok(formats::export(&self.selection.of(snapshot)?, self.out, export).await?)
            }
            Member::Group(group) => {
                self.selection.check_whole(&source)?;
                Ok(formats::export_group(group, self.out, export).await?)
            }
            other => Err(self.selection.version.dir.refuse(other).into()),
        }
    }
}

fn progress(label: &'static str) -> (Bar, Progress) {
    let (bar, counter) = Bar::counting(label);
    // An unknown total grows with what is done.
    (bar, Progress::new(move |done, total| counter.set(done, (done < total).then_some(total))))
}
