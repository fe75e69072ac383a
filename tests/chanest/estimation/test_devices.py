"""The torch back end against the reference and the compiled one: on the processor, and on any GPU here."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import chanest
from chanest.array_library import on_host
from chanest.cache import Cache
from chanest.estimation.backends.devices import backend_on
from chanest.estimation.backends.reference import ReferenceBackend
from chanest.estimation.mixture.conditional_mean import ConditionalMean
from chanest.estimation.model import Model
from chanest.estimation.observation import ObservationMatrix
from chanest.estimation.vectors.sums import DenseSums
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.wideband.bands import moving
from tests.naive_gmm import VECTOR_EXTRAS, clustered_channels, worst_relative_error

if os.environ.get("CI"):
    import torch
else:
    torch = pytest.importorskip("torch", reason="torch is not installed; it is in the extra gpu")

from chanest import torch_library
from chanest.estimation.backends import torch as torch_backend
from chanest.estimation.backends.torch import filter_bank, moments
from chanest.estimation.backends.torch.common import rounds_products

GPUS = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
LAYOUT = {"array": "3x5", "antenna_order": "column-major"}
KINDS = {
    "real": {"forward_backward": True},
    "complex": {"forward_backward": False},
    "circulant": {"covariance": "circulant"},
}
MIXTURES = [(kind, zero_mean) for kind in KINDS for zero_mean in (True, False)]


@pytest.fixture(params=["torch:cpu", *GPUS])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__array__", None)  # as on a GPU, NumPy cannot read a tensor
    monkeypatch.setattr(
        filter_bank, "SHARING_SHARE", 2**16 if request.param in GPUS else 512
    )  # small batches
    return request.param


def channels(count, seed):
    return 3e-4 * (clustered_channels(count, 5, 3, seed) + 0.3)


@cache
def fitted(kind="real", zero_mean=True):
    settings = {"components": 7, "zero_mean": zero_mean, "max_iterations": 4}
    return chanest.fit(channels(700, 0), **settings, **LAYOUT, **KINDS[kind])


def observe(model, count=300, snr_db=10):
    """A fifth of the channels are from elsewhere."""
    h = channels(count, 1)
    h[::5] = complex_noise(h[::5].shape, model.power, 3)
    return (h + complex_noise(h.shape, model.power / 10 ** (snr_db / 10), 2)).astype(np.complex64)


def tensor(values, device):
    return torch.from_numpy(values).to(device.removeprefix("torch:"))


def assert_same(answer, expected):
    """Rounding may put the odd vector on the other side of a threshold."""
    for name in ("h", "error_variance"):
        if (values := getattr(expected, name)) is not None:
            errors = np.linalg.norm(on_host(getattr(answer, name)) - values, axis=-1)
            assert np.quantile(errors / np.linalg.norm(values, axis=-1), 0.99) < 2e-3
    assert answer.unexplained_share == pytest.approx(expected.unexplained_share, abs=0.01)


@pytest.mark.parametrize("observations", [None, 6])
@pytest.mark.parametrize("mixture", MIXTURES, ids=str)
def test_the_conditional_mean_is_the_references(device, mixture, observations):
    model = fitted(*mixture)
    matrix = observations and ObservationMatrix(complex_noise((observations, 15), 1 / 15, 2).astype(complex))
    noise = np.random.default_rng(0).permutation([*np.repeat([100, 0.1, 1e-3, 1e-9], 50), 0.2, 3e-5, 2])
    y = channels(len(noise), 1) / model.power**0.5
    y = y if matrix is None else y @ matrix.values.T
    y = (y + noise[:, None] ** 0.5 * complex_noise(y.shape, 1, 2)).astype(np.complex64)
    own, reference = (
        ConditionalMean(model.site.mixture, backend, matrix)
        for backend in (backend_on(device, 2**24), ReferenceBackend(Cache(2**24)))
    )
    expected, is_noisy = reference(y, np.ones(len(y)), noise, VECTOR_EXTRAS), noise > 1e-6
    for include in ((), VECTOR_EXTRAS):
        found = own(y, np.ones(len(y)), noise, include)
        assert worst_relative_error(found.h, expected.h) < 5e-4
        np.testing.assert_allclose(
            found.log_likelihood[is_noisy], expected.log_likelihood[is_noisy], atol=0.05
        )
    assert worst_relative_error(found.error_variance, expected.error_variance) < 2e-3
    np.testing.assert_allclose(found.responsibilities, expected.responsibilities, atol=2e-3)


@pytest.mark.parametrize("is_final", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_the_moments_are_the_references(device, kind, is_final):
    basis = fitted(kind).site.mixture.basis
    z = basis.forward(clustered_channels(200, 5, 3).astype(np.complex64))
    shares = np.random.default_rng(0).random((3, 200), np.float32)
    found = backend_on(device).moments(z, shares, basis, is_final)
    for name, values in vars(ReferenceBackend(Cache(0)).moments(z, shares, basis)).items():
        np.testing.assert_allclose(getattr(found, name), values, atol=1e-9 if is_final else 1e-3)


def requests(model):
    y, gains = observe(model), 10 ** np.random.default_rng(0).uniform(-2, 2, 300)
    colour = model.power / 10 * 0.6 ** np.abs(np.subtract.outer(range(15), range(15)))
    yield y, {"snr_db": 10}
    yield y, {"snr_db": 10, "method": "plain-gmm"}
    yield y, {"snr_db": 10, "method": "ls"}
    yield y, {}
    yield y[1], {"snr_db": 10}
    yield observe(model, snr_db=-8), {"snr_db": -8}
    yield (y * gains[:, None]).astype(np.complex64), {"noise_variance": model.power / 10 * gains**2}
    yield y[:, [14, 2, 3, 9, 5, 6]].copy(), {"snr_db": 10, "observed": [14, 2, 3, 9, 5, 6]}
    yield (
        y[:40],
        {"noise_covariance": np.array([colour, 2 * colour, colour.T**2 / colour[0, 0], colour] * 10)},
    )
    yield np.tile(y, 2), {"snr_db": 10, "observation_matrix": np.tile(np.eye(15), (2, 1))}


@pytest.mark.parametrize("mixture", [("real", True), ("complex", False), ("circulant", True)], ids=str)
def test_a_tensor_gives_the_processors_answer_as_tensors(device, mixture):
    model = fitted(*mixture)
    on_device = Model(model.site, device=device)
    for y, options in requests(model):
        expected = model.estimate_in_full(y, include="error_variance", **options)
        answer = on_device.estimate_in_full(given := tensor(y, device), include="error_variance", **options)
        assert (answer.h.device, answer.h.dtype, answer.h.shape) == (
            given.device,
            given.dtype,
            expected.h.shape,
        )
        assert (answer.error_variance.device, answer.error_variance.dtype) == (given.device, torch.float32)
        assert_same(answer, expected)
        h = on_device.estimate(y, **options)
        assert isinstance(h, np.ndarray) and nmse_db(h, expected.h) < -40


def test_a_batch_stays_on_its_device(device, monkeypatch):
    model, sizes, to_numpy = Model(fitted().site, device=device), [0], torch.Tensor.numpy

    def counted(values, **options):
        sizes.append(values.numel())
        return to_numpy(values, **options)

    monkeypatch.setattr(torch.Tensor, "numpy", counted)
    y = tensor(observe(model, 2000), device).requires_grad_()
    assert not model.estimate_in_full(y, noise_variance=0.1, include=VECTOR_EXTRAS).h.requires_grad
    assert max(sizes) < 200  # where the groups of equal SNR end


def test_a_device_without_double_precision(monkeypatch):
    """As Apple's GPUs are."""
    single = torch_library.TorchLibrary(torch.device("cpu"), has_double=False)
    for module in (torch_library, torch_backend):
        monkeypatch.setattr(module, "library_on", lambda _: single)
    on_device = Model(fitted().site, device="torch:cpu")
    for y, options in requests(fitted()):
        assert_same(on_device.estimate_in_full(y, **options), fitted().estimate_in_full(y, **options))


