"""Clusters of paths along a route: finding, tracking, statistics and prediction.

The modules share these terms. A *point* is a path as a vector of its delay and its directions, so that the
Euclidean distance between points is the multipath component distance (`mcd`). Points are measured in
*spreads*: each coordinate is divided by the RMS spread that the route's typical cluster has in it. A *track*
is one cluster over its life, a *sighting* is a track in one snapshot, and a *stray* is a path that belongs to
no cluster.
"""
