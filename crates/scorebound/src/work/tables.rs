//! What the jobs that ask a table's model for single cells share. They need no solver, and take seconds.

use scorebound_data::{Data, Dataset, Item, Schema};

use crate::error::{Error, Result, refusal};
use crate::{Progress, Shard};

const BATCH: usize = 2048;

/// The place in a row of the column that has this name, in any letter case, or else this number in the training data.
pub fn find_column(schema: &Schema, name: &str) -> Result<usize> {
    let names = Vec::from_iter(schema.columns().iter().map(|column| column.name()));
    let by_number = || schema.columns().iter().position(|column| name.parse() == Ok(column.field.position + 1));
    let nearly = || names.iter().position(|own| own.to_lowercase() == name.trim().to_lowercase());
    let found = names.iter().position(|own| own == name).or_else(nearly).or_else(by_number);
    found.ok_or_else(|| {
        refusal(format!("the model has no column `{name}`, only `{}`", names[..names.len().min(40)].join("`, `")))
    })
}

/// Gives `work` the items of a shard, with their indices, a batch at a time.
pub fn for_batches(
    data: &Data,
    shard: Option<Shard>,
    progress: &Progress,
    mut work: impl FnMut(&[(u64, Item)]) -> Result<()>,
) -> Result<()> {
    let mut indices = shard.map_or(0..data.len() as u64, Shard::range);
    for items in data.clone().take(indices.end as usize).skip(indices.start as usize).batches(BATCH) {
        if progress.is_cancelled() {
            return Err(Error::Cancelled);
        }
        work(&Vec::from_iter(items?.into_iter().zip(&mut indices).map(|(item, index)| (index, item))))?;
    }
    Ok(())
}
