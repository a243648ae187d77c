//! `create` and `copy`.

use std::str::FromStr;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::{
    AnyTensor, DType, Kind, Member, Options, Scalar,
    cli::{
        args::{Layout, List, Selection, Version},
        failure::{Failure, Outcome},
        progress::Bar,
        store::Store,
        target::Target,
    },
    replica,
};

/// Make an empty tensor, text column or group
#[derive(Args)]
#[command(after_help = "Examples:
  blocktensor create field --dtype f32 --shape 512,512,512
  blocktensor create counts --dtype u32 --shape 1000000,40000 --sparse
  blocktensor create scalar --dtype f64 --shape ''
  blocktensor create era5 --member t2m --dtype f32 --shape 0,721,1440 --dims time,lat,lon --fill-value nan
  blocktensor create atlas --group")]
pub struct Create {
    #[command(flatten)]
    target: Target,
    /// The type of the elements; `text` is for a member of a group
    #[arg(long, value_parser = element(), required_unless_present = "group")]
    dtype: Option<Element>,
    /// The length of each axis, such as 10,20
    #[arg(long, required_unless_present = "group")]
    shape: Option<List<u64>>,
    /// Make a group
    #[arg(long, conflicts_with_all = ["dtype", "shape", "Layout", "Blocks"])]
    group: bool,
    #[command(flatten)]
    layout: Layout,
}

#[derive(Clone, Copy)]
enum Element {
    Number(DType),
    Text,
}

fn element() -> impl TypedValueParser<Value = Element> {
    let names = DType::ALL.iter().map(|dtype| dtype.name()).chain(["text"]);
    PossibleValuesParser::new(names).map(|name| DType::from_str(&name).map_or(Element::Text, Element::Number))
}

impl Create {
    pub async fn run(self, options: Options) -> Outcome {
        let target = &self.target;
        let List(shape) = self.shape.unwrap_or_default();
        let schema = |dtype| self.layout.options(Some(dtype))?.schema(Kind::Dense, dtype, &shape);
        match (self.dtype, &target.member) {
            (Some(Element::Number(dtype)), None) => {
                AnyTensor::create_with(&target.location, schema(dtype)?, target.options(options)).await?;
                return Ok(());
            }
            (Some(Element::Text), None) => {
                return Err(Failure::Usage("text lives in a group; give it a --member".into()));
            }
            _ => {}
        }
        let mut txn = target.begin(options).await?;
        match self.dtype {
            Some(Element::Number(dtype)) => {
                drop(txn.create_tensor::<Scalar>(target.path(), schema(dtype)?).await?)
            }
            Some(Element::Text) => {
                txn.create_text(target.path(), self.layout.options(None)?.text_schema(&shape)?).await?;
            }
            None if target.member.is_some() => txn.create_group(target.path()).await?,
            None => {}
        }
        Ok(txn.finish().await?)
    }
}

/// Copy a tensor, a part of it, or a group, to a new one
#[derive(Args)]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "location" => arg.value_name("SRC"),
    "target" => arg.value_name("DST"),
    "to_member" => arg.long("to-member"),
    _ => arg,
}))]
#[command(
    after_help = "The copy has the source's attributes but not its history. It is stored as the source is,
except where a flag says otherwise.

Examples:
  blocktensor copy field s3://lab/field --compression zstd
  blocktensor copy field plane --slice ':, :, 7' --sparse
  blocktensor copy counts atlas --to-member X
  blocktensor copy atlas rescued --salvage"
)]
pub struct Copy {
    #[command(flatten)]
    source: Selection,
    #[command(flatten)]
    target: Target,
    /// Copy what can still be read of a damaged store, and list what cannot; the exit status is 1 if anything is lost
    #[arg(long, conflicts_with_all = STORAGE_AND_PARTS)]
    salvage: bool,
    /// With --salvage, print a JSON object
    #[arg(long, requires = "salvage")]
    json: bool,
    #[command(flatten)]
    layout: Layout,
}

/// A salvage copies a whole store, and decodes no block.
const STORAGE_AND_PARTS: [&str; 11] = [
    "member",
    "to_member",
    "slice",
    "dense",
    "sparse",
    "sparse_axis",
    "dims",
    "fill_value",
    "block_size",
    "tile",
    "compression",
];

impl Copy {
    pub async fn run(self, options: Options) -> Outcome {
        let target = &self.target;
        if self.salvage {
            let Version { dir, at } = self.source.version;
            let options =
                replica::SalvageOptions::default().with_options(target.options(options)).with_revision(at);
            let report = replica::salvage_with(dir.location, &target.location, options).await?;
            return super::replica::print_salvage(&report, self.json);
        }
        let source = self.source.version.open_member(options.clone()).await?;
        if let Member::Snapshot(snapshot) = &source {
            let view = self.source.of(snapshot)?;
            let schema = self
                .layout
                .options(Some(view.dtype()))?
                .schema_like(&view.schema_for_copy()?, view.dtype())?;
            let _bar = Bar::reading("copying", &view);
            if target.member.is_none() {
                view.copy_with(&target.location, schema, target.options(options)).await?;
                return Ok(());
            }
            let mut txn = target.begin(options).await?;
            txn.insert(target.path(), &view, schema).await?;
            return Ok(txn.finish().await?);
        }
        self.source.check_whole(&source)?;
        let chosen = self.layout.options(None)?;
        let mut txn = target.begin(options).await?;
        match source {
            Member::Group(group) => {
                let _bar = Bar::watching("copying", Store::Group(group.clone()), None);
                txn.insert_group(target.path(), &group, &chosen).await?;
            }
            Member::Text(column) if target.member.is_some() => {
                txn.insert_text(target.path(), &column, chosen.compression).await?
            }
            _ => return Err(Failure::Usage("text lives in a group; give the copy a --to-member".into())),
        }
        Ok(txn.finish().await?)
    }
}
