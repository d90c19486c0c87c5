//! A column that has one value.

use serde::{Deserialize, Serialize};

use super::coding::{Code, Coding, log_rule};
use crate::table::Spelling;

/// A column that has one value, or none at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constant {
    pub(super) value: Option<f64>,
    /// How many rows had it.
    pub(super) rows: usize,
}

impl Coding for Constant {
    fn encode(&self, _: f64) -> Code {
        Code::Nothing
    }

    fn decode(&self, _: Code) -> f64 {
        self.value.unwrap_or(f64::NAN)
    }

    fn log_share(&self, value: f64) -> f64 {
        self.value.map_or(0.0, |own| log_rule(own == value, self.rows))
    }

    fn describe(&self, spelling: &Spelling) -> String {
        self.value.map_or("always empty".into(), |value| format!("always {}", spelling.write(value)))
    }

    fn is_valid(&self) -> bool {
        true
    }
}
