//! `scorebound schedule bound` and `scorebound schedule tune`.

use std::path::Path;

use anyhow::Result;
use scorebound_data::{Data, Dataset, Item, Split, Transform};
use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_diffusion::{Mixture, ScoreModel};
use scorebound_eval::{Estimators, Evaluator, Sampler, Target, Tuning};
use scorebound_nets::Model;
use scorebound_report::{About, DataInfo, Grid, Outcome, ResultFile, write_whole};
use serde_json::json;

use crate::budget::MOST_STEPS;
use crate::context::{Context, count};
use crate::failure::wrong_call;
use crate::model::{ModelFlags, Opened};
use crate::output::Out;
use crate::schedule::{ScheduleFlags, cut_note};
use crate::source::{self, DataFlags};

/// What `tune` writes: the best a, the free grid, its timesteps, and samples under each schedule.
const FILES: [&str; 4] = ["schedule.toml", "free-grid.toml", "timesteps.json", "grid.png"];
const COLUMNS: u64 = 8;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say where the exponential integrator's error comes from
    #[command(after_help = "Example: scorebound schedule bound configs/heteroscedastic.toml --a 5 --steps 500")]
    Bound(Args),
    /// Search the exponential family, and free grids, for the least error
    #[command(after_help = "Example: scorebound schedule tune checkpoints/digits --data digits --steps 20 --out tuned")]
    Tune(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,
    /// The sampler's steps [default: a grid's own, else 500 for vectors, 50 for images]
    #[arg(long, value_name = "N", value_parser = count::<usize>(1 << 14))]
    steps: Option<usize>,
    /// Draws from a mixture where there is no closed form, or items of real data [default: 256, or 64 or 32 for large images]
    #[arg(long, value_name = "N", value_parser = count::<u64>(MOST_STEPS))]
    samples: Option<u64>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

/// The data that a sampler should match.
enum Reference {
    Mixture(Mixture, u64),
    /// Items to search on, and others to measure on.
    Items([Vec<Item>; 2]),
}

impl Reference {
    fn samples(&self) -> u64 {
        match self {
            Self::Mixture(_, samples) => *samples,
            Self::Items([_, measured]) => measured.len() as u64,
        }
    }

    fn targets<'a>(&'a self, transform: &'a Transform) -> [Target<'a>; 2] {
        match self {
            Self::Mixture(data, samples) => [Target::Mixture { data, samples: *samples }; 2],
            Self::Items(both) => both.each_ref().map(|items| Target::Items { items, transform }),
        }
    }
}

impl Args {
    fn reference(&self, opened: &mut Opened, is_search: bool) -> Result<Reference> {
        let samples =
            self.samples.or(self.data.limit.map(|limit| limit as u64)).unwrap_or(opened.usual_samples().min(256));
        opened.about.settings.insert("draws".into(), samples.into());
        let Some(source) = &self.data.data else {
            let own = opened
                .model()
                .as_mixture()
                .ok_or_else(|| wrong_call("a network's sampler is compared with data, so it needs --data"))?;
            return Ok(Reference::Mixture(own.clone(), samples));
        };
        if source::is_mixture(source) && opened.transform == Transform::Identity {
            let mixture = source::open_mixture(source)?;
            opened.about.data = Some(DataInfo::new(&source.to_string_lossy(), Split::All, mixture.fingerprint()));
            return Ok(Reference::Mixture(mixture, samples));
        }
        opened.about.notes.push("This data has no true score in the model's units, so e1, e2, e3, the path bound and the KL cannot be known. The ELBO ranks schedules, because none changes the data's entropy.".into());
        let data = self.data.open(opened, samples as usize)?.expect("there is a source");
        let has_training = is_search && data.split() == Split::Test;
        let both: [Data; 2] = if has_training {
            [self.data.open_split(opened, source, Split::Train)?.take(samples as usize), data]
        } else if is_search && data.len() > 1 {
            opened.about.notes.push("The search used the first half of the items, and the table the other.".into());
            [data.clone().take(data.len() / 2), data.clone().skip(data.len() / 2)]
        } else if is_search {
            return Err(wrong_call("tuning needs at least two items: some to search on, and some to measure on"));
        } else {
            [data.clone().take(0), data]
        };
        Ok(Reference::Items([source::items(&both[0])?, source::items(&both[1])?]))
    }
}

