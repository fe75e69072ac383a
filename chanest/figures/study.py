"""Figures of a study's result: NMSE over the number of components, and over the training size."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from chanest.figures.style import new_figure, save_figure, styled
from chanest.figures.sweep import Rows, legend_below, plot_nmse

_AXIS_LABELS = {"components": "Components K", "training_size": "Training samples"}
_SERIES_LABELS = {"components": "K = {}", "training_size": "{:,} samples"}


@styled
def save_study_figures(result: Mapping[str, Any], folder: Path) -> None:
    save_figure(_panels(result["rows"], "components", "training_size"), folder / "components")
    if len({row["training_size"] for row in result["rows"]}) > 1:
        save_figure(_panels(result["rows"], "training_size", "components"), folder / "training-size")


def _panels(rows: Rows, x_key: str, series_key: str) -> Figure:
    """A column of panels for each structure and a row for each SNR, with a curve for each `series_key`."""
    structures, snrs_db = (list(dict.fromkeys(row[key] for row in rows)) for key in ("covariance", "snr_db"))
    ticks, series = (sorted({row[key] for row in rows}) for key in (x_key, series_key))
    figure = new_figure(max(3.0 * len(structures), 5.5), 0.5 + 2.9 * len(snrs_db))
    grid = figure.subplots(len(snrs_db), len(structures), sharex=True, sharey="row", squeeze=False)
    for snr_db, row_of_axes in zip(snrs_db, grid, strict=True):
        at_snr = [row for row in rows if row["snr_db"] == snr_db]
        largest = max(at_snr, key=lambda row: row["training_size"])
        row_of_axes[0].set_ylabel(f"NMSE at {snr_db:g} dB SNR (dB)")
        for structure, axes in zip(structures, row_of_axes, strict=True):
            for index, value in enumerate(series):
                curve = [row for row in at_snr if (row["covariance"], row[series_key]) == (structure, value)]
                plot_nmse(axes, curve, x_key, index, _SERIES_LABELS[series_key].format(value))
            label = f"LMMSE, {largest['training_size']:,} samples"
            axes.axhline(largest["lmmse_nmse_db"], color="black", linewidth=0.8, label=label)
            axes.set_xscale("log")
            shown = ticks[:: -(-len(ticks) // (8 if x_key == "components" else 4))]
            axes.set_xticks(shown, [f"{tick:,}" for tick in shown])
            axes.set_xticks([], minor=True)
    for structure, top, bottom in zip(structures, grid[0], grid[-1], strict=True):
        top.set_title(f"{structure.capitalize()} covariances")
        bottom.set_xlabel(_AXIS_LABELS[x_key])
    legend_below(figure, grid[0, 0])
    return figure
