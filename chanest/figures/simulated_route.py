"""A simulated route: its course, its loss, its strongest clusters, and what SC-I changes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chanest.figures.style import COLOURS, DASHES, new_figure, save_figure, styled
from chanest.simulation.route_study import RouteStudy
from chanest.types import Reals

_DEVIATIONS = {"delay_std_ns": "delay (ns)", "aod_std_deg": "AoD (°)", "eod_std_deg": "EoD (°)"}
_MOST_LEGS_MARKED = 12
_LONGEST_LABEL = 24
_TRAVELLED = "Distance travelled (m)"


@styled
def save_route_figure(study: RouteStudy, folder: Path) -> None:
    save_figure(route_figure(study), folder / "route")


def route_figure(study: RouteStudy) -> Figure:
    figure = new_figure(9, 7.2 + 0.22 * len(study.deviations))
    grid = figure.add_gridspec(3, 1, height_ratios=[2.9, 2.9, 1 + 0.25 * len(study.deviations)])
    top, middle, bottom = (figure.add_subfigure(grid[row]) for row in range(3))
    course, loss = top.subplots(1, 2)
    aod, eod = middle.subplots(1, 2)
    corners_m = np.array(study.config.corners_m)
    _draw_course(course, corners_m)
    _draw_loss(loss, study)
    _draw_angles(aod, study, study.trace.aod_rad, "AoD")
    _draw_angles(eod, study, study.trace.eod_rad, "EoD")
    if len(corners_m) <= _MOST_LEGS_MARKED + 1:
        for turn_m in np.cumsum(np.linalg.norm(np.diff(corners_m, axis=0), axis=1))[:-1]:
            for axes in (loss, aod, eod):
                axes.axvline(turn_m, color=COLOURS[-1], linewidth=0.6)
    middle.legend(*aod.get_legend_handles_labels(), loc="outside lower center", ncols=3, markerscale=5)
    bottom.suptitle("(d) Standard deviation along the route of the power-weighted mean", fontsize="large")
    for axes, key in zip(bottom.subplots(1, 3, sharey=True), _DEVIATIONS, strict=True):
        _draw_deviations(axes, study.deviations, key)
    return figure


def _draw_course(axes: Axes, corners_m: Reals) -> None:
    ground_m = corners_m[:, :2]
    axes.plot(0, 0, "^", color=COLOURS[1], markersize=8, label="base station")
    axes.plot(*ground_m.T, color=COLOURS[0], label="route")
    axes.plot(*ground_m[0], "o", color=COLOURS[0], label="start")
    for leg in range(0, len(ground_m) - 1, -(-(len(ground_m) - 1) // _MOST_LEGS_MARKED)):
        start, step = ground_m[leg], ground_m[leg + 1] - ground_m[leg]
        arrow = {"arrowstyle": "-|>", "color": COLOURS[0], "mutation_scale": 14, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tuple(start + 0.6 * step), tuple(start + 0.4 * step), arrowprops=arrow)
    axes.set(title="(a) Route", xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.legend(frameon=True)  # so that its markers are not taken for places


def _draw_loss(axes: Axes, study: RouteStudy) -> None:
    trace = study.trace
    shadowed_db = trace.path_loss_db - trace.shadowing_db
    axes.plot(trace.travelled_m, shadowed_db, color=COLOURS[5], linewidth=0.9, label="with shadowing")
    axes.plot(trace.travelled_m, trace.path_loss_db, color=COLOURS[6], label="path loss")
    axes.set(title="(b) Path loss", xlabel=_TRAVELLED, ylabel="Loss (dB)")
    axes.set_ylim(top=axes.get_ylim()[1] + 0.15 * np.ptp(axes.get_ylim()))
    axes.legend(loc="upper center", ncols=2)


def _draw_angles(axes: Axes, study: RouteStudy, angles_rad: Reals, name: str) -> None:
    for index, cluster in enumerate(study.trace.strongest):
        angle_rad, style = angles_rad[cluster], {"linestyle": "none", "marker": ".", "markersize": 1.5}
        if study.config.is_consistent:
            angle_rad, style = np.unwrap(angle_rad), {"linestyle": DASHES[index]}
            is_born = np.diff(study.trace.generation[cluster], prepend=0) > 0
            if is_born.any():  # a line for each life
                is_gap = is_born | (study.trace.power[cluster] == 0)
                angle_rad = np.where(is_gap, np.nan, angles_rad[cluster])
        line: dict[str, Any] = style | {
            "color": COLOURS[index],
            "label": f"{'clusters in place' if study.config.cluster_lifetime_m else 'cluster'} {cluster}",
            "rasterized": True,
        }
        axes.plot(study.trace.travelled_m, np.degrees(angle_rad), **line)
    axes.set(title=f"(c) {name} of the strongest clusters", xlabel=_TRAVELLED, ylabel=f"{name} (°)")


def _draw_deviations(axes: Axes, rows: list[dict[str, Any]], key: str) -> None:
    values = [row[key] for row in rows]
    colours = [COLOURS[2]] * (len(rows) - 2) + list(COLOURS[:2])
    bars = axes.barh(range(len(rows)), [value or 0 for value in values], color=colours)
    labels = [
        "not given" if value is None else f"{value:.3g}" if value < 100 else f"{value:.0f}"
        for value in values
    ]
    axes.bar_label(bars, labels, padding=2)
    axes.set_yticks(range(len(rows)), [row["source"][:_LONGEST_LABEL] for row in rows])
    axes.set(xlabel=_DEVIATIONS[key], ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.2)
    axes.grid(axis="y", visible=False)
