"""The default estimate of a vector of antennas: `posterior` has the model, and `estimator` applies it."""
