"""Figures of a sweep's result: error, spectral efficiency, cost and responsibilities."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from chanest.figures.style import new_figure, save_figure, series_style, styled

Rows: TypeAlias = Sequence[Mapping[str, Any]]


@styled
def save_sweep_figures(result: Mapping[str, Any], folder: Path) -> None:
    """Save a sweep's figures. An estimator has the same colour, marker and dashes in all of them."""
    curves: dict[str, list[Mapping[str, Any]]] = {}
    for row, timing in zip(result["rows"], result["timings"], strict=True):
        curves.setdefault(row["label"], []).append({**row, **timing})
    save_figure(_nmse(curves), folder / "nmse")
    rates = _beside_perfect(curves, "spectral_efficiency", "Spectral efficiency", "bit/s/Hz")
    save_figure(rates, folder / "spectral-efficiency")
    if "bit_information" in result["rows"][0]:
        bits = _beside_perfect(curves, "bit_information", "Mutual information", "bit per coded bit")
        save_figure(bits, folder / "bit-information")
    save_figure(_cost(curves), folder / "cost")
    if result["responsibilities"]:
        save_figure(_responsibilities(result["responsibilities"], list(curves)), folder / "responsibilities")
    if any("predicted_nmse_db" in row for row in result["rows"]):
        save_figure(_predicted_error(curves), folder / "predicted-error")


def column(rows: Rows, key: str) -> Any:
    return np.array([row.get(key) for row in rows], float)


def plot_nmse(axes: Axes, rows: Rows, x_key: str, index: int, label: str) -> None:
    """A curve of NMSE within the band of its confidence interval."""
    x, style = column(rows, x_key), series_style(index)
    axes.plot(x, column(rows, "nmse_db"), label=label, **style)
    low, high = column(rows, "nmse_low_db"), column(rows, "nmse_high_db")
    if len(rows) > 1:
        axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    else:
        axes.vlines(x, low, high, color=style["color"])


def legend_below(figure: Figure, axes: Axes) -> None:
    """Put the legend below the axes, where it hides no curve however many there are."""
    lines = axes.get_lines()
    labels = [str(line.get_label()) for line in lines]
    columns = int(np.clip(14 * figure.get_figwidth() // (max(map(len, labels)) + 7), 1, 4))
    figure.set_figheight(figure.get_figheight() + 0.18 * -(-len(labels) // columns))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, handlelength=3)


def _against_snr(curves: Mapping[str, Rows], y_labels: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure = new_figure(8.0 if len(y_labels) > 1 else 6.4, 3.7)
    all_axes = list(figure.subplots(1, len(y_labels), squeeze=False, gridspec_kw={"wspace": 0.06})[0])
    snrs_db = column(next(iter(curves.values())), "snr_db")
    for axes, y_label in zip(all_axes, y_labels, strict=True):
        axes.set(xlabel="SNR (dB)", ylabel=y_label)
        if len(snrs_db) <= 10:
            axes.set_xticks(snrs_db)
    return figure, all_axes


def _nmse(curves: Mapping[str, Rows]) -> Figure:
    """Good estimators lie within a line's width of each other, so a second panel shows their distances."""
    figure, all_axes = _against_snr(curves, ["NMSE (dB)", "NMSE above the best (dB)"][: len(curves)])
    best_db = np.min([column(rows, "nmse_db") for rows in curves.values()], axis=0)
    for index, (label, rows) in enumerate(curves.items()):
        plot_nmse(all_axes[0], rows, "snr_db", index, label)
        if len(curves) > 1:
            all_axes[1].plot(column(rows, "snr_db"), column(rows, "nmse_db") - best_db, **series_style(index))
    if len(curves) > 1:
        all_axes[1].set_yscale("asinh", linear_width=0.7)
        top_db = max(all_axes[1].dataLim.y1, 0.5)
        ticks = [tick for tick in (0, 0.25, 0.5, 1, 2, 3, 5, 10, 20, 50, 100) if tick <= 1.15 * top_db]
        all_axes[1].set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        all_axes[1].set_yticks([], minor=True)
        all_axes[1].set_ylim(-0.08, 1.15 * top_db)
    legend_below(figure, all_axes[0])
    return figure


def _beside_perfect(curves: Mapping[str, Rows], measure: str, name: str, unit: str) -> Figure:
    y_labels = [f"{name} ({unit})", f"Loss to perfect knowledge ({unit})"]
    figure, (rate_axes, loss_axes) = _against_snr(curves, y_labels)
    for index, (label, rows) in enumerate(curves.items()):
        snrs_db, rates, perfect = (column(rows, key) for key in ("snr_db", measure, f"perfect_{measure}"))
        rate_axes.plot(snrs_db, rates, label=label, **series_style(index))
        loss_axes.plot(snrs_db, perfect - rates, **series_style(index))
    rate_axes.plot(snrs_db, perfect, color="black", linewidth=0.8, marker="_", label="perfect knowledge")
    rate_axes.set_ylim(bottom=0)
    loss_axes.set_ylim(bottom=0)
    legend_below(figure, rate_axes)
    return figure


def _cost(curves: Mapping[str, Rows]) -> Figure:
    figure = new_figure(6.4, 3.7)
    axes = figure.subplots()
    for index, (label, rows) in enumerate(curves.items()):
        row = min(rows, key=lambda row: abs(row["snr_db"] - 10))
        style: dict[str, Any] = series_style(index) | {"linestyle": "none", "markersize": 7}
        axes.plot(1e6 * row["time_per_vector_s"], row["nmse_db"], label=label, **style)
    axes.set(xscale="log", xlabel="Time per vector (µs)", ylabel=f"NMSE at {row['snr_db']:g} dB SNR (dB)")
    plain_log_axis(axes.xaxis)
    legend_below(figure, axes)
    return figure


def plain_log_axis(axis: Any) -> None:
    """Plain numbers for ticks, since the style turns off the mathematical text of powers of ten."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:.3g}" if high < 3 * low else "")


def _responsibilities(entries: Rows, labels: list[str]) -> Figure:
    figure = new_figure(6.4, 3.7)
    axes = figure.subplots()
    for entry in entries:
        shares = entry["mean"]
        style: dict[str, Any] = series_style(labels.index(entry["label"])) | {
            "markevery": max(len(shares) // 16, 1)
        }
        axes.plot(range(1, len(shares) + 1), shares, label=entry["label"], **style)
    axes.set(xlabel="Component, from the most used down", ylim=(0, None))
    axes.set_ylabel(f"Mean responsibility at {entries[0]['snr_db']:g} dB SNR")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_below(figure, axes)
    return figure


def _predicted_error(curves: Mapping[str, Rows]) -> Figure:
    figure, (axes,) = _against_snr(curves, ["Predicted minus true NMSE (dB)"])
    for index, (label, rows) in enumerate(curves.items()):
        if "predicted_nmse_db" in rows[0]:
            gap_db = column(rows, "predicted_nmse_db") - column(rows, "nmse_db")
            axes.plot(column(rows, "snr_db"), gap_db, label=label, **series_style(index))
    legend_below(figure, axes)
    axes.axhline(0, color="black", linewidth=0.8)
    return figure
