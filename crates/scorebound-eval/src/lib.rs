//! Likelihoods and KL bounds of diffusion models, with standard errors
