//! From a job's classes, given data or labels to the conditions of its rows.

use scorebound_data::Data;
use scorebound_diffusion::{Condition, Conditioning};
use scorebound_train::conditions_of;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::given_rows;
use crate::error::{Result, refusal};
use crate::model::{Kind, Model};
use crate::settings::{ConditionChoice, ConditionList};

/// What a result records of its rows' conditions. Classes go by their names, so that two models' results can be compared.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordedConditions {
    /// One class, a hash of many, or that each sample drew its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Value>,
    /// Conditions that only the model understands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Value>,
    /// A hash of the given values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given_columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guidance: Option<f64>,
}

impl RecordedConditions {
    /// Whether any row had a condition.
    pub fn are_any(&self) -> bool {
        [&self.class, &self.given, &self.conditions].into_iter().flatten().any(|it| *it != json!([Condition::None]))
    }
}

/// The conditions of a job's rows.
pub struct Conditions {
    /// What the model takes.
    pub takes: Conditioning,
    /// The rows take them in turn.
    pub listed: Vec<Condition>,
    /// Whether each sample draws its class instead.
    pub are_drawn: bool,
    /// The list that the user gave, if any.
    pub told: Option<ConditionList>,
    /// If that is a table, the name of each of its rows.
    pub row_names: Vec<String>,
    /// What a reader should know of how that table was read.
    remarks: Vec<String>,
    /// The weight of guidance, unless there is none.
    pub guidance: Option<f64>,
    /// Whether only the model knows what it takes.
    is_opaque: bool,
}

impl Conditions {
    pub fn new(settings: &ConditionChoice, model: &Model) -> Result<Self> {
        let (takes, told) = (model.signature().conditioning, settings.list(model.conditions.as_ref())?);
        let lacks = |what: &str, setting: &str, remedy: &str| {
            refusal(format!("{} takes no {what}, so ‘{setting}’ does not apply; {remedy}", model.name))
        };
        let (mut row_names, mut remarks) = Default::default();
        let listed = match &told {
            None => Vec::new(),
            Some(ConditionList::Conditions(conditions)) => conditions.clone(),
            Some(ConditionList::Classes(names)) => {
                let classes = takes.classes().ok_or_else(|| lacks("class", "class", &what_it_takes(&takes)))?;
                let find = |name: &String| {
                    classes.find(name).map(Condition::Class).ok_or_else(|| refusal(classes.unknown(name)))
                };
                names.iter().map(find).collect::<Result<_>>()?
            }
            Some(ConditionList::Rows(source)) => {
                let rows = match (model.table(), takes.given()) {
                    (Some(table), _) => given_rows::of_table(source, model, table),
                    (None, Some(given)) => given_rows::of_columns(source, given),
                    (None, None) => Err(lacks("given columns", "given_data", &what_it_takes(&takes))),
                }?;
                (row_names, remarks) = (rows.names, rows.remarks);
                rows.conditions
            }
        };
        let guidance = settings.guidance.or(model.guidance).filter(|weight| *weight != 1.0);
        if guidance.is_some_and(|weight| !weight.is_finite()) {
            return Err(refusal("‘guidance’ must be a finite number"));
        }
        let is_opaque = takes.is_none() && matches!(model.kind, Kind::Own(_));
        if guidance.is_some() && takes.is_none() && !is_opaque {
            return Err(lacks(
                "condition",
                "guidance",
                "to draw likelier or less likely samples, use ‘density_guidance’",
            ));
        }
        Ok(Self { takes, listed, are_drawn: false, told, row_names, remarks, guidance, is_opaque })
    }

    /// Unless the job was told otherwise, each of the model's own samples draws its class.
    pub fn draw(&mut self) {
        self.are_drawn = self.told.is_none() && self.takes.classes().is_some();
    }

    /// Unless the job was told otherwise, each item has its own label or given columns.
    pub fn follow(&mut self, data: &Data) -> Result<()> {
        if self.told.is_some() || self.takes.is_none() {
            return Ok(());
        } else if self.takes.classes().is_some() && !data.has_labels() {
            return Err(refusal(format!(
                "the model takes a class, and no labels were found in {}; name them with ‘labels’, give all items one ‘class’, or ask for the ‘unconditional’ density",
                data.name()
            )));
        }
        self.listed = conditions_of(data, &self.takes)?;
        Ok(())
    }

