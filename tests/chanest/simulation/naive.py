"""The model's formulas as the standard writes them, one ray at a time in double precision."""

import numpy as np
from numpy import cos, sin

from chanest.simulation.clusters import draw_clusters
from chanest.simulation.config import SLANTS_DEG, Environment
from chanest.simulation.draws import IndependentDraws, random_stream
from chanest.simulation.large_scale import draw_large_scale
from chanest.simulation.links import Geometry, Links
from chanest.simulation.simulator import simulate


def direction(azimuth, zenith):
    return np.array([sin(zenith) * cos(azimuth), sin(zenith) * sin(azimuth), cos(zenith)])


def theta_vector(azimuth, zenith):
    return np.array([cos(zenith) * cos(azimuth), cos(zenith) * sin(azimuth), -sin(zenith)])


def phi_vector(azimuth):
    return np.array([-sin(azimuth), cos(azimuth), 0])


def about_z(angle):
    return np.array([[cos(angle), -sin(angle), 0], [sin(angle), cos(angle), 0], [0, 0, 1]])


def about_y(angle):
    return np.array([[cos(angle), 0, sin(angle)], [0, 1, 0], [-sin(angle), 0, cos(angle)]])


def array_response(radio, end, azimuth, zenith):
    """(antenna, 2): the θ and φ field of each antenna, with the phase of its position."""

    def setting(name):
        return getattr(radio, f"{end}_{name}")

    turn = about_z(np.radians(setting("bearing_deg"))) @ about_y(np.radians(setting("tilt_deg")))
    ray = direction(azimuth, zenith)
    x, y, z = turn.T @ ray
    local_azimuth, local_zenith = np.arctan2(y, x), np.arccos(np.clip(z, -1, 1))
    gain_db = 0
    if setting("element") == "sector":
        vertical_db = min(12 * ((np.degrees(local_zenith) - 90) / 65) ** 2, 30)
        gain_db = 8 - min(vertical_db + min(12 * (np.degrees(local_azimuth) / 65) ** 2, 30), 30)
    rows, columns, antennas = setting("rows"), setting("columns"), []
    for slant in np.radians(SLANTS_DEG[setting("polarization")]):
        local = cos(slant) * theta_vector(local_azimuth, local_zenith) + sin(slant) * phi_vector(
            local_azimuth
        )
        field = 10 ** (gain_db / 20) * turn @ local
        for row, column in np.ndindex(rows, columns):
            across = (column - (columns - 1) / 2) * setting("column_spacing_wavelengths")
            up = ((rows - 1) / 2 - row) * setting("row_spacing_wavelengths")
            phasor = np.exp(2j * np.pi * ray @ turn @ [0, across, up])
            antennas.append(
                phasor * np.array([field @ theta_vector(azimuth, zenith), field @ phi_vector(azimuth)])
            )
    return np.array(antennas)


def ray_coefficients(radio, angles, matrix):
    """(antenna,), for angles (AoD, ZoD, AoA, ZoA) and a 2 × 2 polarisation matrix."""
    return (
        array_response(radio, "ut", *angles[2:]) @ matrix @ array_response(radio, "bs", *angles[:2]).T
    ).ravel()


def links_at(distance_m, height_m=1.5, bs_height_m=25, los=False, indoor=False):
    """Links along +x, with no loss of a building."""
    distance_m = np.atleast_1d(distance_m).astype(float)
    zeros = np.zeros_like(distance_m)
    geometry = Geometry(np.stack([distance_m, zeros, zeros + height_m]), bs_height_m)
    return Links(geometry, zeros + indoor > 0, zeros + los > 0, zeros, zeros + 1)


def drawn_large_scale(count, state, distance_m=100.0, seed=0, **settings):
    environment = Environment(**settings)
    links = links_at(np.full(count, distance_m), 1.5, environment.bs_height_m, state == "LOS", state == "O2I")
    draws = IndependentDraws(random_stream(seed), count)
    return draw_large_scale(environment, environment.table(state), links, draws)


def drawn_clusters(count, state, **settings):
    return draw_clusters(
        drawn_large_scale(count, state, **settings), IndependentDraws(random_stream(1), count)
    )


def outputs(config, seed=0, **options):
    """The whole of each dataset that `config` makes."""
    pieces = list(simulate(config, seed, **options))
    names = [name for name in ("channels", "responses", "paths") if getattr(pieces[0], name) is not None]
    return {name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names}


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)
