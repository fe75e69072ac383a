"""The second paper's figure 5: clusters along the route, births and deaths, and lifetimes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from chanest.figures.style import COLOURS, DASHES, new_figure, save_figure, styled
from chanest.tracking.report import TrackReport
from chanest.tracking.tables import spread_samples
from chanest.types import Array

LEAST_SHARE = 0.05
"""As in the paper, weaker clusters are kept out of the foreground. The statistics count them all."""
_POWER_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0.7, 0, 256)))
"""The strongest cluster stands out most, and none has the yellow that fades into the background."""
LABELS = {
    "delay_s": "Delay (ns)",
    "aod_deg": "AoD (°)",
    "eod_deg": "EoD (°)",
    "aoa_deg": "AoA (°)",
    "eoa_deg": "EoA (°)",
    "power_db": "Power (dB)",
    "k_factor_db": "K factor (dB)",
    "distance_m": "Distance (m)",
    "snapshot": "Snapshot",
}
_TRACK_COLOURS = (*COLOURS[:6], "#332288", "#882255", "#999933", "#44AA99", "#663300")
_MOST_POINTS = 40_000
_MOST_NUMBERS = 12
_SHORT_ROUTE = 60
"""A route of fewer snapshots than this is drawn with larger dots, which are joined by lines."""


@styled
def save_track_figures(reports: Mapping[str, TrackReport], folder: Path) -> None:
    """The plots of the first report. The lifetimes and spreads of all are compared, under their keys."""
    report = next(iter(reports.values()))
    save_figure(power_figure(report), folder / "cluster-power")
    save_figure(tracks_figure(report), folder / "cluster-tracks")
    save_figure(birth_death_figure(report), folder / "births-deaths")
    save_figure(lifetime_figure(reports), folder / "lifetimes")
    save_figure(spread_figure(reports), folder / "spreads")


def power_figure(report: TrackReport) -> Figure:
    """The azimuth of the strong clusters along the route, coloured by their share of the power."""
    clusters, along = _plotted(report)
    strong = clusters[clusters["power_share"] >= _least_share(clusters)].sort_values("power_share")
    quantities = [name for name in ("aod_deg", "aoa_deg") if name in clusters] or ["delay_s"]
    figure = new_figure(6.4, 1.0 + 2.0 * len(quantities))
    panels = figure.subplots(len(quantities), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, quantities, strict=True):
        dots = axes.scatter(
            strong[along],
            _shown(strong, name),
            c=100 * strong["power_share"],
            s=8 * _enlargement(clusters),
            cmap=_POWER_COLOURS,
            vmin=0,
            lw=0,
            rasterized=True,
        )
        axes.set_ylabel(LABELS[name])
        _number_tracks(axes, strong, along, name, np.full(len(report.tracks), "black"))
    panels[0].set_title(f"Clusters with at least {100 * _least_share(clusters):.2g} % of the power")
    panels[-1].set_xlabel(LABELS[along])
    panels[-1].locator_params("x", integer=along == "snapshot")
    figure.colorbar(dots, ax=panels, label="Share of the snapshot's power (%)", aspect=30)
    return figure


def tracks_figure(report: TrackReport) -> Figure:
    """Each centroid along the route, one colour a track."""
    clusters, along = _plotted(report)
    is_strong = clusters["power_share"] >= _least_share(clusters)
    palette = track_colours(report.tracks)
    colours = palette[clusters["track"]]
    quantities = [
        name
        for name in ("delay_s", "power_db", "aod_deg", "eod_deg", "aoa_deg", "eoa_deg")
        if name in clusters
    ]
    rows = -(-len(quantities) // 2)
    figure = new_figure(8.0, 0.8 + 1.9 * rows)
    for index, name in enumerate(quantities):
        axes = figure.add_subplot(rows, 2, index + 1)
        for chosen, size, alpha in ((~is_strong, 2, 0.5), (is_strong, 6, 1.0)):
            part = clusters[chosen]
            axes.scatter(
                part[along],
                _shown(part, name),
                size * _enlargement(clusters),
                colours[chosen],
                alpha=alpha,
                lw=0,
                rasterized=True,
            )
        axes.set(ylabel=LABELS[name], xlabel=LABELS[along] if index >= len(quantities) - 2 else "")
        axes.locator_params("x", integer=along == "snapshot")
        if _enlargement(clusters) > 1:
            for track in clusters["track"].unique():
                part = clusters[clusters["track"] == track]
                _join_points(
                    axes, part[along].to_numpy(), _shown(part, name).to_numpy(), palette[track], name
                )
        if name != "power_db":  # where fading mixes the tracks
            _number_tracks(axes, clusters[is_strong], along, name, palette)
        else:
            axes.set_ylim(bottom=max(axes.get_ylim()[0], clusters[name][is_strong].min() - 40))
            axes.set_ylim(top=clusters[name].max() + 3)
    figure.suptitle(
        f"Centroids of {_counted(report)} (faint: under {100 * _least_share(clusters):.2g} % of the power)"
    )
    return figure


def _enlargement(clusters: pd.DataFrame) -> float:
    """The factor on a dot's area.

    A short route needs larger dots, since they do not run together into lines.
    """
    return float(np.clip(_SHORT_ROUTE / clusters["snapshot"].nunique(), 1, 4))


def _join_points(axes: Axes, along: Array, values: Array, colour: str, name: str) -> None:
    """A line through one track's dots, broken where an angle wraps."""
    wraps = np.flatnonzero(np.abs(np.diff(values)) > (180 if name.endswith("_deg") else np.inf)) + 1
    axes.plot(
        np.insert(along.astype(float), wraps, np.nan), np.insert(values, wraps, np.nan), c=colour, lw=0.8
    )