    /// Refuses conditions that were given for data, unless there is one for all items or one of these `counts` of them.
    pub fn check_count(&self, counts: &[usize]) -> Result<()> {
        let count = self.listed.len();
        if self.told.is_some() && count != 1 && !counts.contains(&count) {
            Err(refusal(format!(
                "there are {count} conditions for {} items; give one ‘condition’, or one for each",
                counts[0]
            )))
        } else if self.fixes_cells() {
            Err(refusal("cells are fixed only for samples; to score or predict some columns given others, use predict"))
        } else {
            Ok(())
        }
    }

    /// Whether the rows have some of a table's modelled cells fixed.
    pub fn fixes_cells(&self) -> bool {
        matches!(self.listed.first(), Some(Condition::Cells(_)))
    }

    /// Whether any row has a condition.
    pub fn are_any(&self) -> bool {
        self.are_drawn || self.listed.iter().any(|condition| *condition != Condition::None)
    }

    /// Refuses what the model has no density for.
    pub fn check(&self) -> Result<()> {
        let needs_none = self.guidance.is_some() || !self.are_drawn && self.listed.is_empty();
        let mut needed = self.listed.iter().chain(needs_none.then_some(&Condition::None));
        match needed.find(|condition| {
            !self.is_opaque && !matches!(condition, Condition::Cells(_)) && !self.takes.takes(condition)
        }) {
            _ if self.guidance.is_some() && !self.are_any() => {
                Err(refusal("‘guidance’ needs a condition to guide toward"))
            }
            Some(Condition::None) => Err(refusal(format!(
                "the model has no density without a condition, which {}; {}. If one of a diffusers U-Net's embeddings stands for none, name it with ‘null_class’",
                if self.guidance.is_some() { "‘guidance’ needs" } else { "this asks for" },
                what_it_takes(&self.takes)
            ))),
            Some(condition) if self.takes.is_none() => {
                Err(crate::Error::Predict(scorebound_diffusion::PredictError::Condition(condition.clone())))
            }
            Some(condition) => Err(refusal(format!(
                "the model does not take the condition {condition:?}; {}",
                what_it_takes(&self.takes)
            ))),
            None => Ok(()),
        }
    }

    pub fn recorded(&self) -> RecordedConditions {
        let names = || Vec::from_iter(self.listed.iter().map(|condition| self.takes.name(condition)));
        let mut record = RecordedConditions { guidance: self.guidance, ..RecordedConditions::default() };
        match &self.takes {
            _ if self.fixes_cells() => {
                record.given = Some(hashed(&self.listed));
                record.given_columns = self.takes.given().map(|given| given.columns.clone()).unwrap_or_default();
            }
            Conditioning::Classes(_) if self.are_drawn => record.class = Some(json!({ "drawn": "by frequency" })),
            Conditioning::None => record.conditions = self.told.is_some().then(|| listed_or_hashed(&self.listed)),
            _ if !self.are_any() => {}
            Conditioning::Given(given) => {
                (record.given, record.given_columns) = (Some(hashed(&self.listed)), given.columns.clone());
            }
            _ if self.listed.iter().all(|it| *it == self.listed[0]) => record.class = Some(json!(names()[0])),
            _ => record.class = Some(hashed(&names())),
        }
        record
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let plain = (!self.takes.is_none() && !self.are_any())
            .then(|| "This is the model's density without a condition.".into());
        let drawn =
            self.are_drawn.then(|| "Each sample drew its class, and its density is conditional on that.".into());
        let guided = self.guidance.map(|weight| {
            format!("The guidance is {weight}, so each network call is two. The values are of the guided SDE and ODE. A density that is tracked by any other sampler does not hold under guidance.")
        });
        [plain, drawn, guided].into_iter().flatten().chain(self.remarks.clone())
    }
}

fn what_it_takes(conditioning: &Conditioning) -> String {
    match conditioning {
        Conditioning::Classes(classes) => format!("it takes a ‘class’, of which it has {}", classes.names.len()),
        Conditioning::Given(given) => {
            format!("it takes the columns `{}`, as ‘given_data’ gives them", given.columns.join("`, `"))
        }
        _ => "train with ‘labels’ or ‘given’ for a conditional model".into(),
    }
}

/// A few conditions as they are, and more by their hash.
fn listed_or_hashed(conditions: &[Condition]) -> Value {
    if conditions.len() <= 8 { json!(conditions) } else { hashed(conditions) }
}

fn hashed(values: &[impl serde::Serialize]) -> Value {
    json!({ "count": values.len(), "hash": short_hash(values) })
}

pub fn short_hash(values: &[impl serde::Serialize]) -> String {
    let hash = Sha256::digest(serde_json::to_string(values).expect("conditions are JSON"));
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
