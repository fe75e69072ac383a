"""What each of a model's methods makes of one request, as numbers to draw."""

from typing import Any, cast

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.model import Model
from chanest.estimation.options import Estimate, Options, given_options
from chanest.estimation.receiver.symbols import constellation
from chanest.estimation.request.request import Request
from chanest.metrics import energy, nmse_db
from chanest.previews.constellation import equalised, points
from chanest.previews.pictures import Preview, decibels, evenly_spaced
from chanest.previews.scenes import Scene
from chanest.types import Channels, Indices, Mask

MAX_PICTURE = (32, 256)
"""Points of a picture over time and frequency: symbols, subcarriers."""
NOMINAL_SPACING_HZ = 15e3
"""Stands in for an unknown subcarrier spacing, so that RSRP and SINR are measured. It changes no estimate."""


class Trial:
    """The checked requests of a trial, which a server can weigh before it asks for the `result`.

    Attributes:
        requests: By method. The default's is the scene's own. The baselines make no use of data symbols,
            and are not told the modulation.
    """

    def __init__(self, model: Model, scene: Scene) -> None:
        self._model, self._scene = model, scene
        options = given_options(scene.options)
        plain = {name: value for name, value in options.items() if name != "modulation"}
        baseline = model.read(scene.y, cast(Options, plain))
        self._grid = grid = baseline.grid
        self._is_held = ~np.isin(np.arange(grid.symbols.size), scene.facts.get("empty_symbols", ()))
        is_slot = grid.symbols.size > 1 and grid.subcarriers.size > 1
        self._has_spacing = bool(options.get("subcarrier_spacing_hz") or model.geometry.subcarrier_spacing_hz)
        if is_slot and not self._has_spacing:
            options = options | {"subcarrier_spacing_hz": NOMINAL_SPACING_HZ}
        include = ("noise_covariance",) * (grid.sent is not None)
        include += ("measurements",) * is_slot
        default, *others = model.methods
        self.requests: dict[str, Request] = {
            default: model.read(scene.y, cast(Options, options), include)
        } | {method: baseline for method in others if method != "joint-lmmse" or grid.symbols.size == 1}

    def result(self, layer: int = 0) -> Preview:
        """The errors of all layers, and the curves and pictures of the first antenna of one `layer`.

        The curves run over the antennas or, for a wideband model, over the subcarriers of one pilot symbol.
        For a slot of one subcarrier, they run over its symbols.
        """
        grid, scene = self._grid, self._scene
        layers = 1 if grid.sent is None else grid.sent.pilots.shape[1]
        if layer >= layers:
            raise InvalidInputError(f"layer must be from 0 to {layers - 1}.", fields=["layer"])
        answers = {method: self._model.answer(request, method) for method, request in self.requests.items()}
        shape = (layers, self._model.layout.antennas, grid.symbols.size, grid.subcarriers.size)
        estimates = {method: answer.h.reshape(shape) for method, answer in answers.items()}
        default = answers[self._model.methods[0]]
        view = _View(self._has_pilot(layer), estimates["ls"] if scene.truth is None else scene.truth, layer)
        axis = view.axis if len(self._model.channel_shape) > 1 else "antenna"

        def errors(h: Channels) -> Channels | None:
            return None if scene.truth is None else (h - scene.truth) * self._is_held[:, None]

        result = scene.facts | {
            "axis": axis,
            "symbol": view.symbol,
            "symbols": shape[2],
            "subcarriers": shape[3],
            "layer": layer,
            "layers": layers,
            "unexplained_share": default.unexplained_share,
            "truth": None if scene.truth is None else view.drawn(scene.truth, axis),
            "observation": view.at_pilots(estimates["ls"], axis),
            "estimates": [
                {"method": method, "nmse_db": self._nmse_db(h)}
                | view.drawn(h, axis, errors(h))
                | (self._detected(h, default, layer) if answers[method] is default else {})
                for method, h in estimates.items()
            ],
        }
        return result | self._found(default)

    def _nmse_db(self, h: Channels) -> float | None:
        truth = self._scene.truth
        return None if truth is None else nmse_db(h[:, :, self._is_held], truth[:, :, self._is_held])

    def _has_pilot(self, layer: int) -> Mask:
        """(symbol, subcarrier)."""
        grid = self._grid
        mask = np.zeros((grid.symbols.size, grid.subcarriers.size), bool)
        is_sent = True if grid.sent is None else grid.sent.pilots[0, layer] != 0
        mask[np.ix_(grid.symbols.pilots, grid.subcarriers.pilots)] = is_sent
        return mask

    def _detected(self, h: Channels, default: Estimate, layer: int) -> Preview:
        """The equalised data symbols of the default method, which alone finds the interference.

        A baseline must not borrow that covariance. Most of its error is the neighbour's signal, which the
        equaliser would then remove from the estimate too, so that a useless estimate would get a good EVM.
        """
        sent, payload = self.requests[self._model.methods[0]].grid.sent, self._scene.payload
        if sent is None or sent.is_data is None or default.noise_covariance is None:
            return {}
        symbols = equalised(self._scene.y[0], h, default.noise_covariance[0])
        is_data = sent.is_data[0] & self._is_held[:, None]
        detected: Preview = {"constellation": points(symbols[layer][is_data[layer]])}
        if payload is not None and is_data.any():
            error = energy((symbols - payload.symbols[0])[is_data]) / np.count_nonzero(is_data)
            detected["evm_percent"] = 100 * float(error) ** 0.5
        return detected

    def _found(self, default: Estimate) -> Preview:
        """What the default method found beside the channels."""
        found: dict[str, Any] = {}
        if default.noise_covariance is not None:
            found["noise_db"] = decibels(np.einsum("baa->ba", default.noise_covariance[0]).real.mean(axis=1))
        if default.measurements:
            columns = {
                name: values[0].tolist()
                for name, values in default.measurements.items()
                if self._has_spacing or not name.endswith(("_s", "_hz"))
            }
            rows = zip(*columns.values(), strict=True)
            found["measurements"] = [dict(zip(columns, row, strict=True)) for row in rows]
        if modulation := self._scene.options.get("modulation"):
            found["alphabet"] = points(constellation(modulation))
        return found


