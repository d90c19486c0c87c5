//! From the keys that a user set to a whole recipe, with its data.

use scorebound_data::{Data, Dataset, Field, Item, Labels, OpenOptions, Reading, Schema, Spelling, Split, Transform};
use scorebound_diffusion::{Condition, Conditioning, Noise, Predictor, Process};
use scorebound_nets::{self as nets, TrainedOn};
use scorebound_train::{Recipe, conditions_of};
use toml::Table;

use super::{Train, conditions};
use crate::error::{Result, refusal};
use crate::source::{self, Source};

/// Draws from a mixture to train on.
const TRAINING_DRAWS: usize = 1 << 20;
/// Fine-tuning starts near a minimum, so it takes smaller steps unless told.
const FINE_TUNING_RATE: f64 = 1e-4;
/// The most values of an image that takes the defaults for small ones.
const SMALL_IMAGE: usize = 256;
/// Validation items also calibrate `classify`, which takes this many unless told.
const CALIBRATING: usize = 128;
/// The most items, and values in all, from which a range of λ is chosen.
const MEASURED_ITEMS: usize = 4096;
const MEASURED_VALUES: usize = 1 << 22;
/// The highest λ of an image model that diffusers' schedulers can hold.
const EXPORTABLE: f64 = 13.0;

pub struct Plan {
    pub recipe: Recipe,
    pub data: Data,
    pub source: Source,
    pub valid_source: Option<Source>,
    pub options: OpenOptions,
    pub conditioning: Conditioning,
    /// Whether the data is a table that takes the defaults for one.
    pub is_table: bool,
    /// Whether a new U-Net takes Muon, the optimizer being left open.
    pub suits_muon: bool,
}

/// A plan whose data is in a model's units.
pub struct Admitted {
    pub recipe: Recipe,
    pub data: Data,
    pub transform: Transform,
    pub conditioning: Conditioning,
    /// One for each item of the data, or none.
    pub conditions: Vec<Condition>,
    pub held_out: Vec<Item>,
    /// One for each held-out item, or none.
    pub held_out_conditions: Vec<Condition>,
    /// Whether the held-out items choose the best weights, or are only watched.
    pub is_validation: bool,
    pub trained_on: TrainedOn,
    pub warnings: Vec<String>,
}

impl Plan {
    /// `init` is the model to fine-tune, if there is one. Only a network that `is_built_in` can take a table's schema.
    pub fn new(job: &Train, layers: &[Table], init: Option<&nets::Model>, is_built_in: bool) -> Result<Self> {
        let asked = Recipe::default().overridden(layers)?;
        let (mut options, takes) = (
            OpenOptions::default(),
            init.map(|init| init.network().blueprint().conditioning().clone()).unwrap_or_default(),
        );
        conditions::choose(&mut options, &asked.data, &takes);
        let source = job.data.clone().or(asked.data.source.map(Source::Path));
        let source = source.ok_or_else(|| refusal("training needs ‘data’, or `source` under [data] in its config"))?;
        let valid_source = job.valid_data.clone().or(asked.data.valid_source.map(Source::Path));
        let may_have_schema = is_built_in && asked.data.levels.is_none() && asked.data.schema != Some(false);
        options.reading = if may_have_schema { Reading::Inferred } else { Reading::Numbers };
        init.inspect(|init| init.transform().prepare(&mut options, &init.signature().shape));
        options.hold_out = asked.data.hold_out.unwrap_or_default();
        options.columns.categorical = asked.data.categorical.unwrap_or_default();
        options.columns.numeric = asked.data.numeric.unwrap_or_default();
        options.columns.missing = asked.data.missing.unwrap_or_default();
        options.columns.keep = asked.data.columns.unwrap_or_default();
        options.columns.drop = asked.data.drop.unwrap_or_default();
        options.columns.id = asked.data.id;
        options.side = asked.data.image_size;
        options.resize = options.side.is_some() || asked.data.resize == Some(true);
        if options.shape.is_some() && options.side.is_some() {
            return Err(refusal("a model to fine-tune has its own size; ‘resize’ fits images to it"));
        }
        let has_test = source.has_own_splits();
        let mut split =
            asked.data.split.unwrap_or(if has_test || valid_source.is_none() { Split::Train } else { Split::All });
        let data = source.open(split, &options, TRAINING_DRAWS)?;
        // Fewer than ten items have no tenth to hold out.
        if !has_test
            && split == Split::Train
            && data.len() < 10
            && source.open(Split::All, &options, 0)?.len() == data.len()
        {
            split = Split::All;
        }

        let is_table = data.shape().len() == 1 && data.levels().is_none() && source.mixture_file().is_none();
        let has_schema = is_table && !data.is_generated() && options.reading != Reading::Numbers;
        if !has_schema && (asked.data.schema == Some(true) || !options.columns.categorical.is_empty()) {
            return Err(refusal(
                "‘categorical’ and `schema` are for a table, and one of scorebound's networks that takes its schema",
            ));
        }
        let mut usual = if has_schema {
            Recipe::suited_to_schema(data.len(), data.shape()[0])
        } else if is_table {
            Recipe::suited_to_table(data.len(), data.shape()[0])
        } else {
            Recipe::suited_to(data.shape())
        };
        if options.shape.is_some() {
            usual.training.learning_rate = FINE_TUNING_RATE;
        }
        if data.has_labels() {
            usual.output.valid_samples = usual.output.valid_samples.max(CALIBRATING);
        }
        let mut recipe = usual.overridden(layers)?;
        (recipe.data.schema, recipe.data.hold_out) = (Some(has_schema), Some(options.hold_out));
        let conditioning = conditions::resolve(&data, &options, &mut recipe, &takes)?;
        options.trained_labels = data.label_column().map(String::from);
        if let Some(Labels::File(file)) = &options.labels {
            recipe.data.labels = source::absolute(file).to_str().map(String::from);
        }
        recipe.data.source = source.path().map(source::absolute);
        recipe.data.split = Some(split);
        recipe.data.valid_source = valid_source.as_ref().and_then(Source::path).map(source::absolute);
        recipe.network.init = asked.network.init.as_deref().map(source::absolute);
        recipe.network.scheduler = asked.network.scheduler.as_deref().map(source::absolute);
        let settles = |keys: &Table| keys.get("training").is_some_and(|keys| keys.get("optimizer").is_some());
        let suits_muon = data.shape().iter().product::<usize>() > SMALL_IMAGE && !layers.iter().any(settles);
        Ok(Self { recipe, data, source, valid_source, options, conditioning, is_table, suits_muon })
    }

