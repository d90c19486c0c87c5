//! Tests of the public API, as one binary so that it links once.

mod arrays;
mod common;
mod damage;
mod images;
mod splits;
mod tables;
mod transforms;
