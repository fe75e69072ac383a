"""The convolutional estimator of Neumann, Wiese and Utschick, as a baseline."""