def test_a_programs_reduced_precision_does_not_reach_the_estimates(device):
    y, options = observe(fitted(), snr_db=25), {"snr_db": 25, "method": "plain-gmm"}
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device.removeprefix("torch:")):
            h = Model(fitted().site, device=device).estimate(tensor(y, device), **options)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert worst_relative_error(on_host(h), fitted().estimate(y, **options)) < 1e-3


def test_running_out_of_memory_leads_to_smaller_pieces(device, monkeypatch):
    def within(rows, work):
        def limited(*arguments):
            if max(len(each) for each in arguments if torch.is_tensor(each)) > rows:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return work(*arguments)

        return limited

    model, y = Model(fitted().site, device=device), observe(fitted())
    options = {"snr_db": 10, "method": "plain-gmm"}
    monkeypatch.setattr(filter_bank.TorchFilterBank, "_apply", within(30, filter_bank.TorchFilterBank._apply))
    assert worst_relative_error(model.estimate(y, **options), fitted().estimate(y, **options)) < 2e-3
    monkeypatch.setattr(moments, "_scatters", within(30, moments._scatters))
    found = backend_on(device).moments(y, np.ones((1, 300), np.float32), model.site.mixture.basis)
    assert found.counts == [300] and found.sums[0] == pytest.approx(y.sum(axis=0, dtype=complex))
    monkeypatch.setattr(filter_bank.TorchFilterBank, "_apply", within(0, None))
    with pytest.raises(MemoryError, match="no memory left"):
        model.estimate(y, **options)


