"""3GPP's calibration set-up: terminals in a network of three-sector sites, each on its strongest sector."""

from dataclasses import dataclass

import numpy as np

from chanest.simulation.antennas import panel
from chanest.simulation.clusters import draw_clusters
from chanest.simulation.config import Environment, Polarization
from chanest.simulation.draws import IndependentDraws, random_stream
from chanest.simulation.drops import FLOOR_HEIGHT_M, draw_floors
from chanest.simulation.kernel import sum_rays
from chanest.simulation.large_scale import by_state, draw_large_scale
from chanest.simulation.links import Geometry, wrap_azimuth
from chanest.simulation.propagation import draw_indoor, draw_penetration, draw_states
from chanest.simulation.rays import expand_rays

BEARINGS_DEG = (30, 150, 270)
SPACING_AND_LEAST_DISTANCE_M = {"UMa": (500, 35), "UMi": (200, 10)}
MAST_M = {"UMa": 25, "UMi": 10, "InH": 3}
ANGLE_METRICS = ("asd_deg", "zsd_deg", "asa_deg", "zsa_deg")
_SIXTH = np.exp(1j * np.pi / 3)


@dataclass(frozen=True)
class Port:
    """The like-polarised elements behind the base station's port 0, steered down together."""

    rows: int
    columns: int
    polarization: Polarization
    terminal: Polarization


def surroundings(scenario, model, carrier_hz, kind=Environment):
    indoor_share = 0 if scenario == "InH" else 0.8
    return kind(
        scenario=scenario,
        model=model,
        carrier_hz=carrier_hz,
        bs_height_m=MAST_M[scenario],
        indoor_share=indoor_share,
        high_loss_share=0.5,
    )


def measure(environment, port, terminals, seed):
    """Each metric, (terminal,), for the serving sector."""
    scenario, outdoor = environment.scenario, environment.scenario != "InH"
    stream = random_stream(seed)
    offsets_m = (
        _hexagonal(stream, terminals, *SPACING_AND_LEAST_DISTANCE_M[scenario])
        if outdoor
        else _office(stream, terminals)
    )
    draws = IndependentDraws(stream, terminals)
    indoor = draw_indoor(environment, draws)
    height_m = (
        1.5 + FLOOR_HEIGHT_M * draw_floors(stream, terminals) * indoor if outdoor else np.ones(terminals)
    )
    building = draw_penetration(environment, indoor, draws)
    gains, drawn = np.empty((len(offsets_m), 3, terminals)), {}
    for site, offset_m in enumerate(offsets_m):
        if environment.uses_model_a_losses:  # here the depth in the building is drawn for each link
            building = draw_penetration(environment, indoor, draws)
        geometry = Geometry(np.stack([offset_m.real, offset_m.imag, height_m]), environment.bs_height_m)
        links = draw_states(environment, geometry, indoor, *building, draws)
        for table, members in by_state(environment, links):
            own_draws = draws.of_links(members, table.state)
            clusters = draw_clusters(
                draw_large_scale(environment, table, links.take(members), own_draws), own_draws
            )
            rays = expand_rays(clusters, environment.wavelength_m, arrival=False)
            path_gain = 10 ** (clusters.large_scale.gain_db / 10)
            for sector, bearing_deg in enumerate(BEARINGS_DEG):
                gains[site, sector, members] = path_gain * _port_gain(
                    rays, port, bearing_deg, 102 if outdoor else 110
                )
            drawn[site, table.state] = members, clusters
    serving = gains.max(axis=(0, 1))
    metrics = {
        "coupling_gain_db": 10 * np.log10(serving),
        "wideband_sir_db": 10 * np.log10(serving / (gains.sum(axis=(0, 1)) - serving)),
    }
    serving_site = gains.max(axis=1).argmax(axis=0)
    for (site, _), (members, clusters) in drawn.items():
        served = np.flatnonzero(serving_site[members] == site)
        if len(served):
            for name, values in _spreads(
                expand_rays(clusters.take(served), environment.wavelength_m)
            ).items():
                metrics.setdefault(name, np.empty(terminals))[members[served]] = values
    return metrics


def _hexagonal(stream, terminals, spacing_m, least_distance_m):
    """(site, terminal): x + jy from each of 19 sites, or from its nearest wrapped-around image."""
    step_m = spacing_m * np.exp(1j * np.radians(BEARINGS_DEG[0]))
    turns = _SIXTH ** np.arange(6)
    sites_m = step_m * np.concatenate([[0], turns, 2 * turns, (1 + _SIXTH) * turns])
    images_m = sites_m[:, None] + step_m * np.append(0, (3 + 2 * _SIXTH) * turns)
    places_m = step_m * (stream.uniform(-0.5, 0.5, (2 * terminals, 2)) @ [1, _SIXTH])  # tiles the network
    places_m = places_m[np.abs(places_m) >= least_distance_m][:terminals]
    offsets_m = places_m - images_m[..., None]
    return np.take_along_axis(offsets_m, np.abs(offsets_m).argmin(axis=1, keepdims=True), axis=1)[:, 0]


def _office(stream, terminals):
    sites_m = (np.arange(10, 120, 20) + 1j * np.array([[15], [35]])).ravel()
    return stream.uniform(0, 120, terminals) + 1j * stream.uniform(0, 50, terminals) - sites_m[:, None]


def _port_gain(rays, port, bearing_deg, zenith_deg):
    """(link,): the power summed over taps, and averaged over the terminal's antennas."""
    elements = panel(port.rows, port.columns, port.polarization, "sector", bearing_deg=bearing_deg)
    elements = elements._replace(slants=elements.slants[:1])
    taps = sum_rays(rays, elements, panel(polarization=port.terminal), rays.tap)
    steering = np.exp(1j * np.pi * np.arange(port.rows) * np.cos(np.radians(zenith_deg)))  # row 0 is on top
    weights = np.repeat(steering, port.columns) / np.sqrt(elements.antennas)
    heard = weights.astype(np.complex64) @ taps.reshape(len(taps), -1, elements.antennas, taps.shape[-1])
    return (np.abs(heard) ** 2).sum(axis=2).mean(axis=1)


def _spreads(rays):
    """Power-weighted RMS spreads over rays. Angles count from their circular mean."""
    power = rays.amplitude.astype(float) ** 2
    power /= power.sum(axis=0)

    def rms(values):
        return np.sqrt((power * (values - (power * values).sum(axis=0)) ** 2).sum(axis=0))

    spreads = {"ds_ns": 1e9 * rms(rays.delay_s[rays.tap])}
    for name, angle_rad in zip(ANGLE_METRICS, rays.angles_rad.astype(float), strict=True):
        resultant = (power * np.exp(1j * angle_rad)).sum(axis=0)
        spreads[name] = np.degrees(rms(wrap_azimuth(angle_rad - np.angle(resultant))))
    return spreads
