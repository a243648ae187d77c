//! `info`.

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};

use crate::{
    Attributes, AxisNames, Compression, Group, Member, MemberInfo, MemberSchema, Options, Scalar, Snapshot,
    TextColumn, attribute,
    cli::{
        args::Selection,
        fact::{self, Fact},
        failure::Outcome,
        number::Number,
        output,
        progress::Bar,
    },
};

/// The most characters of an attribute that are shown outside JSON.
const ATTRIBUTE_WIDTH: usize = 100;

/// Describe a tensor, or print the tree of a group
#[derive(Args)]
#[command(after_help = "With --slice, the shape, nonzeros, density and hashes are those of the slice.

Examples:
  blocktensor info field
  blocktensor info field --slice '0:10, ::2' --json")]
pub struct Info {
    #[command(flatten)]
    selection: Selection,
    /// Also read every value, for a SHA-256 that does not depend on how they are stored
    #[arg(long)]
    content_hash: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Fact {
    fn dims(dims: &AxisNames) -> Self {
        Self::new("dims", dims_json(dims), format_args!("{dims:?}"))
    }

    fn kept(count: Option<u64>) -> Self {
        Self {
            key: "keep_versions",
            value: count.into(),
            text: Some(count.map_or("all".into(), |count| count.to_string())),
        }
    }
}

impl Info {
    pub async fn run(self, options: Options) -> Outcome {
        let member = self.selection.version.open_member(options).await?;
        if let Member::Snapshot(snapshot) = &member {
            return self.describe_tensor(snapshot).await;
        }
        self.selection.check_whole(&member)?;
        match &member {
            Member::Group(group) if !self.content_hash => self.describe_group(group).await,
            Member::Text(column) if !self.content_hash => self.describe_text(column),
            other => Err(self.selection.version.dir.refuse(other).into()),
        }
    }

    fn print(&self, facts: Vec<Fact>, attributes: &Attributes) -> Outcome {
        if self.json { print_json(facts, attributes) } else { print_table(facts, attributes) }
    }

    fn describe_text(&self, column: &TextColumn) -> Outcome {
        let schema = column.schema();
        let facts = vec![
            Fact::word("kind", "text"),
            Fact::new("shape", &**schema.shape(), schema.shape()),
            Fact::dims(schema.dims()),
            Fact::word("compression", schema.compression()),
            Fact::new("version", column.version(), column.version()),
            Fact::word("fingerprint", column.fingerprint()),
        ];
        self.print(facts, &column.attributes())
    }

    async fn describe_group(&self, group: &Group) -> Outcome {
        let members = group.walk().await?;
        let bytes = group.bytes_on_disk().await?;
        let facts = vec![
            Fact::word("kind", "group"),
            Fact::new(
                "members",
                members.iter().map(member_json).collect::<Value>(),
                HumanCount(members.len() as u64),
            ),
            Fact::new("bytes_on_disk", bytes, HumanBytes(bytes)),
            Fact::new("version", group.version(), group.version()),
            Fact::kept(group.keep_versions().await?),
            Fact::word("fingerprint", group.fingerprint()),
        ];
        self.print(facts, &group.attributes())?;
        if self.json { Ok(()) } else { print_tree(&members) }
    }