def _number_tracks(axes: Axes, clusters: pd.DataFrame, along: str, name: str, colours: Array) -> None:
    """Label the strongest tracks, each in a frame of its colour and away from the other labels."""
    strongest = clusters.groupby("track")["power_share"].sum().nlargest(_MOST_NUMBERS).index
    places = np.column_stack([clusters[along], _shown(clusters, name)])
    on_axes = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12) * [2, 1]
    taken = np.empty((0, 2))
    axes.margins(y=0.15)  # room for a label above the highest track
    for track in strongest:
        own = np.flatnonzero(clusters["track"] == track)
        room = np.linalg.norm(on_axes[own, None] - taken, axis=2).min(axis=1, initial=0.3)
        off_middle = np.abs(on_axes[own, 0] - on_axes[own, 0].mean())
        row = own[np.argmax(room - 0.05 * off_middle)]
        taken = np.vstack([taken, on_axes[row]])
        frame = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colours[track], "lw": 0.9}
        axes.annotate(
            str(track),
            places[row],
            (0, 2 + _enlargement(clusters)),
            textcoords="offset points",
            ha="center",
            fontsize=7,
            bbox=frame,
        )


def track_colours(tracks: pd.DataFrame) -> Array:
    """(track,): in order of birth, each takes the colour that has been free for longest."""
    used_until = np.full(len(_TRACK_COLOURS), -np.inf)
    chosen = []
    for last in tracks["last_snapshot"]:
        chosen.append(colour := np.argmin(used_until))
        used_until[colour] = max(used_until[colour], last) + 1e-3  # so that equals take turns
    return np.array(_TRACK_COLOURS)[chosen]