class _View:
    """The part of channels (layer, antenna, symbol, subcarrier) that is drawn.

    Attributes:
        symbol: That of the curves: the first pilot symbol in which the channel is not empty.
        axis: What a wideband model's curves run over.
    """

    def __init__(self, has_pilot: Mask, channels: Channels, layer: int) -> None:
        self._has_pilot, self._layer = has_pilot, layer
        pilot_symbols: Indices = np.flatnonzero(has_pilot.any(axis=1))
        self.symbol = int(pilot_symbols[channels[layer].any(axis=(0, 2))[pilot_symbols].argmax()])
        self.axis = "symbol" if has_pilot.shape[1] == 1 < len(has_pilot) else "subcarrier"

    def drawn(self, h: Channels, axis: str, errors: Channels | None = None) -> Preview:
        """The curves and, of a slot, the picture. That also shows any `errors`, which are shaped like `h`."""
        curves = _polar(self._along(h[self._layer], axis))
        if 1 in h.shape[2:]:
            return curves
        shown = np.ix_(*map(evenly_spaced, h.shape[2:], MAX_PICTURE))
        error = {} if errors is None else {"error_db": decibels(np.abs(errors[self._layer, 0][shown]) ** 2)}
        return curves | {"picture": _polar(h[self._layer, 0][shown]) | error}

    def at_pilots(self, h: Channels, axis: str) -> Preview:
        """The curves where there are pilots, and the `index` of each of those along the axis."""
        index = np.flatnonzero(self._along(np.broadcast_to(self._has_pilot, h.shape[1:]), axis))
        return _polar(self._along(h[self._layer], axis)[index]) | {"index": index}

    def _along(self, values: Channels, axis: str) -> Channels:
        """One line of `values` (antenna, symbol, subcarrier)."""
        lines = {"antenna": values[:, 0, 0], "symbol": values[0, :, 0], "subcarrier": values[0, self.symbol]}
        return np.asarray(lines[axis])


def _polar(values: Channels) -> Preview:
    phase_deg = np.ascontiguousarray(np.degrees(np.angle(values), dtype=np.float64).round(1))
    return {"gain_db": decibels(np.abs(values).astype(np.float64) ** 2), "phase_deg": phase_deg}
