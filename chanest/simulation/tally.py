"""What is reported of a simulation, added up piece by piece."""

import math
from collections import Counter

from chanest.metrics import energy
from chanest.simulation.config import SimulationConfig
from chanest.simulation.pieces import Piece

_NOTABLE_LATE_SHARE = 0.02


class Tally:
    def __init__(self, config: SimulationConfig) -> None:
        self._config = config
        self._energy = self._late_power = 0.0
        self.states: Counter[str] = Counter()
        """How many snapshots are LOS, NLOS and O2I."""

    def add(self, piece: Piece) -> None:
        self.states.update(piece.states)
        self._energy += energy(piece.channels)
        self._late_power += piece.late_power

    @property
    def snapshots(self) -> int:
        return self.states.total()

    @property
    def mean_power(self) -> float:
        """The mean power per complex entry of the channels."""
        return self._energy / (self.snapshots * math.prod(self._config.channel_shape))

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if (late_share := self._late_power / self.snapshots) > _NOTABLE_LATE_SHARE:
            warnings.append(
                f"{late_share:.0%} of the power arrives after the impulse responses end. Raise response_taps."
            )
        if self._config.outruns_its_clusters:
            warnings.append(
                "The route leads further from its start than the start is from the base station. SC-I keeps "
                "the start's clusters, so their spreads drift from the model's. Prefer several short routes."
            )
        return warnings
