"""Channel estimation, simulation and cluster tracking as a plain library: arrays in, arrays out."""
