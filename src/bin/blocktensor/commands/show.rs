//! `show`.

use blocktensor::Options;
use clap::Args;

use crate::{
    args::Selection,
    failure::Outcome,
    number::Number,
    numpy::{self, Digits, Excerpt},
    output,
};

/// Print values as NumPy would, leaving out the middle of a large tensor
#[derive(Args)]
#[command(after_help = "Examples:
  blocktensor show field
  blocktensor show field --slice '7, -3:, ::64'")]
pub struct Show {
    #[command(flatten)]
    selection: Selection,
    /// Print every digit that tells a float from its neighbours, and not at most 8 decimals
    #[arg(long)]
    exact: bool,
}

impl Show {
    pub async fn run(self, options: Options) -> Outcome {
        let view = self.selection.open(options).await?;
        let excerpt = Excerpt::of(view.shape());
        let values: Vec<_> =
            view.get_points(&excerpt.coords()).await?.into_iter().map(Number::from).collect();
        let digits = if self.exact { Digits::All } else { Digits::Eight };
        numpy::print(&excerpt, &values, digits).lines().try_for_each(output::line)
    }
}