impl Command {
    pub fn run(&self, context: &Context) -> Result<ResultFile> {
        let (Self::Bound(args) | Self::Tune(args), is_search) = (self, matches!(self, Self::Tune(_)));
        let schedule = args.schedule.or_linear()?;
        let mut opened = args.model.open(context, None)?;
        args.model.check_scheduled(&opened)?;
        let reference = args.reference(&mut opened, is_search)?;
        let [searched, measured] = reference.targets(&opened.transform);
        let steps =
            args.steps.or(schedule.steps()).unwrap_or(if opened.about.model.shape.len() == 3 { 50 } else { 500 });
        let (evaluator, about) =
            opened.evaluator(&Estimators::new(opened.about.dim, Some(steps)), reference.samples())?;
        let mut about = about.with_settings(json!({ "steps": steps, "schedule": schedule, "search": is_search }));
        about.notes.extend(opened.network().map(|_| cut_note(&schedule, about.model.process)).transpose()?.flatten());
        if let (Target::Mixture { .. }, Some(end)) =
            (measured, evaluator.grid(&schedule)?.log_snr().pop().filter(|end| end.is_finite()))
        {
            about.notes.push(format!("The sampler stops at λ = {end:.2}, and every term compares it with the data under that much noise. What stopping there costs is not included."));
        }
        args.out.prepare(&about, if is_search { &FILES } else { &[] })?;

        let outcome = if is_search {
            let tuning = evaluator.tune_schedule(&schedule, searched, measured)?;
            let network = opened.network().filter(|_| about.model.shape.len() == 3);
            let timesteps =
                network.map(|network| timesteps(network, &evaluator, &tuning.schedules[3])).transpose()?.flatten();
            about.notes.push(
                "Tuning lowers this sampler's KL from the data, which is not FID: pictures may look no better.".into(),
            );
            let gains = tuning.comparison.iter().map(|schedule| schedule.gain.mean);
            if gains.fold(0.0, f64::max) > tuning.comparison[3].gain.mean {
                about.notes.push("The free grid is not the best on fresh samples. More --samples leave its search less noise to fit.".into());
            }
            args.out.clear()?;
            match &args.out.out {
                Some(folder) => {
                    write_schedules(folder, &tuning, timesteps.as_deref(), &evaluator, &opened.transform, &about)?
                }
                None => about
                    .notes
                    .push("With --out, the best a and the free grid are saved as files for --schedule.".into()),
            }
            Outcome::ScheduleTune { tuning, timesteps }
        } else {
            let bound = evaluator.schedule_bound(&schedule, measured)?;
            if bound.path_bound.is_some() && bound.theorem_bound.is_none() {
                about.notes.push("The theorem needs a stationary distribution and a continuous β, so some of its terms are not defined here.".into());
            }
            args.out.clear()?;
            Outcome::ScheduleBound(bound)
        };
        args.out.save(ResultFile::new(about, evaluator.take_calls(), outcome))
    }
}

/// The network's whole timesteps nearest to a schedule's calls, falling strictly as diffusers needs,
/// if it has that many.
fn timesteps(network: &Model, evaluator: &Evaluator, schedule: &Schedule) -> Result<Option<Vec<u32>>> {
    let mut nodes = evaluator.grid(schedule)?.log_snr();
    nodes.pop();
    let mut above = u32::MAX;
    let timestep = |(node, &log_snr): (usize, &f64)| {
        let nearest = network.timestep(log_snr)?.round() as u32;
        above = nearest.max((nodes.len() - 1 - node) as u32).min(above.checked_sub(1)?);
        Some(above)
    };
    let last = network.timestep(network.process().lambda_min()).unwrap_or(0.0).round() as u32;
    Ok(nodes.iter().enumerate().map(timestep).collect::<Option<Vec<u32>>>().filter(|timesteps| timesteps[0] <= last))
}

fn write_schedules(
    folder: &Path,
    tuning: &Tuning,
    timesteps: Option<&[u32]>,
    evaluator: &Evaluator,
    transform: &Transform,
    about: &About,
) -> Result<()> {
    FILES
        .iter()
        .zip(&tuning.schedules[2..])
        .try_for_each(|(name, schedule)| write_whole(&folder.join(name), schedule.to_string()))?;
    timesteps.map(|timesteps| write_whole(&folder.join(FILES[2]), format!("{}\n", json!(timesteps)))).transpose()?;
    let Some(mut grid) = Grid::new(transform, &about.model.shape) else { return Ok(()) };
    for (schedule, measured) in tuning.schedules.iter().zip(&tuning.comparison) {
        let sampler = Sampler::Scheduled { integrator: Integrator::Exponential, schedule: schedule.clone() };
        grid.push(&measured.name, &evaluator.sample(&sampler, &(0..COLUMNS).collect::<Vec<_>>())?);
    }
    Ok(grid.write(&folder.join(FILES[3]))?)
}
