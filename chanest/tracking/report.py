"""Everything that is reported of one tracked route: tables, statistics and scores."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from chanest.formats.csv_writer import write_csv
from chanest.paths import PathSet
from chanest.tracking.options import ReportOptions
from chanest.tracking.parameter_table import parameter_rows, parameter_table
from chanest.tracking.scores import Scores, score_tracks
from chanest.tracking.statistics import LEAST_LIFETIMES, Histogram, Lifetimes, histogram, lifetime_law
from chanest.tracking.tables import (
    cluster_table,
    distances_covered_m,
    snapshot_table,
    spread_samples,
    track_table,
)
from chanest.tracking.tracker import Tracking, track_clusters
from chanest.types import Array, Progress, ignore_progress, progress_within


@dataclass(frozen=True)
class TrackReport:
    """The tracks of a route. The tables are those of the track job's CSV files.

    In `summary()`, `stray_power_share` is the power in no track, and `mcd_scales` are the delay and angles
    that count as one unit of distance. Each `…_ci` is a 95 % interval, with None for an open end. An estimate
    is None without enough data:

    - `per_m`, the Poisson rate of births or deaths per metre, needs distances.
    - `polynomial` is fitted to the histogram of births or deaths in a snapshot. It needs four different
      counts for degree 2, and five for degree 3.
    - The lifetimes' `kaplan_meier_median` needs five uncensored tracks, and a CDF that reaches ½.
    - Their `log_normal` fit, which allows for censoring, needs five uncensored tracks and one track that is
      as long as the fitted median.

    Attributes:
        tracking: The tracker's raw output, from which the tables are made.
        clusters: A row for each track in each snapshot: paths, power, centroid and RMS spreads.
        tracks: A row for each track: its first and last snapshot, its lifetime, and whether it is `censored`,
            which means that an end of the route cut it short.
        snapshots: A row for each snapshot: clusters, births, deaths, power, spreads and K factor.
        births: How often a snapshot has 0, 1, 2… births.
        deaths: The same for deaths.
        lifetimes: The distribution of the tracks' lifetimes, under "snapshots" and, if distances are known,
            under "m".
        scores: How well the tracks match the true clusters, if the paths have a column `true_cluster`.
        parameters: The route's statistics in the form of TR 38.901, which `chanest.simulate` takes. Its
            `intervals` are 95 % confidence intervals, and its `left_out` says what the route cannot support.
        without_filter: With `compare`, the report of K-power means alone.
        other_routes: The reports of `compare_with`, by name.
    """

    tracking: Tracking
    clusters: pd.DataFrame
    tracks: pd.DataFrame
    snapshots: pd.DataFrame
    births: Histogram
    deaths: Histogram
    lifetimes: dict[str, Lifetimes]
    scores: Scores | None
    parameters: dict[str, Any]
    without_filter: "TrackReport | None" = None
    other_routes: "dict[str, TrackReport]" = field(default_factory=dict)

    @classmethod
    def of(cls, tracking: Tracking, **fields: Any) -> "TrackReport":
        """`fields` are those of `ReportOptions` that give distances and ranges."""
        step_m = (options := ReportOptions(**fields)).step_m
        clusters = cluster_table(tracking.route, tracking.tracks)
        if step_m is not None and "distance_m" in clusters:  # so that figures and lifetimes agree
            clusters["distance_m"] = (
                clusters["snapshot"] - tracking.route.per_snapshot("snapshot")[0]
            ) * step_m
        tracks = track_table(tracking.route, clusters, step_m)
        snapshots = snapshot_table(tracking.route, clusters, tracks)
        if tracking.delay_offsets_s is not None:
            snapshots["delay_offset_s"] = tracking.delay_offsets_s
        covered_m = distances_covered_m(tracking.route, step_m)
        length_m = None if covered_m is None else float(covered_m[-1])
        births, deaths = (
            histogram(snapshots[name].to_numpy()[1:], length_m) for name in ("births", "deaths")
        )
        lifetimes = {
            unit: lifetime_law(tracks[f"lifetime_{unit}"].to_numpy(float), tracks["censored"].to_numpy())
            for unit in ("snapshots", "m")
            if f"lifetime_{unit}" in tracks
        }
        parameters = parameter_table(tracking.route, snapshots, clusters, tracks, options)
        return cls(
            tracking,
            clusters,
            tracks,
            snapshots,
            births,
            deaths,
            lifetimes,
            score_tracks(tracking),
            parameters,
        )

    def assignments(self) -> Array:
        """(row,): the track of each row of the paths as they were given. Strays and padding have −1."""
        return self.tracking.assignments()

    def summary(self, with_cdf: bool = False) -> dict[str, Any]:
        """JSON values whose size does not grow with the route."""
        route, stray = self.tracking.route, self.tracking.tracks < 0
        lifetimes = {
            f"lifetime_{unit}": {
                key: value for key, value in asdict(law).items() if with_cdf or "cdf" not in key
            }
            for unit, law in self.lifetimes.items()
        }
        return {
            "snapshots": len(route),
            "paths": len(stray),
            "tracks": len(self.tracks),
            "censored_tracks": int(self.tracks["censored"].sum()),
            "clusters_per_snapshot": len(self.clusters) / len(route),
            "stray_paths": int(stray.sum()),
            "stray_power_share": float(route.shares[stray].sum() / len(route)),
            "mcd_scales": {
                field.replace("_rad", "_deg"): scale if field == "delay_s" else float(np.degrees(scale))
                for field, scale in self.tracking.scales.items()
            },
            "births": asdict(self.births),
            "deaths": asdict(self.deaths),
            **lifetimes,
            "spreads": self._spread_quantiles(),
            "parameters": self.parameters,
            "scores": self.scores and asdict(self.scores),
            **({"without_filter": self.without_filter.summary(with_cdf)} if self.without_filter else {}),
            **({"routes": self._route_rows()} if self.other_routes else {}),
            "notes": self._notes(),
        }

    def _spread_quantiles(self) -> list[dict[str, Any]]:
        return [
            {
                "of": owner,
                "percentile": percentile,
                **table.dropna(axis=1, how="all").quantile(percentile / 100),
            }
            for owner, table in spread_samples(self.clusters, self.snapshots).items()
            for percentile in ((10, 50, 90) if len(table) else ())
        ]

    def _route_rows(self) -> list[dict[str, Any]]:
        """The other routes' main figures."""
        return [
            {
                "route": name,
                "tracks": len(report.tracks),
                "censored_tracks": int(report.tracks["censored"].sum()),
                "births_per_m": report.births.per_m,
                **{
                    f"median_lifetime_{unit}": law.kaplan_meier_median
                    for unit, law in report.lifetimes.items()
                },
            }
            for name, report in self.other_routes.items()
        ]

    def _notes(self) -> list[str]:
        notes = []
        if (offsets_s := self.tracking.delay_offsets_s) is not None:
            notes.append(
                f"The delays were aligned, by {1e9 * offsets_s.std():.3g} ns RMS. snapshots.csv has the "
                "offsets, and align_delays=off keeps the delays as they are."
            )
        if self.lifetimes["snapshots"].log_normal is None:
            notes.append(
                f"The lifetimes support no log-normal fit: {(~self.tracks['censored']).sum():,} of "
                f"{len(self.tracks):,} tracks begin and end within the route. A fit needs "
                f"{LEAST_LIFETIMES} of different lengths, and a median that some track reached."
            )
        return notes

    def write_tables(self, folder: Path) -> None:
        """Write the CSV tables, parameters.json, and tracks.json with the summary, CDFs and courses."""
        assignments = {
            "snapshot": self.tracking.route.paths["snapshot"],
            "track": self.assignments(),
        }
        write_csv(pd.DataFrame(assignments), folder / "assignments.csv")
        for name in ("clusters", "tracks", "snapshots"):
            write_csv(getattr(self, name), folder / f"{name}.csv")
        write_csv(parameter_rows(self.parameters), folder / "parameters.csv")
        (folder / "parameters.json").write_bytes(orjson.dumps(self.parameters, option=orjson.OPT_INDENT_2))
        ordered = self.clusters.sort_values("track", kind="stable")
        ends = np.cumsum(self.tracks["snapshots_seen"].to_numpy())[:-1]
        courses = {name: np.split(np.array(ordered[name]), ends) for name in ordered if name != "track"}
        tracks = [
            track | {"course": {name: parts[index] for name, parts in courses.items()}}
            for index, track in enumerate(self.tracks.to_dict("records"))
        ]
        document = {"summary": self.summary(with_cdf=True), "tracks": tracks}
        (folder / "tracks.json").write_bytes(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))


def report_tracks(
    paths: PathSet,
    options: ReportOptions,
    progress: Progress = ignore_progress,
    others: Mapping[str, PathSet] | None = None,
) -> TrackReport:
    """Track `paths`, then with `options.compare` again without the Kalman filter, then each of `others`.

    `options.step_m` serves only those of `others` that have no distances.
    """
    others = others or {}
    runs = [(paths, options), *((each, options) for each in others.values())]
    if options.compare:
        runs.append((paths, options.model_copy(update={"kalman": "off"})))
    reports = []
    for index, run in enumerate(runs):
        tracking = track_clusters(*run, progress_within(progress, index / len(runs), (index + 1) / len(runs)))
        own = options.model_dump(include={"step_m", "ranges_m", "absolute_delays"})
        if 0 < index <= len(others):
            own = {"step_m": options.step_m} if distances_covered_m(tracking.route, None) is None else {}
        reports.append(TrackReport.of(tracking, **own))
    first, *rest = reports
    without_filter = rest.pop() if options.compare else None
    return replace(first, without_filter=without_filter, other_routes=dict(zip(others, rest, strict=True)))
