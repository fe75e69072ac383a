"""The default estimator for bands and slots. `rounds` has its steps on one screen.

On each resource element, y = Σₗ hₗ xₗ + n.

- A *link* is the channel hₗ of one layer in one slot. It has a delay spectrum, a Doppler spectrum for each of
  its frequency modes, and the site's mixture over the antennas.
- A *mode* is an eigenvector of the link's covariance along one axis.
- A *look* is one independent sample of that covariance, as one beam gives it.
- The *symbols* x are known for pilots, and have a mean and a covariance for data.
- The *noise* n has a covariance over the antennas for each block of 12 subcarriers, and a scale for each
  subcarrier.

Grids are (sample, antenna, symbol, subcarrier), with a layer axis after the first where there is one. Delays
are in cycles per subcarrier, and Doppler shifts in cycles per symbol.
"""
