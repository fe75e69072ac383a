"""The Sionna block, against Sionna itself."""

import copy
import doctest
import pickle
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import chanest
from chanest.metrics import nmse_db, ratio_db
from tests.backends import lacking
from tests.end_to_end.manual import run_sionna_blocks

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def phy():
    if find_spec("sionna") is None:
        lacking("Sionna is not installed")
    import_module("chanest.sionna")
    module = import_module("sionna.phy")
    module.config.seed = 0
    return module


def tdl(phy, **ends):
    return phy.channel.tr38901.TDL("A", 100e-9, 3.5e9, max_speed=10.0, num_rx_ant=4, **ends)


@pytest.fixture(scope="module")
def grid(phy):
    """Two transmitters of two streams, on 40 of 48 FFT bins."""
    shape = {"num_tx": 2, "num_streams_per_tx": 2, "num_guard_carriers": (3, 4), "dc_null": True}
    return phy.ofdm.ResourceGrid(
        14, 48, 30e3, pilot_pattern="kronecker", pilot_ofdm_symbol_indices=[2, 11], **shape
    )


@pytest.fixture(scope="module")
def model(phy, grid):
    return chanest.sionna.fit(tdl(phy), grid, links=300, components=2)


def random_bits(phy, grid):
    return phy.mapping.BinarySource()([10, 2, 2, 4 * int(grid.num_data_symbols)])


def transmit(phy, grid, no, bits=None):
    """The channels of two receivers on the effective subcarriers, and what they receive of 16-QAM."""
    h = phy.channel.GenerateOFDMChannel(tdl(phy, num_tx_ant=2), grid)(10 * 2 * 2)
    h = h.reshape(10, 2, 2, 4, 2, 14, 48).transpose(2, 3)
    data = phy.mapping.Mapper("qam", 4)(random_bits(phy, grid) if bits is None else bits)
    y = phy.channel.ApplyOFDMChannel()(phy.ofdm.ResourceGridMapper(grid)(data), h, no)
    return phy.ofdm.RemoveNulledSubcarriers(grid)(h).numpy(), y


@pytest.mark.parametrize(
    "noise_shape", [(), (10, 2), (10, 2, 4), (10, 2, 4, 14), (10, 1, 1, 1, 48), (10, 2, 4, 14, 48)], ids=str
)
def test_it_answers_as_sionnas_estimators_do_but_better(phy, grid, model, noise_shape):
    torch = import_module("torch")
    no = 0.02 + 0.1 * torch.rand(noise_shape)
    h, y = transmit(phy, grid, no)
    estimator = chanest.sionna.ChannelEstimator(grid, model)
    (h_hat, err_var), (ls, _) = estimator(y, no), phy.ofdm.LSChannelEstimator(grid, "lin")(y, 0.07)
    assert isinstance(estimator, phy.ofdm.BaseChannelEstimator)
    assert h_hat.shape == err_var.shape == ls.shape == (10, 2, 4, 2, 2, 14, 40)
    assert (h_hat.dtype, err_var.dtype, h_hat.device) == (ls.dtype, torch.float32, y.device)
    assert nmse_db(h_hat.numpy(), h) < nmse_db(ls.numpy(), h) - 4
    assert abs(ratio_db(float(err_var.mean()), np.mean(np.abs(h_hat.numpy() - h) ** 2))) < 2


@pytest.mark.parametrize("subcarriers", [40, 60])
def test_a_model_of_the_effective_or_a_wider_band_serves(phy, grid, subcarriers):
    responses = phy.channel.GenerateOFDMChannel(tdl(phy), phy.ofdm.ResourceGrid(1, subcarriers, 30e3))(200)
    other = chanest.sionna.fit(responses, components=1)
    assert other.channel_shape == (4, subcarriers)
    h, y = transmit(phy, grid, 0.1)
    h_hat, _ = chanest.sionna.ChannelEstimator(grid, other, precision="double")(y, 0.1)
    assert h_hat.numpy().dtype == np.complex128 and nmse_db(h_hat.numpy(), h) < -19


def test_a_model_serves_another_band_and_spacing(phy, model):
    other = phy.ofdm.ResourceGrid(
        14, 72, 15e3, 2, 2, pilot_pattern="kronecker", pilot_ofdm_symbol_indices=[2, 11]
    )
    h = phy.channel.GenerateOFDMChannel(tdl(phy), other)(16).reshape(4, 1, 2, 2, 4, 14, 72).movedim(4, 2)
    sent = phy.ofdm.ResourceGridMapper(other)(phy.mapping.QAMSource(2)([4, 2, 2, other.num_data_symbols]))
    h_hat, _ = chanest.sionna.ChannelEstimator(other, model)(
        phy.channel.ApplyOFDMChannel()(sent, h, 0.1), 0.1
    )
    assert nmse_db(h_hat.numpy(), h.numpy()) < -19


