//! What training does for a table that has a schema.

use std::collections::HashSet;

use scorebound_data::{Data, Dataset, Item, Schema};
use scorebound_diffusion::Condition;
use scorebound_report::Table;
use scorebound_table::{Effort, Fitted, MOST_NUMBERS, Rows, row_of};
use scorebound_train::RunLock;

use super::Train;
use super::plan::Admitted;
use crate::error::{Error, Result};
use crate::{Event, Progress};

/// The most columns of a schema that are printed.
const PRINTED: usize = 40;

/// Prints the schema, and returns the warnings that these rows call for.
pub fn show(schema: &Schema, data: &Data, progress: &Progress) -> Result<Vec<String>> {
    let lines = schema.summary();
    let more = lines.len().checked_sub(PRINTED + 1).map(|more| vec![format!("and {} more", more + 1)]);
    let table =
        Table::new(&["column", "kind", "gaps", "values"], lines.into_iter().take(PRINTED).map(Vec::from).chain(more));
    progress.tell(Event::Status(&format!("{table}If a kind is wrong, set it with ‘categorical’ or ‘numeric’.")));
    if schema.dim() > MOST_NUMBERS {
        progress.tell(Event::Note(&format!(
            "with more than {MOST_NUMBERS} numbers, the model cannot predict single cells."
        )));
    }
    let [extreme, _] = schema.odd_cells(data)?;
    Ok(Vec::from_iter(extreme.map(|cells| {
        format!("Some cells lie far from all others, and training passes over them: {cells}. If they mark gaps, name them with ‘missing’.")
    })))
}

/// Those of the keys that no row of the data has. A row that the table repeats would be found in any other by chance.
pub fn unrepeated(keys: Vec<u64>, data: &Data) -> Result<Vec<u64>> {
    let mut left: HashSet<u64> = keys.iter().copied().collect();
    for items in data.batches(1024) {
        items?.iter().for_each(|item| _ = left.remove(&item.row_key()));
    }
    Ok(keys.into_iter().filter(|key| left.contains(key)).collect())
}

/// The mixtures and the network of cells, if the data has a schema.
pub fn fit(job: &Train, plan: &Admitted, progress: &Progress) -> Result<Option<Fitted>> {
    let Some(schema) = plan.transform.schema() else { return Ok(None) };
    let settings = &plan.recipe.training;
    settings.check()?;
    // A folder that is in the way is found before this work.
    if let Some(folder) = job.own_folder().filter(|_| job.resumed().is_none()) {
        RunLock::acquire(folder)?.check_free(job.overwrite)?;
    }
    progress.tell(Event::Status("Fitting the mixtures, and the network that predicts single cells."));
    let row = |item: &Item, conditions: &[Condition], at: usize| {
        row_of(schema, &item.values, conditions.get(at).unwrap_or(&Condition::None))
    };
    let training = |at: usize| row(&plan.data.get(at).expect("a table was read whole"), &plan.conditions, at);
    let validation = |at: usize| row(&plan.held_out[at], &plan.held_out_conditions, at);
    let (validating, cancel) = (if plan.is_validation { plan.held_out.len() } else { 0 }, progress.cancel_flag());
    let effort = Effort {
        seed: settings.seed,
        steps: (2 * settings.steps).min(1000 + settings.steps / 2),
        may_use_validation: plan.recipe.data.held_back > Some(0),
        is_stopped: &|| cancel.load(std::sync::atomic::Ordering::Relaxed),
    };
    let fitted = Fitted::new(schema.clone(), Rows(plan.data.len(), &training), Rows(validating, &validation), effort);
    if progress.is_cancelled() { Err(Error::Cancelled) } else { Ok(Some(fitted)) }
}