    async fn describe_tensor(&self, snapshot: &Snapshot<Scalar>) -> Outcome {
        let view = self.selection.of(snapshot)?;
        let tensor = snapshot.tensor();
        let schema = snapshot.schema();
        let bar = self.selection.slice.is_some().then(|| Bar::reading("counting", &view));
        let nonzeros = view.count_nonzeros().await?;
        drop(bar);
        let density = nonzeros as f64 / view.shape().size().max(1) as f64;
        let bytes = tensor.bytes_on_disk().await?;
        let fill = schema.fill_value();
        let fill = fill.as_bytes().iter().any(|&byte| byte != 0).then(|| Number::from(fill).to_string());
        let ratio = snapshot.compression_ratio().filter(|_| schema.compression() != Compression::None);
        let mut facts = vec![
            Fact::word("kind", schema.kind()),
            Fact::word("dtype", schema.dtype()),
            Fact::new("shape", &**view.shape(), view.shape()),
            Fact::dims(view.dims()),
            Fact::new("fill_value", fill.clone(), fill.unwrap_or_default()),
            Fact::count("nonzeros", nonzeros),
            Fact::new("density", density, percentage(density)),
            Fact::new("sparse_axis", schema.sparse_axis(), json!(schema.sparse_axis())),
            Fact::new("tile", schema.tile(), format_args!("{:?}", schema.tile().unwrap_or_default())),
            Fact::count("block_size", schema.block_size() as u64),
            Fact::count("blocks", snapshot.blocks()),
            Fact::word("compression", schema.compression()),
            Fact::new("compression_ratio", ratio, format_args!("{:.2}", ratio.unwrap_or_default())),
            Fact::new("bytes_on_disk", bytes, HumanBytes(bytes)),
            Fact::new("version", snapshot.version(), snapshot.version()),
            Fact::kept(tensor.keep_versions().await?),
            Fact::word("fingerprint", view.fingerprint()),
        ];
        if self.content_hash {
            let _bar = Bar::reading("hashing", &view);
            facts.push(Fact::word("content_hash", view.content_hash().await?));
        }
        self.print(facts, &snapshot.attributes())
    }
}

fn dims_json(dims: &AxisNames) -> Value {
    if dims.is_empty() { Value::Null } else { dims.iter().collect() }
}

/// A member's kind, and unless it is a group its type and dims.
pub(super) fn summary(schema: &MemberSchema) -> (String, Option<(&'static str, &AxisNames)>) {
    match schema {
        MemberSchema::Tensor(schema) => {
            (schema.kind().to_string(), Some((schema.dtype().name(), schema.dims())))
        }
        MemberSchema::Text(schema) => ("text".into(), Some(("text", schema.dims()))),
        _ => ("group".into(), None),
    }
}

pub(super) fn member_json(member: &MemberInfo) -> Value {
    let (kind, array) = summary(&member.schema);
    let mut json = json!({"path": member.path, "kind": kind});
    if let Some(((dtype, dims), shape)) = array.zip(member.schema.shape()) {
        json["dtype"] = dtype.into();
        json["shape"] = json!(**shape);
        json["dims"] = dims_json(dims);
        json["nonzeros"] = member.nonzeros.into();
        json["stored_bytes"] = member.stored_bytes.into();
    }
    json
}

/// One line for each member, indented by its depth.
fn print_tree(members: &[MemberInfo]) -> Outcome {
    let label = |member: &MemberInfo| {
        let name = member.path.rsplit('/').next().unwrap_or_default();
        let mark = if member.schema.shape().is_none() { "/" } else { "" };
        output::printable(format_args!("{}{name}{mark}", "  ".repeat(member.path.matches('/').count())))
    };
    let width =
        members.iter().map(|member| label(member).chars().count()).max().unwrap_or(0).min(ATTRIBUTE_WIDTH);
    output::line("")?;
    for member in members {
        let mut line = format!("{:width$}", label(member));
        let (kind, array) = summary(&member.schema);
        if let Some(((dtype, dims), shape)) = array.zip(member.schema.shape()) {
            let kind = if kind == dtype { kind } else { format!("{kind} {dtype}") };
            let dims = if dims.is_empty() { String::new() } else { format!(" {dims:?}") };
            line += &format!("  {kind} {shape}{dims}, {}", HumanBytes(member.stored_bytes));
        }
        output::line(line.trim_end())?;
    }
    Ok(())
}

fn print_json(facts: Vec<Fact>, attributes: &Attributes) -> Outcome {
    fact::print_json(facts.into_iter().chain([Fact::new("attributes", json!(attributes), "")]))
}

fn print_table(facts: Vec<Fact>, attributes: &Attributes) -> Outcome {
    fact::print_table(&facts)?;
    for (index, (name, value)) in attributes.iter().enumerate() {
        let mut text = format!("{name} = {}", shown(value));
        if let Some((end, _)) = text.char_indices().nth(ATTRIBUTE_WIDTH) {
            text.replace_range(end.., "...");
        }
        fact::print_row(if index == 0 { "attributes" } else { "" }, &text)?;
    }
    Ok(())
}

/// An attribute as JSON, but with the words `NaN` and `Infinity` for the floats that JSON lacks.
fn shown(value: &Value) -> String {
    match (value, attribute::as_f64(value)) {
        (_, Some(f64::INFINITY)) => "Infinity".to_owned(),
        (_, Some(f64::NEG_INFINITY)) => "-Infinity".to_owned(),
        (_, Some(number)) if number.is_nan() => "NaN".to_owned(),
        (Value::Array(items), _) => format!("[{}]", items.iter().map(shown).collect::<Vec<_>>().join(",")),
        (Value::Object(members), _) => {
            let members: Vec<_> =
                members.iter().map(|(name, member)| format!("{}:{}", json!(name), shown(member))).collect();
            format!("{{{}}}", members.join(","))
        }
        _ => value.to_string(),
    }
}

/// A fraction to three significant digits.
fn percentage(fraction: f64) -> String {
    let text = format!("{:.2e}", fraction * 100.0);
    match text.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || rounded >= 1e-4 => format!("{rounded}%"),
        _ => format!("{text}%"),
    }
}
