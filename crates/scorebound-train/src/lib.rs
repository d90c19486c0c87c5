//! Training of score networks for scorebound
