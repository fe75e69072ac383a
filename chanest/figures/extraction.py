"""What SAGE made of a sounding: a snapshot's delay profile and angular spectra, and the power explained."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import maximum_filter1d

from chanest.extraction.spectra import Spectra, Spectrum
from chanest.figures.style import COLOURS, new_figure, save_figure, styled
from chanest.figures.tracks import LABELS
from chanest.types import Reals

_RANGE_DB = 70


@styled
def save_extraction_figures(spectra: Spectra, snapshots: pd.DataFrame, folder: Path) -> None:
    save_figure(snapshot_figure(spectra), folder / "snapshot")
    save_figure(explained_figure(snapshots), folder / "explained-power")


def snapshot_figure(spectra: Spectra) -> Figure:
    """A panel for the delay, and one for each angle that is measured."""
    count = len(spectra.by_field)
    figure = new_figure(8.0, 1.0 + 2.2 * (1 + count // 2))
    grid = figure.add_gridspec(1 + count // 2, 2)
    for index, (field, spectrum) in enumerate(spectra.by_field.items()):
        row, column = divmod(index + 1, 2)
        is_alone = index == 0 or (index == count - 1 and column == 0)
        axes = figure.add_subplot(grid[row, :] if is_alone else grid[row, column])
        if field == "delay_s":  # the envelope, since the sidelobes' ripple would fill the panel
            measured, residual = maximum_filter1d([spectrum.measured, spectrum.residual], 3)
            spectrum = replace(spectrum, measured=measured, residual=residual)
        _draw(axes, spectrum, spectra.path_powers, 1e9 if field == "delay_s" else 180 / np.pi)
        axes.set(xlabel=LABELS[field.replace("_rad", "_deg")], ylabel=LABELS["power_db"])
    paths = (
        "1 path explains" if len(spectra.path_powers) == 1 else f"{len(spectra.path_powers)} paths explain"
    )
    figure.suptitle(
        f"Snapshot {spectra.snapshot}: {paths} {100 * spectra.explained_share:.2f} % of the power"
    )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw(axes: Axes, spectrum: Spectrum, path_powers: Reals, factor: float) -> None:
    measured, residual, paths = (
        10 * np.log10(np.maximum(powers, 1e-300))
        for powers in (spectrum.measured, spectrum.residual, path_powers)
    )
    axes.plot(factor * spectrum.places, measured, color=COLOURS[0], linewidth=1, label="Measured")
    axes.plot(factor * spectrum.places, residual, color=COLOURS[7], linewidth=0.8, label="Residual")
    axes.plot(factor * spectrum.paths, paths, "x", color=COLOURS[1], label="Paths")
    top = max(measured.max(), paths.max(initial=-np.inf)) + 3
    axes.set_ylim(max(top - _RANGE_DB, min(residual.min(), paths.min(initial=np.inf)) - 3), top)


def explained_figure(snapshots: pd.DataFrame) -> Figure:
    figure = new_figure(6.4, 4.0)
    explained, counts = figure.subplots(2, sharex=True)
    style = {"marker": ".", "markersize": 3, "linewidth": 0.8, "rasterized": True}
    explained.plot(snapshots["snapshot"], 100 * snapshots["explained_share"], label="Paths", **style)
    if snapshots["diffuse_share"].any():
        explained.plot(
            snapshots["snapshot"], 100 * snapshots["diffuse_share"], label="Dense multipath", **style
        )
        figure.legend(*explained.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    explained.set_ylabel("Share of the power (%)")
    explained.set_ylim(-3, 103)
    counts.plot(snapshots["snapshot"], snapshots["paths"], **style)
    counts.set(xlabel="Snapshot", ylabel="Paths", ylim=(0, 1.1 * snapshots["paths"].max() + 1))
    for axis in (counts.xaxis, counts.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
