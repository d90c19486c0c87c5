//! Labels that are kept apart from the items' values.

pub(crate) mod beside;
pub(crate) mod file;
pub(crate) mod folders;
