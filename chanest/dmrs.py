"""The demodulation reference signal of NR's uplink without transform precoding, TS 38.211 §6.4.1.1."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from chanest.errors import InvalidInputError

if TYPE_CHECKING:
    from chanest.types import Channels

_CDM_GROUPS = {1: 2, 2: 3}
"""The number of CDM groups, by configuration type. The ports of a group share their resource elements, and
differ by their cover codes."""
_RESOURCE_BLOCK, _MOST_SUBCARRIERS, _MOST_SYMBOLS = 12, 2**16, 1024
_NORMAL_SLOT, _EXTENDED_SLOT = 14, 12
"""The symbols of a slot, by its cyclic prefix."""
_GOLD_OFFSET = 1600


def dmrs(
    subcarriers: int,
    *,
    type: int = 1,
    ports: Sequence[int] = (0,),
    symbols: Sequence[int] = (2, 11),
    length: int = 1,
    slot_symbols: int = 14,
    scrambling_id: int = 0,
    slot: int = 0,
    first_prb: int = 0,
    n_scid: int = 0,
    cdm_groups_without_data: int | None = None,
) -> "Channels":
    """The `pilots` of NR's PUSCH DMRS, with a layer for each port.

    A port sends w_f(k′) · w_t(l′) · r(2n + k′) on subcarrier 4n + 2k′ + Δ for type 1, or on 6n + k′ + Δ for
    type 2. The port sets the shift Δ and the cover codes w_f and w_t.

    Args:
        subcarriers: The number of subcarriers in the allocation.
        type: The configuration type. Type 1 has ports 0 to 3, and type 2 has ports 0 to 5. With `length` 2,
            there are twice as many.
        ports: The DMRS port of each layer, counted from 0.
        symbols: Where each DMRS starts, counted from 0: the first position and any additional ones.
        length: 1 for single-symbol DMRS, 2 for double-symbol.
        slot_symbols: The length of the slot. 12 means an extended cyclic prefix, which has another sequence.
            For 12 symbols of a slot with the normal prefix, cut them from the pilots of all 14.
        scrambling_id: The scrambling identity N_ID of the sequence r. Of the two that are configured, give
            the one that `n_scid` selects.
        slot: The slot's number in its frame, which also seeds r.
        first_prb: The common resource block at which the allocation starts. r is counted from block 0.
        n_scid: 0 or 1, from the DCI.
        cdm_groups_without_data: 1, 2 or, for type 2, 3. The pilots then have that many times the power of a
            data symbol: they are boosted by 0, 3 or 4.77 dB (TS 38.214 table 6.2.2-1). By default they are
            not boosted.

    Returns:
        Complex (layer, symbol, subcarrier), zero where a layer sends no pilot. Data have unit power.

    Raises:
        InvalidInputError: Naming the argument that cannot be used.

    Example:
        >>> pilots = chanest.dmrs(48, ports=[0, 1, 2, 3], symbols=[2, 11])
        >>> pilots.shape
        (4, 14, 48)
        >>> (pilots[1, 2, :8:2] / pilots[0, 2, :8:2]).real.round().tolist()  # the cover code
        [1.0, -1.0, 1.0, -1.0]
    """
    import numpy as np  # here, since `import chanest` loads this module to give the function its name

    _require("subcarriers", subcarriers, _RESOURCE_BLOCK, _MOST_SUBCARRIERS)
    _require("type", type, 1, 2)
    _require("length", length, 1, 2)
    _require("slot_symbols", slot_symbols, length, _MOST_SYMBOLS)
    _require("scrambling_id", scrambling_id, 0, 2**16 - 1)
    _require("slot", slot, 0, 639)
    _require("first_prb", first_prb, 0, _MOST_SUBCARRIERS // _RESOURCE_BLOCK)
    _require("n_scid", n_scid, 0, 1)
    groups = _CDM_GROUPS[type]
    count = 2 * groups * length
    ports = _distinct("ports", ports, count - 1, f"Type {type} with length {length} has {count} ports.")
    starts = _distinct("symbols", symbols, slot_symbols - length, f"The slot has {slot_symbols} symbols.")
    if length == 2 and any(start + 1 in starts for start in starts):
        raise InvalidInputError(
            "With length 2, each DMRS also fills the next symbol. List only the first.", fields=["symbols"]
        )
    if cdm_groups_without_data is not None:
        used = max(port // 2 % groups for port in ports) + 1
        why = f"Type {type} has {groups} CDM groups, and these ports need the first {used}."
        _require("cdm_groups_without_data", cdm_groups_without_data, used, groups, why)

    period, amplitude = 2 * groups, np.sqrt((cdm_groups_without_data or 1) / 2)
    skipped_bits = 4 * _RESOURCE_BLOCK * int(first_prb) // period
    first_symbol = int(slot) * (_EXTENDED_SLOT if slot_symbols == _EXTENDED_SLOT else _NORMAL_SLOT)
    pair, place = np.divmod(np.arange(2 * -(-subcarriers // period)), 2)  # n and k′
    pilots = np.zeros((len(ports), slot_symbols, subcarriers + period), np.complex128)
    for start, step in ((start, step) for start in starts for step in range(length)):  # step is l′
        seed = _seed(first_symbol + start + step, int(scrambling_id), int(n_scid))
        signs = 1 - 2 * np.array(_gold_bits(seed, skipped_bits + 2 * len(pair))[skipped_bits:])
        sequence = amplitude * (signs[::2] + 1j * signs[1::2])
        for layer, port in enumerate(ports):
            group = port // 2 % groups
            own = period * pair + (2 * place + group if type == 1 else place + 2 * group)
            cover = (-1) ** (place * (port % 2) + step * (port // period))
            pilots[layer, start + step, own] = cover * sequence
    return pilots[..., :subcarriers].copy()


def _seed(symbol_in_frame: int, scrambling_id: int, n_scid: int) -> int:
    """c_init of §6.4.1.1.1.1."""
    return (2**17 * (symbol_in_frame + 1) * (2 * scrambling_id + 1) + 2 * scrambling_id + n_scid) % 2**31


def _gold_bits(seed: int, count: int) -> list[int]:
    """The pseudo-random sequence c(n) of §5.2.1, from two shift registers of 31 bits."""
    first, second, bits = 1, seed, []
    for _ in range(_GOLD_OFFSET + count):
        bits.append((first ^ second) & 1)
        first = first >> 1 | ((first ^ first >> 3) & 1) << 30
        second = second >> 1 | ((second ^ second >> 1 ^ second >> 2 ^ second >> 3) & 1) << 30
    return bits[_GOLD_OFFSET:]


def _require(name: str, value: Any, least: int, most: int, why: str = "") -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InvalidInputError(
            f"The DMRS {name} must be from {least} to {most}, not {value!r}. {why}".rstrip(), fields=[name]
        )


def _distinct(name: str, values: Any, most: int, why: str) -> list[int]:
    """One whole number from 0 to `most`, or several that differ, as a list."""
    listed = list(values) if hasattr(values, "__iter__") else [values]
    for value in listed:
        _require(name, value, 0, most, why)
    if not listed or len(set(listed)) < len(listed):
        raise InvalidInputError(f"The DMRS needs one or more {name}, each listed once.", fields=[name])
    return [int(value) for value in listed]
