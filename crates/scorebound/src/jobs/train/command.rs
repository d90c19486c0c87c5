//! `train` as a command, and what it prints.

use burn::module::Module;
use scorebound_report::cell;
use serde_json::json;

use super::Train;
use crate::Progress;
use crate::error::Result;
use crate::job::{Answer, Command, Inputs, Job, Product, Returns};

impl Job for Train {
    fn command(&self) -> Command {
        Command {
            positional: &["data"],
            required_flags: &["out"],
            main_flags: &["data", "config", "resume", "weighting", "steps", "labels", "given", "drop"],
            examples: &[
                "train --data digits --weighting elbo --out checkpoints/digits",
                "train --config configs/fashion-elbo.toml --out checkpoints/fashion --resume",
            ],
            ..Command::new("train", &[], Returns::Model)
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let mut job = self.clone();
        job.ranks = inputs.ranks.clone();
        let trained = job.run(progress)?;
        let (model, out) = (&trained.model, self.out.as_deref().map(|out| out.to_string_lossy()));
        let place = cell(out.as_ref().map(|out| format!(" into {out}")));
        let mut text =
            format!("Trained {} steps{place}\n  loss            {} nats per sample\n", trained.steps, trained.loss);
        if let Some(elbo) = trained.held_out_elbo {
            let (dim, width) = (model.signature().dim(), model.transform().bin_width());
            let bits = cell(width.map(|width| format!(", {} bits/dim", elbo.bits_per_dim(dim, width))));
            let (name, role) = match trained.held_out_chose_weights {
                true => ("validation ELBO", ", which chose the weights; eval gives a fair score"),
                false => ("held-out ELBO  ", ""),
            };
            text += &format!("  {name} {elbo} nats{bits}, on {} items{role}\n", trained.held_out_items);
        }
        let early = if trained.has_stopped_early { "; the run stopped early, as later ones did worse" } else { "" };
        text.extend(model.weights().map(|weights| format!("  model           {weights}{early}\n")));
        text.extend(trained.warnings.iter().map(|warning| format!("warning: {warning}\n")));
        let json = json!({
            "steps": trained.steps,
            "loss": trained.loss.mean,
            "loss_stderr": trained.loss.stderr,
            "held_out_elbo": trained.held_out_elbo,
            "held_out_items": trained.held_out_items,
            "held_out_chose_weights": trained.held_out_chose_weights,
            "weights_step": trained.weights_step,
            "stopped_early": trained.has_stopped_early,
            "out": out,
            "parameters": trained.network.num_params(),
            "settings": trained.recipe,
            "seed": trained.recipe.training.seed,
            "backend": model.devices[0].backend().to_string(),
            "network_calls": trained.steps * trained.recipe.training.batch_size as u64,
            "warnings": trained.warnings,
        });
        Ok(Answer { json, text, product: Product::Model(trained.model.into()) })
    }
}
