"""Clusters of paths along a route: finding, tracking, statistics and prediction."""
