//! `scorebound modes`.

use anyhow::Result;
use scorebound_eval::Estimators;
use scorebound_report::{Outcome, ResultFile};
use serde_json::json;

use crate::context::Context;
use crate::model::ModelFlags;
use crate::output::Out;

/// Follow the mode of the denoising density from a noisy point
#[derive(clap::Parser)]
#[command(after_help = "Example: scorebound modes datasets/three-peaks.toml --from -2.5 --lambda -8 --out jump")]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// The noisy point: in x, or in the data's own units if training standardised them
    #[arg(long, required = true, value_name = "X[,X...]", value_delimiter = ',', allow_hyphen_values = true)]
    from: Vec<f64>,
    /// Its λ
    #[arg(long, allow_hyphen_values = true)]
    lambda: f64,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<ResultFile> {
        let opened = self.model.open(context, None)?;
        // Sampling only finds the box that the search covers.
        let (evaluator, about) = opened.evaluator(&Estimators::new(opened.about.dim, Some(64)), 1)?;
        let about = about.with_settings(json!({ "from": self.from, "lambda": self.lambda }));
        self.out.prepare(&about, &[])?;
        let modes = if opened.transform.levels().is_none() && self.from.len() == about.dim {
            evaluator.modes(&opened.transform.apply(&self.from), self.lambda)?.in_units(&opened.transform)
        } else {
            evaluator.modes(&self.from, self.lambda)?
        };
        self.out.clear()?;
        self.out.save(ResultFile::new(about, evaluator.take_calls(), Outcome::Modes(modes)))
    }
}
