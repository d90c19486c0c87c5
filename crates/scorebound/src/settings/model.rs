//! How a job uses its model: over which range of λ, with what noise, and under which conditions.

use scorebound_diffusion::Condition;

use super::{Choice, Settings};
use crate::Source;
use crate::error::{Result, refusal};

impl Choice for scorebound_backend::ops::Products {}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group)]
pub struct Usage {
    #[setting(group)]
    pub model: crate::settings::ModelUse,
    #[setting(group)]
    pub conditions: crate::settings::ConditionChoice,
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Model")]
pub struct ModelUse {
    /// Start from this λ. A network's range can only be narrowed.
    #[setting(value = "LAMBDA")]
    pub lambda_min: Option<f64>,
    /// End at this λ. A network's range can only be narrowed.
    #[setting(value = "LAMBDA")]
    pub lambda_max: Option<f64>,
    /// tf32 and bf16 round the operands of a built-in network's inner products. That is faster on NVIDIA's tensor cores,
    /// and shifts the result. The default is f32.
    pub precision: Option<scorebound_backend::ops::Products>,
    /// The seed of all randomness. The default is 0.
    pub seed: Option<u64>,
    /// The samples in one call of the model. No result depends on it.
    #[setting(most = 1 << 20)]
    pub batch_size: Option<usize>,
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Conditions")]
pub struct ConditionChoice {
    /// The class of every sample or item. By default an item has its label, and a sample draws its class.
    #[setting(value = "NAME")]
    pub class: Option<String>,
    /// A table whose rows the samples take in turn. It has the model's given columns, or for a model of a table any cells
    /// that are to be fixed.
    pub given_data: Option<crate::Source>,
    /// Use a conditional model's density without a condition.
    pub unconditional: bool,
    /// The weight w of classifier-free guidance, ε̂_∅ + w·(ε̂_c − ε̂_∅). The default, 1, is none.
    #[setting(value = "W")]
    pub guidance: Option<f64>,
    /// One class for each item of the data. A model's own samples take them in turn.
    #[setting(rust_only)]
    pub classes: Option<Vec<String>>,
    /// The condition of every sample or item.
    #[setting(rust_only)]
    pub condition: Option<crate::Condition>,
    /// One condition for each item of the data. A model's own samples take them in turn.
    #[setting(rust_only)]
    pub conditions: Option<Vec<crate::Condition>>,
}

/// The conditions that a job's rows take in turn, as a user names them.
#[derive(Clone, Debug)]
pub enum ConditionList {
    /// The conditions themselves.
    Conditions(Vec<Condition>),
    /// Classes, by name.
    Classes(Vec<String>),
    /// The rows of a table of the model's given columns.
    Rows(Source),
}

impl ConditionChoice {
    /// The one list that is given, here or with the model as `of_model`, if there is any.
    pub fn list(&self, of_model: Option<&ConditionList>) -> Result<Option<ConditionList>> {
        let lists = [
            self.class.clone().map(|class| ConditionList::Classes(vec![class])),
            self.classes.clone().map(ConditionList::Classes),
            self.given_data.clone().map(ConditionList::Rows),
            self.unconditional.then(|| ConditionList::Conditions(vec![Condition::None])),
            self.condition.clone().map(|condition| ConditionList::Conditions(vec![condition])),
            self.conditions.clone().map(ConditionList::Conditions),
            of_model.cloned(),
        ];
        let mut given = lists.into_iter().flatten();
        match (given.next(), given.next()) {
            (only, None) => Ok(only),
            _ => Err(refusal("give only one of ‘class’, ‘given_data’, ‘unconditional’ and other conditions")),
        }
    }
}