def test_the_processor_estimates_what_the_device_cannot_hold(device, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    model, y = Model(fitted().site, device=device), observe(fitted())
    monkeypatch.setattr(DenseSums, "__call__", full)
    assert_same(model.estimate_in_full(y, snr_db=10), fitted().estimate_in_full(y, snr_db=10))


@pytest.mark.skipif("cuda" not in GPUS, reason="there is no CUDA device")
def test_a_batch_larger_than_the_gpus_memory():
    y = np.tile(observe(fitted()), (4000, 1))
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + y.nbytes / 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        answer = Model(fitted().site, device="cuda").estimate_in_full(y, snr_db=10)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_same(answer, fitted().estimate_in_full(y, snr_db=10))


@pytest.mark.parametrize("covariance", ["full", "circulant"])
def test_a_fit_is_as_good_as_the_processors(device, covariance, tmp_path):
    settings = {"components": 7, "covariance": covariance, "max_iterations": 5, **LAYOUT}
    chanest.fit(tensor(channels(700, 0).astype(np.complex64), device), device=device, **settings).save(
        tmp_path / "site.npz"
    )
    models = (
        chanest.load_model(tmp_path / "site.npz", device=device),
        chanest.fit(channels(700, 0), **settings),
    )
    h = channels(1000, 1)
    y = h + complex_noise(h.shape, models[1].power / 10, 0)
    own, expected = (nmse_db(model.estimate(y, snr_db=10), h) for model in models)
    assert models[0].device == device and own == pytest.approx(expected, abs=0.05)


def test_the_processor_fits_what_the_device_cannot_hold(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch_library.TorchLibrary, "asarray", full)
    settings = {"components": 7, "zero_mean": True, "max_iterations": 4} | LAYOUT | KINDS["real"]
    model = chanest.fit(channels(700, 0), device="torch:cpu", **settings)
    assert model.device == "torch:cpu"
    np.testing.assert_equal(model.parameters(), fitted().parameters())


def test_cuda_is_torchs_current_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
    assert [backend_on(name).xp.device.index for name in ("cuda", "cuda:0")] == [2, 0]


def test_slots_give_the_processors_answer(device):
    model, h = chanest.fit(moving(60, 0)[:, :, 0], components=4, max_iterations=3), moving(10, 0.005, seed=1)
    y, options = (
        (h + complex_noise(h.shape, 0.1, 0))[:, :, [2, 11]],
        {"snr_db": 10, "observed_symbols": [2, 11]},
    )
    answer = Model(model.site, device=device).estimate(tensor(y.astype(np.complex64), device), **options)
    assert nmse_db(on_host(answer), model.estimate(y, **options)) < -55


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (torch.ones(3, 15), "y is real"),
        (torch.ones(3, 14, dtype=torch.complex64), r"y has shape \(3, 14\)"),
        (torch.ones(0, 15, dtype=torch.complex64), "y is empty"),
        (torch.full((3, 15, 2), torch.nan), r"NaN or infinity at index \[0, 0\]"),
    ],
)
def test_a_bad_tensor_is_refused_as_an_array_is(y, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        Model(fitted().site, device="torch:cpu").estimate(y, snr_db=10)


def test_an_option_in_bfloat16_is_refused_by_name():
    with pytest.raises(chanest.InvalidInputError, match="noise_variance has a type"):
        fitted().estimate(channels(3, 1), noise_variance=torch.ones(3, dtype=torch.bfloat16))


@pytest.mark.parametrize(
    ("name", "message"), [("gpu", "device must be"), ("cuda:99", "cuda:99 is not there")]
)
def test_a_missing_device_is_refused_at_once(name, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        chanest.fit(channels(100, 0), device=name)


def test_cudas_reduced_precision_is_seen_however_it_was_set():
    on_cuda = torch_library.TorchLibrary(torch.device("cuda", 0), has_double=True)
    assert not rounds_products(on_cuda)
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert rounds_products(on_cuda)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_a_device_that_takes_one_thread_gets_one_at_a_time(monkeypatch):
    model = Model(chanest.fit(moving(40, 0, symbols=1)[:, :, 0], components=2).site, device="torch:cpu")
    monkeypatch.setattr(model._backend, "_shares_threads", False)  # as on MPS
    inside, most, original = set(), [0], filter_bank.in_pieces

    def watched(*arguments):
        inside.add(threading.get_ident())
        time.sleep(0.005)
        most[0] = max(most[0], len(inside))
        original(*arguments)
        inside.discard(threading.get_ident())

    monkeypatch.setattr(filter_bank, "in_pieces", watched)
    y = moving(500, 0, symbols=1, seed=1)[:, :, 0]  # scored in several blocks
    with ThreadPoolExecutor(2) as pool:
        scores = pool.submit(model.log_likelihood, y, 0.1)
        estimate = pool.submit(model.estimate, y, noise_variance=0.1, method="subband-gmm")
    assert np.isfinite(scores.result()).all() and estimate.result().shape == y.shape
    assert most == [1]
