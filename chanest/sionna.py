"""chanest as blocks of Sionna, and fits to Sionna's channels. Install with the extra `sionna`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from sionna.phy import Block
from sionna.phy.channel import ChannelModel, GenerateOFDMChannel
from sionna.phy.mimo import StreamManagement
from sionna.phy.ofdm import BaseChannelEstimator, ResourceGrid

from chanest.errors import InvalidInputError
from chanest.estimation import api
from chanest.estimation.model import Model
from chanest.sionna_grid import GridEstimator, as_numpy
from chanest.types import Array, Channels

_LINK_AXES = "(batch, rx, rx antenna, tx, tx antenna, symbol, subcarrier)"


class ChannelEstimator(BaseChannelEstimator):  # type: ignore[misc]
    """A drop-in for Sionna's own estimators, also as the `channel_estimator` of a `PUSCHReceiver`.

    It takes the received grid `y` (batch, rx, rx antenna, symbol, FFT bin) and the noise variance `no`, which
    has those axes or only the first few of them. If `no` differs between symbols, their mean is used. It
    gives `h_hat` and `err_var`, each (batch, rx, rx antenna, tx, stream, symbol, effective subcarrier), on
    the device of `y`, without gradients. It can be pickled and copied. Inside `torch.compile`, it runs
    uncompiled.

    Args:
        resource_grid: Sionna's grid with its pilot pattern. Guard carriers and a DC null are left out of the
            answer.
        model: A wideband model with as many antennas as the receiver. By default it is the generic model, on
            the device of `y`.
        modulation: "qpsk", "16qam", "64qam" or "256qam", or one for each stream of each transmitter. The
            estimate then uses the data symbols too.
        **options: Sionna's `precision` and `device`.

    Example:
        >>> grid = ResourceGrid(14, 24, 30e3, pilot_pattern="kronecker", pilot_ofdm_symbol_indices=[2, 11])
        >>> y = torch.ones(8, 1, 4, 14, 24, dtype=torch.complex64)
        >>> h_hat, err_var = ChannelEstimator(grid)(y, 0.1)
        >>> tuple(h_hat.shape)
        (8, 1, 4, 1, 1, 14, 24)
    """

    def __init__(
        self,
        resource_grid: ResourceGrid,
        model: Model | None = None,
        modulation: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(resource_grid, **options)
        self._estimator = GridEstimator(resource_grid, model, modulation)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def call(self, y: torch.Tensor, no: torch.Tensor | float) -> tuple[torch.Tensor, torch.Tensor]:
        answer = self._estimator.estimate(y, no, "error_variance")
        h_hat, err_var = (
            self._estimator.by_stream(values, y, subcarrier_axis=-1).movedim(4, 2).contiguous()
            for values in (answer.h, answer.error_variance)
        )
        return h_hat, err_var


class Receiver(Block):  # type: ignore[misc]
    """Estimates and detects: it takes the place of a channel estimator and an OFDM detector together.

    It takes `y` and `no` as `ChannelEstimator` does. It gives the LLRs log P(1) / P(0) as Sionna's detectors
    do: (batch, tx, stream, data symbols × bits), ready for a decoder or a `LayerDemapper`. The detector
    rejects the interference that it finds, and knows the estimate's error.

    Args:
        resource_grid: Sionna's grid with its pilot pattern. Every effective resource element that is not
            reserved for pilots holds data.
        modulation: "qpsk", "16qam", "64qam" or "256qam", the same for all streams.
        model: As for `ChannelEstimator`.
        stream_management: Says which receiver detects which streams. It is not needed with one receiver.
        **options: Sionna's `precision` and `device`.

    Example:
        >>> grid = ResourceGrid(14, 24, 30e3, pilot_pattern="kronecker", pilot_ofdm_symbol_indices=[2, 11])
        >>> y = torch.ones(8, 1, 4, 14, 24, dtype=torch.complex64)
        >>> tuple(Receiver(grid, "16qam")(y, 0.1).shape)
        (8, 1, 1, 1152)
    """

    def __init__(
        self,
        resource_grid: ResourceGrid,
        modulation: str,
        model: Model | None = None,
        stream_management: StreamManagement | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not isinstance(modulation, str) or "," in modulation:
            raise InvalidInputError('The Receiver takes one modulation for all streams, such as "16qam".')
        self._estimator, self._pattern = (
            GridEstimator(resource_grid, model, modulation),
            resource_grid.pilot_pattern,
        )
        streams = stream_management or StreamManagement(
            np.ones((1, resource_grid.num_tx), int), resource_grid.num_streams_per_tx
        )
        self._receivers = streams.num_rx
        # For each stream, its place among the (rx, tx, stream) that are detected.
        self._own = np.asarray(streams.detection_desired_ind)[streams.stream_ind].tolist()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def call(self, y: torch.Tensor, no: torch.Tensor | float) -> torch.Tensor:
        if y.ndim == 5 and y.shape[1] != self._receivers:
            raise InvalidInputError(
                f"y has {y.shape[1]} receivers. Give a stream_management that says which streams each takes."
            )
        detected = self._estimator.by_stream(
            self._estimator.estimate(y, no, "llr").llr, y, subcarrier_axis=-2
        )
        has_data = ~self._pattern.mask.to(y.device, torch.bool)
        llrs = detected.flatten(1, 3)[:, self._own][:, has_data.flatten(0, 1)]
        return llrs.reshape(len(y), *has_data.shape[:2], -1)


def fit(
    source: ChannelModel | torch.Tensor,
    resource_grid: ResourceGrid | None = None,
    *,
    links: int = 2000,
    batch_size: int = 16,
    new_topology: Callable[[], Sequence[Any]] | None = None,
    **keywords: Any,
) -> Model:
    """Learn a site from Sionna. Every pair of a receiver and a transmit antenna is one channel.

    Args:
        source: A channel model, or frequency responses as `OFDMChannel` returns them: (batch, rx, rx antenna,
            tx, tx antenna, symbol, FFT bin).
        resource_grid: Needed with a channel model. It also gives the model its spacings.
        links: How many channels to draw from a channel model.
        batch_size: The batch size of each draw from a channel model.
        new_topology: A function without arguments that returns the arguments of `set_topology`. UMi, UMa and
            RMa need it, since they otherwise draw the same terminals every time.
        **keywords: As for `chanest.fit`. `antenna_order` defaults to "column-major" here, which is how Sionna
            lists a panel.

    Example:
        >>> from sionna.phy.channel.tr38901 import TDL
        >>> grid = ResourceGrid(14, 24, 30e3)
        >>> channel = TDL("A", 100e-9, 3.5e9, max_speed=10.0, num_rx_ant=2)
        >>> fit(channel, grid, links=200, components=1).channel_shape
        (2, 14, 24)
    """
    known: dict[str, Any] = {"antenna_order": "column-major"}
    if resource_grid is not None:
        known["subcarrier_spacing_hz"] = float(resource_grid.subcarrier_spacing)
        known["symbol_interval_s"] = float(resource_grid.ofdm_symbol_duration)
    if isinstance(source, torch.Tensor | np.ndarray):
        return api.fit(_as_links(source), **known | keywords)
    if resource_grid is None:
        raise InvalidInputError("To draw from a channel model, give its resource_grid too.")
    if hasattr(source, "set_topology") and new_topology is None:
        raise InvalidInputError(
            "This channel model would draw the same terminals again and again. Give new_topology, such as "
            'lambda: gen_single_sector_topology(16, 4, "umi").'
        )
    generate, channels, count = GenerateOFDMChannel(source, resource_grid), None, 0
    while count < links:
        if new_topology is not None:
            source.set_topology(*new_topology())
        drawn = _as_links(generate(batch_size))[: links - count]
        channels = np.empty((links, *drawn.shape[1:]), drawn.dtype) if channels is None else channels
        channels[count : count + len(drawn)] = drawn
        count += len(drawn)
    if channels is None:
        raise InvalidInputError(f"links must be at least 1, not {links}.")
    return api.fit(channels, **known | keywords)


def _as_links(responses: torch.Tensor | Array) -> Channels:
    """(link, antenna, symbol, subcarrier), or without the symbol axis if there is one symbol."""
    values = as_numpy(responses)
    if values.ndim != 7:
        raise InvalidInputError(f"The responses have shape {values.shape}, but must be {_LINK_AXES}.")
    links = np.moveaxis(values, 2, 4).reshape(-1, values.shape[2], *values.shape[5:])
    return links if links.shape[2] > 1 else links[:, :, 0]
