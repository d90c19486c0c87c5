//! `scorebound demo`: the other commands, run as a user would run them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use serde_json::json;

use super::{eval, sample, train};
use crate::context::Context;
use crate::output;

/// Train two small models on the built-in digits, and compare their bounds
#[derive(Parser)]
#[command(after_help = "Example: scorebound demo --out my-demo")]
pub struct Args {
    /// Where the two runs and the report go; a demo that is there is continued
    #[arg(long, value_name = "DIR", default_value = "checkpoints/demo")]
    out: PathBuf,
    /// Training steps for each model
    #[arg(long, value_name = "N", default_value_t = 1500, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Samples for each model's bounds
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    samples: u32,
}

/// A command's flags from these words, after which come `--out` and any model.
fn call<Flags: Parser>(words: &str, out: &Path, model: Option<&Path>) -> Result<Flags> {
    let mut out_flag = OsString::from("--out=");
    out_flag.push(out);
    let model = model.into_iter().flat_map(|model| ["--".into(), model.into()]);
    Ok(Flags::try_parse_from(words.split(' ').map(OsString::from).chain([out_flag]).chain(model))?)
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<()> {
        let (mut object, mut results, mut pictures) =
            (json!({ "out": self.out.to_string_lossy() }), Vec::new(), String::new());
        for weighting in ["elbo", "quality"] {
            let run = self.out.join(weighting);
            eprintln!("Training on digits with the {weighting} weighting, then bounding and sampling.");
            call::<train::Args>(
                &format!("train --data digits --weighting {weighting} --steps {} --resume", self.steps),
                &run,
                None,
            )?
            .run(context)?;
            let mut bounds = call::<eval::Args>(
                &format!("eval --bounds --samples {} --steps 128 --overwrite", self.samples),
                &run.join("bounds"),
                Some(&run),
            )?
            .run(context)?;
            call::<sample::Args>("sample --samples 36 --steps 128 --overwrite", &run.join("drawn"), Some(&run))?
                .run(context)?;
            object[weighting] = bounds.summary();
            object["backend"] = json!(bounds.about.backend);
            pictures += &format!("Samples: {}\n", run.join("drawn/grid.png").display());
            pictures.extend(bounds.warnings.iter().map(|warning| format!("warning: {weighting}: {warning}\n")));
            bounds.about.model.name = weighting.into();
            results.push(bounds);
        }
        object["settings"] = json!({ "steps": self.steps, "samples": self.samples });
        object["network_calls"] = json!(results.iter().map(|bounds| bounds.calls.network_calls).sum::<u64>());
        let page = self.out.join("report.html");
        scorebound_report::write_page(std::slice::from_ref(&self.out), &page)?;
        let table = scorebound_report::side_by_side(&results.iter().collect::<Vec<_>>());
        let title = format!("Two U-Nets trained on digits, by weighting: bounds from {} samples each", self.samples);
        output::either(context, object, &format!("{title}\n\n{table}\n{pictures}Report:  {}\n", page.display()))
    }
}