    /// The transform of a new network.
    pub fn transform(&self) -> Result<Transform> {
        if self.recipe.data.schema == Some(true) {
            return Ok(Transform::Table(schema(&self.data, &self.conditioning)?.into()));
        }
        let Some(levels) = self.recipe.data.levels else { return Ok(Transform::fit(&self.data)?) };
        let transform = Transform::Levels { levels };
        transform.check(self.data.shape()).map_err(|_| refusal("`levels` must be 2 to 65536"))?;
        Ok(transform)
    }

    /// The process of a new network, which the recipe then records. It follows continuous data. For more than 256
    /// levels, its least noise is the same share of a level as for those.
    pub fn process(&mut self, transform: &Transform) -> Result<Process> {
        let range = &mut self.recipe.process;
        let usual = if transform.levels().is_some() || range.lambda_min.and(range.lambda_max).is_some() {
            Process::default()
        } else {
            let count = (MEASURED_VALUES / self.data.shape().iter().product::<usize>()).clamp(16, MEASURED_ITEMS);
            let indices = (0..self.data.len()).step_by(self.data.len().div_ceil(count).max(1));
            let point = |index: usize, values: Vec<f64>| match transform.schema() {
                Some(schema) => spread(schema, &values, index),
                None => transform.apply(&values),
            };
            let points = indices.map(|index| Ok(point(index, self.data.get(index)?.values)));
            let suited = Process::suited_to(&points.collect::<Result<Vec<_>>>()?);
            let is_image = self.data.shape().len() == 3;
            suited.narrowed(None, is_image.then(|| suited.lambda_max().min(EXPORTABLE)))?
        };
        let finer = 2.0 * (f64::from(transform.levels().unwrap_or(0).max(256)) / 256.0).ln();
        let lambda_min = *range.lambda_min.get_or_insert(usual.lambda_min());
        Ok(Process::new(usual.scaling(), lambda_min, *range.lambda_max.get_or_insert(usual.lambda_max() + finer))?)
    }
}

/// The schema of these rows, with their classes as one more column.
fn schema(data: &Data, conditioning: &Conditioning) -> Result<Schema> {
    let Some(classes) = conditioning.classes() else { return Ok(Schema::fit(data, None)?) };
    let class = |condition| if let Condition::Class(class) = condition { f64::from(class) } else { f64::NAN };
    let name = data.header().zip(data.label_position()).map(|(names, at)| names[at].clone()).unwrap_or_default();
    let position = data.label_position().unwrap_or(data.fields().len());
    let field = Field::new(name, position, Spelling::Text { names: classes.names.clone() });
    Ok(Schema::fit(data, Some((field, conditions_of(data, conditioning)?.into_iter().map(class).collect())))?)
}

/// The x of the row at `index`, with each number at a random point of its interval, and each gap a draw from N(0, 1).
fn spread(schema: &Schema, row: &[f64], index: usize) -> Vec<f64> {
    let mut x = Noise::new(0).normal("spread", &[index as u64], 0, schema.dim());
    for ((at, column), x) in
        schema.numbers().zip(&mut x).filter(|((at, it), _)| !row[*at].is_nan() && !it.is_extreme(row[*at]))
    {
        *x = column.span(row[at]).at(scorebound_data::schema::normal::below(*x));
    }
    x
}
