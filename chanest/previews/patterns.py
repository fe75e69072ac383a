"""What a page shows of a measured pattern."""

import numpy as np

from chanest.patterns import Pattern
from chanest.previews.pictures import Preview, decibels
from chanest.types import evenly

_MOST_ANTENNAS, _MOST_AZIMUTHS = 4, 361


def pattern_preview(pattern: Pattern) -> Preview:
    """The gain of a few antennas over the azimuth, at the elevation that is nearest to the horizon."""
    row = int(np.abs(pattern.elevation_deg).argmin())
    antennas, columns = (
        evenly(pattern.antennas, _MOST_ANTENNAS),
        evenly(len(pattern.azimuth_deg), _MOST_AZIMUTHS),
    )
    gains = np.sum(np.abs(pattern.response[antennas, row][:, columns]) ** 2, axis=2)
    cut = {"azimuth_deg": pattern.azimuth_deg[columns], "elevation_deg": float(pattern.elevation_deg[row])}
    return {"rows_used": len(antennas), "pattern": cut | {"antenna": antennas, "gain_db": decibels(gains)}}
