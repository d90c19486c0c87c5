//! What the command line and Python can see of a job's settings, and change.

use std::path::Path;

use super::values::{Slot, Value};
use crate::error::{Result, check_count, refusal};

/// One setting, with its present value.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Its name, with `_` between the words.
    pub name: &'static str,
    /// The name of the struct that has it as a field.
    pub declared_in: &'static str,
    /// What it does. Other settings are named in quotes, as in ‘steps’.
    pub help: &'static str,
    /// The heading of its group, if that has one.
    pub heading: Option<&'static str>,
    /// What the help calls its value, if not what its kind is usually called.
    pub value_name: Option<&'static str>,
    /// For a count that starts at 1, the most that it can be.
    pub most: Option<u64>,
    /// Whether a call must give it.
    pub is_required: bool,
    /// Whether the command line lacks it.
    pub is_python_only: bool,
    /// Its value.
    pub slot: &'a dyn Slot,
}

/// A struct whose fields are settings. `#[derive(Settings)]` writes the first three methods.
pub trait Settings {
    /// The first paragraph of the struct's doc comment.
    fn about(&self) -> &'static str;

    /// Its settings and those of its groups, in order.
    fn fields(&self) -> Vec<Field<'_>>;

    /// The values of [`Self::fields`], to be changed.
    fn slots(&mut self) -> Vec<&mut dyn Slot>;

    /// Changes the setting of this name.
    fn set(&mut self, name: &str, value: Value) -> Result<()> {
        let at = self.fields().iter().position(|field| field.name == name);
        let at = at.ok_or_else(|| refusal(format!("there is no setting ‘{name}’")))?;
        self.slots()[at].set(value)
    }

    /// Refuses a count that is out of its range.
    fn check_counts(&self) -> Result<()> {
        let check = |field: &Field| field.most.map_or(Ok(()), |most| check_count(field.name, field.slot.count(), most));
        self.fields().iter().try_for_each(check)
    }

    /// Refuses any of these settings that is given, because they only go with `what`.
    fn refuse_all(&self, what: &str) -> Result<()> {
        match self.fields().iter().find(|field| field.slot.is_given()) {
            Some(field) => Err(refusal(format!("‘{}’ only goes with {what}", field.name))),
            None => Ok(()),
        }
    }

    /// The files and folders that are read as data.
    fn data_paths(&self) -> Vec<&Path> {
        self.fields().into_iter().filter_map(|field| field.slot.data_path()).collect()
    }
}
