"""Gradient-boosted trees that predict the strongest clusters from an impulse response."""
