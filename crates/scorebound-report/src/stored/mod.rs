//! What a result holds and how it is stored. Nothing here knows how a result is shown.

pub mod about;
pub mod compared;
pub mod confidence;
pub mod ends;
pub mod extremes;
pub mod judged;
pub mod merge;
pub mod outcome;
pub mod pairing;
pub mod result;
pub mod warnings;
