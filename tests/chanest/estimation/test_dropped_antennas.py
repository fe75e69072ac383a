"""An array that lacks an antenna: the others keep their places."""

import numpy as np
import pytest

import chanest
from chanest.geometry import ArrayLayout, steering
from chanest.metrics import complex_noise, nmse_db

DEAD, DIRECTION = 3, (0.25, -0.125)
ORDERS = ["row-major", "column-major"]


def waves(order):
    """Of a 2 x 8 array, all from one direction."""
    return complex_noise((60, 1), 1, 0) * steering(ArrayLayout(2, 8, order).coordinates[:, 1:], [DIRECTION])


def fit(order="row-major", dropped=(DEAD,), **settings):
    fields = {"array": "2x8", "antenna_order": order, "drop_antennas": list(dropped)}
    return chanest.fit(waves(order), components=1, **fields, **settings)


@pytest.mark.parametrize("order", ORDERS)
def test_omp_needs_one_atom_for_a_plane_wave(order):
    """The stated noise stops it after the first."""
    h = np.delete(waves(order), DEAD, axis=1)
    estimate = fit(order).estimate(h, noise_variance=0.9 * np.abs(h[:, :1]) ** 2, method="omp")
    assert nmse_db(estimate, h) < -100


@pytest.mark.parametrize("order", ORDERS)
def test_the_spectra_show_where_a_wave_comes_from(order):
    spectra = fit(order).angular_spectra()
    _, vertical, horizontal = np.unravel_index(spectra["power"].argmax(), spectra["power"].shape)
    assert (spectra["vertical"][vertical], spectra["horizontal"][horizontal]) == DIRECTION
    assert spectra["power"].mean() == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(
    "setting", [{"covariance": "toeplitz"}, {"covariance": "circulant"}, {"forward_backward": True}], ids=str
)
def test_a_structure_that_needs_the_whole_array_is_refused(setting):
    with pytest.raises(chanest.InvalidInputError, match="lack 1 of the array's antennas") as refusal:
        fit(**setting)
    assert [each.field for each in refusal.value.suggestions] == list(setting)


def test_gaps_that_mirror_each_other_keep_the_symmetry():
    assert fit(dropped=(DEAD, 15 - DEAD), forward_backward=True).report["forward_backward"]
