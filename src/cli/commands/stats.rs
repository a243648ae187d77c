//! `stats`.

use clap::Args;
use serde_json::Value;

use crate::{
    DType, Expr, Options, Scalar, View, attribute,
    cli::{
        args::Selection,
        fact::{self, Fact},
        failure::Outcome,
        number::Number,
        progress::Bar,
    },
};

/// Count and summarise the values, in one pass
#[derive(Args)]
#[command(
    after_help = "The count takes in every element, and so do the nonzeros. The minimum, maximum, mean and standard \
deviation leave out NaNs. One that does not exist is not printed, or in JSON is null.

Examples:
  blocktensor stats field
  blocktensor stats field --slice '0:10, ::2' --json"
)]
pub struct Stats {
    #[command(flatten)]
    selection: Selection,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Stats {
    pub async fn run(self, options: Options) -> Outcome {
        let view = self.selection.open(options).await?;
        let (keys, exprs): (Vec<_>, Vec<_>) =
            statistics(&view).into_iter().filter_map(|(key, expr)| Some((key, expr?))).unzip();
        let bar = Bar::reading("reading", &view);
        let mut found = Vec::new();
        for expr in Expr::precompute_all(&exprs).await? {
            found.push(Number::from(expr.item().await?));
        }
        drop(bar);

        let number_of = |key| keys.iter().position(|&known| known == key).map(|place| found[place]);
        let size = view.shape().size();
        let has_numbers =
            !matches!(number_of("nans"), Some(Number::Integer(nans)) if nans.unsigned_abs() == size);
        let mut facts = vec![count("count", size)];
        facts.extend(statistics(&view).map(|(key, _)| match number_of(key) {
            Some(Number::Integer(found)) if COUNTS.contains(&key) => count(key, found.unsigned_abs()),
            Some(number) if has_numbers => Fact::new(key, json_of(number), number),
            _ => Fact::new(key, Value::Null, ""),
        }));
        if self.json { fact::print_json(facts) } else { fact::print_table(&facts) }
    }
}

const COUNTS: [&str; 2] = ["nonzeros", "nans"];

/// Each statistic, if the view can have it.
fn statistics(view: &View<Scalar>) -> [(&'static str, Option<Expr<Scalar>>); 6] {
    let x = view.expr();
    let dtype = view.dtype();
    let has_extremes = view.shape().size() > 0 && !dtype.is_complex();
    let has_mean = dtype.time_unit().is_none();
    let numbers = x.over_all().skip_nan();
    let wide =
        x.cast_to(if dtype.is_complex() { DType::Complex128 } else { DType::F64 }).over_all().skip_nan();
    [
        ("nonzeros", Some(x.over_all().count_nonzeros().typed())),
        ("nans", Some(x.is_nan().over_all().count_nonzeros().typed())),
        ("minimum", has_extremes.then(|| numbers.min())),
        ("maximum", has_extremes.then(|| numbers.max())),
        ("mean", has_mean.then(|| wide.mean())),
        ("deviation", has_mean.then(|| wide.std(0.0))),
    ]
}

fn count(key: &'static str, count: u128) -> Fact {
    u64::try_from(count).map_or_else(|_| Fact::new(key, count as f64, count), |count| Fact::count(key, count))
}

/// What JSON has no number for is text, except that floats are written as in attributes.
fn json_of(number: Number) -> Value {
    match number {
        Number::Bool(value) => value.into(),
        Number::Integer(value) => i64::try_from(value).map_or((value as u64).into(), Value::from),
        Number::Real(value) => attribute::from_f64(value.shortest()),
        Number::Complex(..) | Number::Time(..) => number.to_string().into(),
    }
}