def birth_death_figure(report: TrackReport) -> Figure:
    figure = new_figure(5.2, 3.6)
    axes = figure.add_subplot()
    for index, (name, law) in enumerate((("Births", report.births), ("Deaths", report.deaths))):
        shares = np.array(law.snapshots) / max(sum(law.snapshots), 1)
        label = f"{name}, mean {law.mean:.2g}" + ("" if law.per_m is None else f" ({law.per_m:.2g} per m)")
        bars = np.arange(len(shares)) + 0.36 * (index - 0.5)
        axes.bar(bars, shares, 0.36, color=COLOURS[index], alpha=0.6, hatch="//" * index, label=label)
        if law.polynomial:
            counts = np.linspace(0, len(shares) - 1, 100)
            fit = np.polynomial.polynomial.polyval(counts, law.polynomial)
            label = f"{name}, fit of degree {len(law.polynomial) - 1}"
            axes.plot(counts, fit, color=COLOURS[index], linestyle=DASHES[index], label=label)
    axes.set(xlabel="Clusters born or dying in one snapshot", ylabel="Share of the snapshots", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def lifetime_figure(reports: Mapping[str, TrackReport]) -> Figure:
    """Kaplan and Meier's CDFs, shaded over their 95 % intervals, and the log-normal fits."""
    figure = new_figure(5.6, 3.2 + 0.35 * len(reports))
    axes = figure.add_subplot()
    unit = "m" if all("m" in report.lifetimes for report in reports.values()) else "snapshots"
    laws = [report.lifetimes[unit] for report in reports.values()]
    span = np.geomspace(
        min(law.cdf_lifetimes[0] for law in laws) / 1.5, max(law.cdf_lifetimes[-1] for law in laws) * 1.5, 200
    )
    for colour, law, (name, report) in zip(COLOURS, laws, reports.items(), strict=False):
        label = f"{name}: {_counted(report)}, {report.tracks['censored'].sum():,} censored"
        axes.step(
            [span[0], *law.cdf_lifetimes],
            [0, *law.cdf_probabilities],
            where="post",
            color=colour,
            label=label,
        )
        axes.fill_between(
            law.cdf_lifetimes, law.cdf_lower, law.cdf_upper, step="post", color=colour, alpha=0.15, lw=0
        )
        if fit := law.log_normal:
            interval = " to ".join(f"{end:.3g}" for end in fit.median_ci)
            label = f"Log-normal fit: median {fit.median:.3g} {unit} ({interval}), σ = {fit.sigma:.2f}"
            axes.plot(span, fit.cdf(span), color=colour, linestyle="--", label=label)
    axes.set(
        xlabel=f"Lifetime ({unit})", ylabel="CDF, with its 95 % interval", xscale="log", ylim=(-0.02, 1.02)
    )
    _plain_log_ticks(axes, span[-1] / span[0])
    if not any(law.cdf_probabilities[-1] for law in laws):
        message = "No track both begins and ends within the route,\nso no lifetime is known."
        axes.text(0.5, 0.5, message, ha="center", transform=axes.transAxes)
    figure.legend(loc="outside upper center")
    return figure


def spread_figure(reports: Mapping[str, TrackReport]) -> Figure:
    """The CDFs of the spreads of whole snapshots and of clusters, and that of the K factor."""
    samples = {route: spread_samples(report.clusters, report.snapshots) for route, report in reports.items()}
    names = list(dict.fromkeys(name for each in samples.values() for name in each["snapshots"].columns))
    columns = 2 if len(names) in (2, 4) else min(len(names), 3)
    rows = -(-len(names) // columns)
    figure, levels = new_figure(8.0, 0.8 + 2.2 * rows + 0.15 * len(reports)), np.linspace(0, 1, 201)
    lines = {}
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1)
        for colour, (route, tables) in zip(COLOURS, samples.items(), strict=False):
            for dashes, (owner, table) in zip(DASHES, tables.items(), strict=False):
                if name in table and table[name].notna().any():
                    label = owner.capitalize() if len(reports) == 1 else f"{route}: {owner}"
                    quantiles = _shown(table, name).quantile(levels)
                    lines[label] = axes.plot(quantiles, levels, color=colour, linestyle=dashes)[0]
        label = LABELS.get(name) or LABELS[name.replace("_spread", "")].replace(" (", " spread (")
        axes.set(xlabel=label, ylabel="" if index % columns else "CDF", ylim=(-0.02, 1.02))
        if (
            name != "k_factor_db" and (widest := axes.dataLim.x1) > 0
        ):  # clusters are far narrower than snapshots
            narrowest = max(axes.dataLim.x0, widest / 3000)
            axes.set(xscale="log", xlim=(narrowest / 1.2, widest * 1.2))
            _plain_log_ticks(axes, 3 * widest / narrowest)
        elif name == "k_factor_db" and 0 <= axes.dataLim.width < 1:
            axes.set_xlim(axes.dataLim.x0 - 1, axes.dataLim.x1 + 1)
    figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=2)
    return figure


def _plain_log_ticks(axes: Axes, ratio: float) -> None:
    """The style turns off mathematical text, which the usual labels of a logarithmic axis need."""
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    digits = "25" if ratio > 8 else "23456789"
    some = FuncFormatter(lambda value, _: f"{value:g}" if f"{value:.0e}"[0] in digits else "")
    axes.xaxis.set_minor_formatter(some if ratio < 300 else NullFormatter())


def _plotted(report: TrackReport) -> tuple[pd.DataFrame, str]:
    """The clusters of as many snapshots as a plot can show, and the column that tells where they are."""
    clusters = report.clusters
    stride = -(-len(clusters) // _MOST_POINTS)
    clusters = clusters[clusters["snapshot"].isin(clusters["snapshot"].unique()[::stride])]
    moves = "distance_m" in clusters and clusters["distance_m"].nunique() > 1
    return clusters, "distance_m" if moves and clusters["distance_m"].is_monotonic_increasing else "snapshot"


def _counted(report: TrackReport) -> str:
    return "1 track" if len(report.tracks) == 1 else f"{len(report.tracks):,} tracks"


def _least_share(clusters: pd.DataFrame) -> float:
    return min(LEAST_SHARE, float(clusters["power_share"].max()) / 2)


def _shown(clusters: pd.DataFrame, name: str) -> "pd.Series[float]":
    return clusters[name] * (1e9 if name.endswith("_s") else 1.0)
