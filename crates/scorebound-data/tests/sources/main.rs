//! Tests of the public API, as one binary so that it links once.

mod accounts;
mod arrays;
mod checksums;
mod columns;
mod common;
mod damage;
mod depth;
mod images;
mod labels;
mod named_splits;
mod parquet_tables;
mod refusals;
mod schemas;
mod spellings;
mod splits;
mod tables;
mod transforms;
