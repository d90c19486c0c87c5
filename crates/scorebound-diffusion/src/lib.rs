//! The score model contract, noise streams, solvers and Gaussian mixtures of scorebound
