import numpy as np
import pytest

from chanest.errors import InvalidInputError
from chanest.evaluation.mismatch import score_dataset, score_observations
from chanest.evaluation.samples import Samples
from chanest.geometry import Geometry
from chanest.metrics import complex_noise
from tests.api import plane_waves
from tests.chanest.evaluation.sites import BY_COLUMNS, COLUMN_MAJOR, LAYOUT, site_model

SAME = plane_waves(2000, seed=1)
MOVED = SAME * np.exp(0.6j * np.arange(8))


def summary(channels, snr_db, known=True):
    variances = site_model().power / 10 ** (np.asarray(snr_db) / 10)
    y = channels + np.sqrt(variances).reshape(-1, 1) * complex_noise(channels.shape, 1.0, 2)
    options = {"noise_variance": variances if known else None}
    return score_observations(site_model(), y, options).summary()


@pytest.mark.parametrize("snr_db", [-12.5, 2.5, 17.3, 45, np.inf, np.linspace(-5, 40, 2000)])
def test_the_same_site_matches_at_any_snr(snr_db):
    result = summary(SAME, snr_db)
    assert result["verdict"] == "match"
    assert result["distance"] < 0.07


@pytest.mark.parametrize("known", [True, False])
def test_a_changed_site_is_seen(known):
    assert summary(SAME, 10, known)["verdict"] == "match"
    for changed in (MOVED, 0.3 * SAME, 3 * SAME, np.concatenate([SAME[:1700], MOVED[1700:]])):
        assert summary(changed, 10, known)["verdict"] == "mismatch"


def test_small_batches_raise_no_false_alarms():
    verdicts = [summary(batch, 10)["verdict"] for batch in np.split(SAME, 100)]
    assert verdicts.count("match") >= 99
    assert summary(MOVED[:20], 10)["verdict"] == "mismatch"
    for one in (SAME[0], SAME[:1], SAME[:1].T):
        result = score_observations(site_model(), one, {"snr_db": 10}).summary()
        assert (result["verdict"], result["samples"]) == ("too-few-samples", 1)


@pytest.mark.parametrize(
    ("options", "cause"), [({"observed": [0, 1]}, "no observed"), ({"snr_db": -30}, "hides the site")]
)
def test_what_cannot_be_compared_is_refused(options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        score_observations(site_model(), SAME, options)


def test_datasets_are_brought_to_the_models_order_and_bandwidth():
    band = SAME[:, BY_COLUMNS].reshape(1000, 2, 8).mT
    mismatch, nmse_db = score_dataset(site_model(), Samples(band, Geometry(COLUMN_MAJOR)), 10)
    assert mismatch.summary()["verdict"] == "match"
    assert nmse_db < -14
    assert (
        score_dataset(site_model(), Samples(band, Geometry(LAYOUT)), 10)[0].summary()["verdict"] == "mismatch"
    )


def test_sections_show_where_the_change_sets_in():
    samples = Samples(np.concatenate([SAME[:1500], MOVED[1500:]]), Geometry(LAYOUT))
    sections = score_dataset(site_model(), samples, 10)[0].sections(samples.rows)
    assert [s["first_row"] for s in sections if s["median_rank"] < 0.1] == list(range(1500, 2000, 50))
