"""A whole slot on a torch device, from a tensor to a tensor."""

import os

import numpy as np
import pytest

import chanest
from chanest.metrics import nmse_db
from tests.chanest.estimation.receiver import scenes

if os.environ.get("CI"):
    import torch
else:
    torch = pytest.importorskip("torch", reason="torch is not installed; it is in the extra gpu")

CASES = {
    "white": {},
    "neighbour and spur": {"include": "noise_covariance,measurements,responsibilities"},
    "cover code and holes": {"noise_variance": np.where(np.arange(288) == 100, 1e9, 0.03)},
    "bundles": {"bundle_subcarriers": 48, "snr_db": 15},
    "data": {"modulation": "16qam", "include": "llr"},
    "data and a burst": {"modulation": "16qam", "include": "llr"},
    "wide": {},
}


@pytest.fixture(params=["torch:cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_a_device_gives_the_processors_answer(generic, device, name):
    prbs, ports = 70 if name == "wide" else 24, [0, 1] if name in ("cover code and holes", "data") else [0]
    pilots, h = chanest.dmrs(12 * prbs, ports=ports), scenes.fading(3, prbs=prbs, layers=len(ports))
    y = scenes.received(h, scenes.sent(pilots, 3), 0.03)
    if name in ("neighbour and spur", "data"):
        y += scenes.neighbour(3, 0.3)[0]
        y[..., 200] += 30 * (name != "data")
    if name == "data and a burst":
        y[:, :, 5:8] += scenes.neighbour(3, 3.0)[0][:, :, 5:8]
    options = CASES[name] | {"pilots": pilots, "include": CASES[name].get("include", "") + ",error_variance"}
    expected = generic.estimate_in_full(y, **options)
    model = chanest.generic_model(antennas=4, subcarrier_spacing_hz=scenes.SPACING_HZ, device=device)
    given = torch.from_numpy(y).to(device.removeprefix("torch:"))
    answer = model.estimate_in_full(given, **options)
    assert answer.h.device == answer.error_variance.device == given.device
    assert nmse_db(answer.h.cpu().numpy(), expected.h) < nmse_db(expected.h, h) - 15
    assert float(answer.error_variance.mean()) == pytest.approx(expected.error_variance.mean(), rel=0.05)
    if "modulation" in options:
        assert np.mean((answer.llr.cpu().numpy() > 0) != (expected.llr > 0)) < 2e-3
