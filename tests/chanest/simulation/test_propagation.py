from math import exp, hypot, pi
from math import log10 as lg

import numpy as np
import pytest

from chanest.simulation.config import Environment
from chanest.simulation.draws import IndependentDraws, random_stream
from chanest.simulation.propagation import draw_links, draw_penetration, los_probability, path_loss_db
from tests.chanest.simulation.naive import links_at

COUNT = 40_000


@pytest.fixture
def draws():
    return IndependentDraws(random_stream(0), COUNT)


@pytest.mark.parametrize(
    ("scenario", "distance_m", "height_m", "expected"),
    [
        ("InH", 4, 1, 1),
        ("InH", 30, 1, exp(-25 / 70.8)),
        ("InH", 100, 1, 0.54 * exp(-51 / 211.7)),
        ("UMi", 18, 1.5, 1),
        ("UMi", 100, 20, 0.18 + 0.82 * exp(-100 / 36)),
        ("UMa", 100, 1.5, 0.18 + 0.82 * exp(-100 / 63)),
        ("UMa", 100, 23, (0.18 + 0.82 * exp(-100 / 63)) * (1 + 5 / 4 * exp(-100 / 150))),
        ("UMa", 18.01, 22.5, 1),
        ("RMa", 510, 1.5, exp(-0.5)),
    ],
)
def test_los_probability(scenario, distance_m, height_m, expected):
    assert los_probability(scenario, np.array(distance_m), np.array(height_m)) == pytest.approx(expected)


def naive_losses_db(scenario, model, d2, mast, height, ghz):
    d3, f = hypot(d2, mast - height), 20 * lg(ghz)

    def urban(k, n, q):
        b = 4 * (mast - 1) * (height - 1) * ghz / 0.299792458
        return k + f + (n * lg(d3) if d2 <= b else 40 * lg(d3) - q * lg(b**2 + (mast - height) ** 2))

    def macro(w, h, x):
        by_mast = (43.42 - 3.1 * lg(mast)) * (lg(d3) - 3) - (24.37 - 3.7 * (h / mast) ** 2) * lg(mast)
        return 161.04 - 7.1 * lg(w) + 7.5 * lg(h) + by_mast + f - 3.2 * lg(11.75 * x) ** 2 + 4.97

    def rural(d):
        return 20 * lg(40 * pi * d * ghz / 3) + 0.03 * 5**1.72 * lg(d) - 0.044 * 5**1.72 + 0.002 * d * lg(5)

    bend = 2 * pi * mast * height * ghz / 0.299792458
    rural_db = rural(d3) if d2 <= bend else rural(bend) + 40 * lg(d3 / bend)
    los, nlos = {
        "InH A": (32.8 + 16.9 * lg(d3) + f, 11.5 + 43.3 * lg(d3) + f),
        "InH B": (32.4 + 17.3 * lg(d3) + f, 17.3 + 38.3 * lg(d3) + 24.9 * lg(ghz)),
        "UMa A": (urban(28, 22, 9), macro(20, 20, 1.5) - 0.6 * (height - 1.5)),
        "UMa B": (urban(28, 22, 9), 13.54 + 39.08 * lg(d3) + f - 0.6 * (height - 1.5)),
        "UMi A": (urban(28, 22, 9), 22.7 + 36.7 * lg(d3) + 26 * lg(ghz) - 0.3 * (height - 1.5)),
        "UMi B": (urban(32.4, 21, 9.5), 22.4 + 35.3 * lg(d3) + 21.3 * lg(ghz) - 0.3 * (height - 1.5)),
        "RMa A": (rural_db, macro(20, 5, height)),
        "RMa B": (rural_db, macro(20, 5, height)),
    }[case := f"{scenario} {model if ghz <= 6 else 'B'}"]
    return los, nlos if case in ("InH A", "RMa A") else max(los, nlos)


@pytest.mark.parametrize("model", "AB")
@pytest.mark.parametrize(("scenario", "mast_m"), [("InH", 3), ("UMa", 25), ("UMi", 10), ("RMa", 35)])
def test_path_loss(scenario, mast_m, model):
    rng = np.random.default_rng(0)
    for _ in range(40):
        distance_m = 10 ** rng.uniform(*((0, 2.1) if scenario == "InH" else (1, 3.7)))
        height_m, ghz = rng.choice([1.5, 2.5]), rng.choice([0.7, 3.5, 7])
        environment = Environment(scenario=scenario, model=model, carrier_hz=ghz * 1e9, bs_height_m=mast_m)
        losses_db = [
            path_loss_db(environment, links_at(distance_m, height_m, mast_m, los))[0] for los in (1, 0)
        ]
        assert losses_db == pytest.approx(naive_losses_db(scenario, model, distance_m, mast_m, height_m, ghz))


def test_a_large_rural_cell_loses_12_db_less():
    plain, large = (
        path_loss_db(Environment(scenario="RMa", large_cell=flag), links_at(3000, 1.5, 35))
        for flag in (False, True)
    )
    assert plain - large == pytest.approx(12)


@pytest.mark.parametrize(
    ("settings", "indoor", "mean_db", "std_db"),
    [
        ({"model": "A"}, True, 20 + 6.25, 12.5 / 12**0.5),
        ({"model": "A", "scenario": "RMa"}, True, 10 + 2.5, 5 / 12**0.5),
        ({}, True, 12.70 + 12.5 / 3, hypot(4.4, 12.5 / 18**0.5)),
        ({"high_loss_share": 1}, True, 26.85 + 12.5 / 3, hypot(6.5, 12.5 / 18**0.5)),
        ({"car_share": 1}, False, 9, 5),
        ({}, False, 0, 0),
    ],
)
def test_penetration_loss(draws, settings, indoor, mean_db, std_db):
    _, loss_db = draw_penetration(Environment(**settings), np.full(COUNT, indoor), draws)
    assert (loss_db.mean(), loss_db.std()) == pytest.approx((mean_db, std_db), abs=0.1)


def test_high_terminals_are_in_sight_and_over_roofs_as_often_as_the_model_says(draws):
    geometry = links_at(np.full(COUNT, 200), height_m=22.5).geometry
    links = draw_links(Environment(scenario="UMa"), geometry, np.zeros(COUNT, bool), draws)
    term = 1.25 * 8 * exp(-200 / 150) * 0.95**1.5
    assert links.los.mean() == pytest.approx((0.09 + 0.91 * exp(-200 / 63)) * (1 + term), abs=0.01)
    heights_m, counts = np.unique(links.environment_height_m, return_counts=True)
    assert heights_m.tolist() == [1, 12, 15, 18, 21]
    assert counts / COUNT == pytest.approx(np.array([4, term, term, term, term]) / 4 / (1 + term), abs=0.01)
