//! `export`.

use std::path::PathBuf;

use scorebound_files::{Folder, Proof};
use scorebound_nets::diffusers;
use scorebound_report::cell;
use serde_json::json;

use crate::error::{Result, in_file, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Product, Returns};
use crate::settings::Settings;
use crate::{Model, Progress};

/// Write a U-Net as a folder that diffusers' `DDPMPipeline` loads.
#[derive(Clone, Debug, Default, Settings)]
pub struct Export {
    /// The folder to write.
    #[setting(value = "DIR")]
    out: PathBuf,
    /// Replace a pipeline in that folder, whoever wrote it.
    overwrite: bool,
}

impl Job for Export {
    fn command(&self) -> Command {
        Command {
            positional: &["out"],
            main_flags: &["out"],
            examples: &["export checkpoints/digits --out digits-diffusers"],
            ..Command::new("export", &[InputSpec::MODEL], Returns::Path)
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let model = inputs.model(0)?;
        self.run(&model, progress)?;
        let weights = cell(model.weights().map(|weights| format!(" the {weights}")));
        Ok(Answer {
            json: json!({ "out": self.out.to_string_lossy(), "weights": model.weights() }),
            text: format!("Exported{weights} to {}\n", self.out.display()),
            product: Product::Path(self.out.clone()),
        })
    }
}

impl Export {
    /// The job that writes this folder.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self::default().out(out)
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<()> {
        progress.job(self, || {
            let network = model
                .network()
                .ok_or_else(|| refusal("only a U-Net that scorebound built or imported can be exported"))?;
            let pipeline = diffusers::export(network)?;
            let (folder, earlier) =
                (Folder::claim(&self.out, "pipeline", Proof::Contents)?, diffusers::pipeline_files(&self.out));
            if !earlier.is_empty() && !self.overwrite {
                return Err(in_file(&self.out)(
                    "it holds a pipeline already; choose another ‘out’, or pass ‘overwrite’",
                ));
            }
            earlier.iter().try_for_each(|name| folder.adopt(name))?;
            pipeline.iter().try_for_each(|(name, bytes)| folder.write(name, bytes))?;
            // diffusers would prefer an earlier model's shards, and take its variants for this one's.
            let mut stale = earlier.iter().filter(|name| pipeline.iter().all(|(written, _)| written != *name));
            Ok(stale.try_for_each(|name| folder.remove(name))?)
        })
    }
}
