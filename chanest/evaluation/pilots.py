"""The fields that say what is sent in a slot or a band: the pilots, the data and a neighbour's signal."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from chanest.evaluation.traffic import Interference, Modulation

MOST_PORTS = 12


class DmrsPattern(BaseModel):
    """NR's PUSCH DMRS, as `chanest.dmrs` makes it."""

    model_config = ConfigDict(extra="forbid")

    type: Literal[1, 2] = Field(default=1, description="The configuration type.")
    ports: list[int] = Field(
        default=[0], min_length=1, max_length=MOST_PORTS, description="The DMRS port of each layer, from 0."
    )
    symbols: list[int] = Field(default=[2, 11], description="Where each DMRS starts in the slot, from 0.")
    length: Literal[1, 2] = Field(default=1, description="1 for single-symbol DMRS, 2 for double-symbol.")


class PilotSettings(BaseModel):
    """Sweeps and trials share these fields. With none of them, every resource element holds a pilot."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    observed_subcarriers: list[int] | None = Field(
        default=None, description="Zero-based indices of the pilot subcarriers of a wideband dataset."
    )
    observed_symbols: list[int] | None = Field(
        default=None, description="Zero-based indices of the pilot symbols of a dataset of slots."
    )
    dmrs: DmrsPattern | None = Field(
        default=None,
        description="NR's pilots, in place of observed symbols and subcarriers. Consecutive test slots "
        "become the layers of one received grid, one for each port. The SNR is that of one layer on one "
        "pilot.",
    )
    modulation: Modulation | None = Field(
        default=None,
        description="With dmrs: every layer sends random data of this modulation in the symbols without "
        "pilots. The default method uses them. A sweep's result adds the soft bits' mutual information.",
    )
    interference: Interference | None = Field(
        default=None, description="With dmrs: an interfering terminal, which no estimator is told about."
    )

    @property
    def layers(self) -> int:
        """How many test samples share one grid."""
        return len(self.dmrs.ports) if self.dmrs else 1

    def in_words(self) -> dict[str, str]:
        """The `pilots`, and any `modulation` and `interference`, as a table would name them."""
        words = {"pilots": " and ".join(self._pilot_places()) or "every value of the channel"}
        if self.modulation:
            words["modulation"] = self.modulation
        if neighbour := self.interference:
            words["interference"] = (
                f"{neighbour.inr_db:g} dB over the noise, on {100 * neighbour.band_share:g} % of the band"
            )
        return words

    def _pilot_places(self) -> list[str]:
        if dmrs := self.dmrs:
            kind = f"{'double-symbol ' * (dmrs.length == 2)}DMRS of type {dmrs.type}"
            return [f"{kind} on {listed('port', dmrs.ports)} in {listed('symbol', dmrs.symbols)}"]
        chosen = {"symbol": self.observed_symbols, "subcarrier": self.observed_subcarriers}
        return [listed(noun, indices) for noun, indices in chosen.items() if indices is not None]


def listed(noun: str, indices: Sequence[int]) -> str:
    """Such as "symbols 2, 11" or "subcarriers 0 to 44 in steps of 4"."""
    ordered = sorted(indices)
    steps = {after - before for before, after in pairwise(ordered)}
    if len(ordered) > 4 and len(steps) == 1:
        return f"{noun}s {ordered[0]} to {ordered[-1]}" + f" in steps of {min(steps)}" * (steps != {1})
    return f"{noun}{'s' * (len(ordered) > 1)} {', '.join(map(str, ordered))}"
