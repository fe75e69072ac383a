import itertools
import math
import tomllib

import numpy as np
import pytest

from chanest.simulation.large_scale import zenith_terms
from chanest.simulation.rays import RAY_OFFSETS, SUBCLUSTER
from chanest.simulation.tables import LARGE_SCALE_ORDER, fading_table
from tests.chanest.simulation.naive import links_at
from tests.shared_data import shared_file

CASES = [
    case
    for case in itertools.product(("InH", "UMa", "UMi", "RMa"), "AB", ("LOS", "NLOS", "O2I"))
    if case[::2] != ("InH", "O2I")
]


def test_ray_offsets_sum_to_zero_and_have_unit_rms():
    assert RAY_OFFSETS.sum() == pytest.approx(0, abs=1e-12)
    assert np.sqrt(np.mean(RAY_OFFSETS**2)) == pytest.approx(1, abs=1e-4)
    assert np.bincount(SUBCLUSTER).tolist() == [10, 6, 4]


@pytest.mark.parametrize(("scenario", "floor_hz"), [("UMa", 6e9), ("InH", 6e9), ("UMi", 2e9)])
def test_fading_tables_have_a_frequency_floor(scenario, floor_hz):
    low, floor, high = (fading_table(scenario, "B", hz, "NLOS") for hz in (0.8e9, floor_hz, 2 * floor_hz))
    assert low.lg_ds_mean == floor.lg_ds_mean > high.lg_ds_mean


def test_model_a_above_6_ghz_is_model_b_with_its_own_zenith_constants():
    a, b = (fading_table("UMi", model, 28e9, "LOS") for model in "AB")
    assert (a.lg_ds_mean, a.zenith, a.shadowing_db) == (b.lg_ds_mean, b.zenith, b.shadowing_db)
    assert (a.zenith_scaling, a.los_zenith_correction[0]) == (1.04, 1.35)
    assert fading_table("InH", "A", 3e9, "LOS").laplacian_azimuth
    assert not fading_table("InH", "A", 28e9, "LOS").laplacian_azimuth


def test_rural_zod_offset_is_in_degrees():
    table = fading_table("RMa", "B", 1e9, "NLOS").zenith[1]
    assert zenith_terms(table, links_at(100).geometry)[2] == pytest.approx(-1.0364, abs=1e-4)


@pytest.mark.parametrize(("scenario", "model", "state"), CASES)
def test_tables_hold_the_reference_values(scenario, model, state):
    reference = tomllib.loads(shared_file("../methods/imt2020-parameters.toml").read_text("utf-8"))
    sheet, table = reference["model"][model][scenario], fading_table(scenario, model, 5e9, state)
    given = sheet[state]

    def at_carrier(pair):
        return pair[0] + pair[1] * math.log10(sheet["f_offset"] + max(5, sheet["f_floor_ghz"]))

    shared = [name for name in given if hasattr(table, name) and name != "correlation"]
    assert len(shared) == 15
    for name in shared:
        assert getattr(table, name) == pytest.approx(
            at_carrier(given[name]) if isinstance(given[name], list) else given[name]
        )
    assert [table.xpr_mean_db, table.xpr_std_db] == given["xpr_db"]
    assert [table.k_mean_db, table.k_std_db] == given.get("k_db", [-math.inf, 0])
    assert (table.azimuth_scaling, table.zenith_scaling) == (given["c_phi"], given["c_theta"])
    assert table.shadowing_db == given["sf_std_db"]
    used = [LARGE_SCALE_ORDER.index(name) for name in given["lsp_order"]]
    assert table.correlation[np.ix_(used, used)].tolist() == given["cross_correlation"]
    assert [table.correlation_distances_m[index] for index in used] == given["correlation_distance_m"]

    distance_m, height_m, mast_m = 80, 16.5, 20 if state == "LOS" else 10
    for zenith, outdoors in zip(table.zenith, ("LOS", "NLOS"), strict=True):
        entry = sheet[outdoors] if given.get("zsd_from_outdoor_state") else given
        term = {"hut_minus_1.5": 15, "abs_hut_minus_hbs": abs(height_m - mast_m), "none": 0}.get(
            entry["lg_zsd_height_term"], max(height_m - mast_m, 0)
        )
        mean = (
            at_carrier(entry["lg_zsd_base"])
            + entry["lg_zsd_per_km"] * 0.08
            + entry["lg_zsd_per_height_m"] * term
        )
        offset = entry["zod_offset"]
        offset_deg = (
            0 if offset["kind"] == "zero" else math.degrees(math.atan(31.5 / 80) - math.atan(33.5 / 80))
        )
        if offset["kind"] == "power":
            exponent = (
                at_carrier(offset["a"]) * math.log10(80)
                + at_carrier(offset["c"])
                + offset["per_height_m"] * 15
            )
            offset_deg = at_carrier(offset["e"]) - 10**exponent
        expected = [max(mean, entry["lg_zsd_floor"]), at_carrier(entry["lg_zsd_std"]), offset_deg]
        assert zenith_terms(zenith, links_at(distance_m, height_m, mast_m).geometry)[:, 0] == pytest.approx(
            expected
        )
