"""The arithmetic behind a benchmark's figures. Tests import no benchmark, so these run them as files."""

import runpy
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_a_crossing_is_the_quantile_of_the_blocks_thresholds_from_few_decodings():
    thresholds, decodings = runpy.run_path(BENCHMARKS / "crossings.py")["Thresholds"](-5, 20), []
    true_db = np.random.default_rng(0).normal(3, 1, (500, 2))
    for slot in true_db:
        thresholds.add([lambda snr_db, least=least: decodings.append(1) or snr_db >= least for least in slot])
    for bler in (0.1, 0.01):
        assert thresholds.crossings_db(bler)[0] == pytest.approx(np.quantile(true_db, 1 - bler), abs=0.08)
    assert len(decodings) < 2.5 * true_db.size


def test_another_receivers_thresholds_guide_the_search_and_do_not_bias_it():
    first, second = (runpy.run_path(BENCHMARKS / "crossings.py")["Thresholds"](-5, 20) for _ in range(2))
    rng = np.random.default_rng(1)
    first_db = rng.normal(3, 1, 800)
    second_db = first_db + rng.normal(1, 0.4, 800)
    for one, other in zip(first_db, second_db, strict=True):
        first.add([lambda snr_db, least=one: snr_db >= least])
        second.add([lambda snr_db, least=other: snr_db >= least], like=first)
    assert second.crossings_db(0.1)[0] == pytest.approx(np.quantile(second_db, 0.9), abs=0.08)


def test_a_benchmarks_table_takes_the_place_of_its_old_one():
    published = runpy.run_path(BENCHMARKS / "publish.py")["published"]
    page = "<!-- table: A -->\n| old |\n\ntext\n<!-- table: B -->\n| stays |\n"
    output = "\n### A\n\n|  | dB | target |\n| --- | --- | --- |\n| LS | 3 |  |\n"
    new = "|  | dB |\n| --- | --- |\n| LS | 3 |\n"
    assert published(page, output) == page.replace("| old |\n", new)
