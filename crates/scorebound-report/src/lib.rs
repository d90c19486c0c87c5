//! Result files, tables and pictures of scorebound