def test_it_needs_no_model_and_gains_from_the_data(phy, grid):
    h, y = transmit(phy, grid, 0.003)
    blocks = (chanest.sionna.ChannelEstimator(grid, modulation=each) for each in (None, "16qam"))
    pilots_alone, with_data = (nmse_db(block(y, 0.003)[0].numpy(), h) for block in blocks)
    ls = nmse_db(phy.ofdm.LSChannelEstimator(grid, "lin")(y, 0.003)[0].numpy(), h)
    assert with_data + 1 < pilots_alone < ls - 2


def test_the_model_is_given_a_view_of_y(phy, grid, model, monkeypatch):
    given, estimate = [], chanest.Model.estimate_in_full
    spy = lambda self, y, **options: given.append(y) or estimate(self, y, **options)  # noqa: E731
    monkeypatch.setattr(chanest.Model, "estimate_in_full", spy)
    _, y = transmit(phy, grid, 0.1)
    chanest.sionna.ChannelEstimator(grid, model)(y, 0.1)
    assert given[0].shape == (20, 4, 14, 41) and given[0].data_ptr() == y[..., 3:].data_ptr()


def test_the_receiver_gives_llrs_as_sionnas_detectors_do_but_better(phy, grid):
    """Each of two receivers takes the other transmitter's streams."""
    streams, bits = phy.mimo.StreamManagement(np.array([[0, 1], [1, 0]]), 2), random_bits(phy, grid)
    _, y = transmit(phy, grid, 0.01, bits)
    own = chanest.sionna.Receiver(grid, "16qam", stream_management=streams)(y, 0.01)
    detector = phy.ofdm.LinearDetector("lmmse", "bit", "app", grid, streams, "qam", 4)
    theirs = detector(y, *phy.ofdm.LSChannelEstimator(grid, "lin")(y, 0.01), 0.01)
    assert (own.shape, own.dtype) == (theirs.shape, theirs.dtype)
    own_errors, their_errors = (float(((llrs > 0) != bits).float().mean()) for llrs in (own, theirs))
    assert own_errors < 0.7 * their_errors < 0.1


def test_the_blocks_are_pickled_copied_and_compiled(phy, grid, model):
    torch = import_module("torch")
    y = transmit(phy, grid, 0.1)[1][:2, :1]
    for block in (chanest.sionna.ChannelEstimator(grid, model), chanest.sionna.Receiver(grid, "16qam")):
        expected = block(y, 0.1)
        compiled = torch.compile(lambda y, no, block=block: block(2 * y / 2, no), backend="aot_eager")
        for each in (pickle.loads(pickle.dumps(block)), copy.deepcopy(block), compiled):
            torch.testing.assert_close(each(y, torch.tensor(0.1)), expected)


def test_what_does_not_suit_is_refused(phy, grid, model):
    _, y = transmit(phy, grid, 0.1)
    with pytest.raises(chanest.InvalidInputError, match="narrowband"):
        chanest.sionna.ChannelEstimator(grid, chanest.fit(y[:, 0, :, 0].mT.flatten(0, 1), components=1))
    with pytest.raises(chanest.InvalidInputError, match="first axes of y"):
        chanest.sionna.ChannelEstimator(grid)(y, np.ones((10, 4)))
    with pytest.raises(chanest.InvalidInputError, match="stream_management"):
        chanest.sionna.Receiver(grid, "16qam")(y, 0.1)
    with pytest.raises(chanest.InvalidInputError, match="one modulation"):
        chanest.sionna.Receiver(grid, ["qpsk", "16qam"])
    with pytest.raises(chanest.InvalidInputError, match=r"need \(batch, rx, 4, 14, 48\)"):
        chanest.sionna.ChannelEstimator(grid, model)(y[:, :, :2], 0.1)
    with pytest.raises(chanest.InvalidInputError, match="resource_grid"):
        chanest.sionna.fit(tdl(phy))


def test_the_docstrings_examples(phy):
    assert doctest.testmod(chanest.sionna, extraglobs={"chanest": chanest}) == (0, 11)


def test_the_tutorial_ranks_the_receivers_of_a_pusch(phy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rates = run_sionna_blocks(ROOT / "docs" / "tutorial-receiver.md")["bler"]
    ls, generic, learned, perfect = (sum(curve) for curve in rates.values())
    assert Path("bler.png").stat().st_size > 0
    for own in (generic, learned):
        assert perfect <= own < (perfect + ls) / 2


def test_the_readmes_example(phy):
    names = run_sionna_blocks(ROOT / "README.md")
    assert names["h_hat"].shape == names["err_var"].shape == (8, 1, 4, 1, 1, 14, 48)
