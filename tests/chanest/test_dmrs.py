import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import chanest
from tests.backends import lacking


def sionnas_pilots(ports, dmrs_type, length, additional, groups, n_scid=0, is_extended=False):
    """(layer, symbol, subcarrier) of 5 resource blocks, with a transmitter for each port."""
    if find_spec("sionna") is None:
        lacking("Sionna is not installed")
    from sionna.phy.nr import PUSCHConfig, PUSCHPilotPattern

    configs = [PUSCHConfig() for _ in ports]
    for config, port in zip(configs, ports, strict=True):
        config.carrier.n_size_grid, config.carrier.slot_number, config.carrier.n_cell_id = 5, 7, 401
        if is_extended:
            config.carrier.subcarrier_spacing, config.carrier.cyclic_prefix = 60, "extended"
            config.symbol_allocation = [0, 12]
        config.dmrs.config_type, config.dmrs.length = dmrs_type, length
        config.dmrs.additional_position, config.dmrs.num_cdm_groups_without_data = additional, groups
        config.dmrs.dmrs_port_set, config.dmrs.n_scid = [port], n_scid
    pattern = PUSCHPilotPattern(configs)
    mask = np.asarray(pattern.mask[:, 0].cpu()).astype(bool)
    pilots = np.zeros(mask.shape, complex)
    pilots[mask] = np.asarray(pattern.pilots.cpu()).ravel()
    return pilots


@pytest.mark.parametrize(
    ("dmrs_type", "length", "symbols"), [(1, 1, [2, 11]), (1, 2, [2, 10]), (2, 1, [2, 7, 11]), (2, 2, [2])]
)
def test_every_port_is_sionnas(dmrs_type, length, symbols):
    ports = range(2 * (dmrs_type + 1) * length)[::-1]
    own = chanest.dmrs(
        60, type=dmrs_type, ports=ports, symbols=symbols, length=length, scrambling_id=401, slot=7
    )
    boosted = sionnas_pilots(ports, dmrs_type, length, len(symbols) - 1, groups=dmrs_type + 1)
    np.testing.assert_allclose(own, boosted / np.sqrt(dmrs_type + 1), atol=1e-6)


@pytest.mark.parametrize(("dmrs_type", "groups"), [(1, 1), (1, 2), (2, 1), (2, 2), (2, 3)])
@pytest.mark.parametrize(("n_scid", "is_extended"), [(1, False), (0, True), (1, True)])
def test_an_allocation_its_boost_and_its_prefix_are_sionnas(dmrs_type, groups, n_scid, is_extended):
    """Sionna's sequence always starts at block 0, so an allocation is a part of its grid."""
    ports = range(2 * groups)
    whole = sionnas_pilots(ports, dmrs_type, 1, 1, groups, n_scid, is_extended)
    fields = {"type": dmrs_type, "ports": ports, "scrambling_id": 401, "slot": 7, "n_scid": n_scid}
    fields |= {"slot_symbols": 12, "symbols": [2, 9]} if is_extended else {}
    for first_prb in (0, 1, 3):
        own = chanest.dmrs(24, first_prb=first_prb, cdm_groups_without_data=groups, **fields)
        np.testing.assert_allclose(own, whole[..., 12 * first_prb :][..., :24], atol=1e-6)


@pytest.mark.parametrize(("dmrs_type", "ports"), [(1, 8), (2, 12)])
def test_ports_are_orthogonal_and_a_narrower_band_is_cut(dmrs_type, ports):
    pattern = {"type": dmrs_type, "ports": np.arange(ports), "symbols": [3], "length": 2}
    pilots = chanest.dmrs(24, **pattern)
    rows = pilots.reshape(ports, -1)
    np.testing.assert_allclose(rows @ rows.conj().T, 48 / (dmrs_type + 1) * np.eye(ports), atol=1e-12)
    assert np.array_equal(chanest.dmrs(17, **pattern), pilots[..., :17])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ports": [4]}, "ports must be from 0 to 3, not 4. Type 1 with length 1 has 4 ports"),
        ({"ports": [1, 1]}, "each listed once"),
        ({"ports": []}, "one or more ports"),
        ({"type": 3}, "type must be from 1 to 2"),
        ({"symbols": [13], "length": 2}, "from 0 to 12"),
        ({"symbols": [2, 3], "length": 2}, "List only the first"),
        ({"first_prb": -1}, "first_prb must be from 0"),
        ({"n_scid": 2}, "n_scid must be from 0 to 1"),
        ({"cdm_groups_without_data": 3}, "from 1 to 2, not 3"),
        ({"cdm_groups_without_data": 1, "ports": [2]}, "from 2 to 2, not 1.*these ports need the first 2"),
        ({"subcarriers": 4.5}, "subcarriers must be from 12"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        chanest.dmrs(**{"subcarriers": 48} | fields)


def test_the_name_stays_the_functions_and_costs_no_numpy():
    code = "import sys, chanest.dmrs; assert callable(chanest.dmrs) and 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
