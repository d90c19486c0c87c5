//! Data sources, quantisation and batching for scorebound
