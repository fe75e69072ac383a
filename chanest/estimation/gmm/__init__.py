"""Complex Gaussian mixtures: fitting them by EM, and the conditional-mean estimator that they give."""
