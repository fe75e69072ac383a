"""Paths from a sounder's responses: SAGE (Fleury and others, 1999), with all paths refined together.

The modules share these terms. A *cell* is the unit of resolution: 1 / bandwidth in delay, 1 / aperture in
angle, and 1 / duration in Doppler shift. An array called `cells` holds paths' parameters in those units. A
*beam* is a point of the search grid in everything but delay. A *port* is a group of antennas, such as one
polarisation, on which a path has a complex weight of its own. A *level* is a power per entry of the data,
which is σ² for white noise.
"""
