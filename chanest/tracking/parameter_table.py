"""A route's statistics in the form of TR 38.901's table 7.5-6, under the names that `simulate` takes."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from chanest.errors import InvalidInputError
from chanest.simulation.tables import LARGE_SCALE_ORDER, SPEED_OF_LIGHT_MPS
from chanest.tracking.options import ReportOptions
from chanest.tracking.route import Route
from chanest.tracking.series import Estimate, Series, line_through
from chanest.tracking.tables import distances_covered_m
from chanest.types import Reals

_SPREADS = {"DS": "delay_spread_s", "ASD": "aod_spread_deg", "ASA": "aoa_spread_deg"}
_SPREADS |= {"ZSD": "eod_spread_deg", "ZSA": "eoa_spread_deg"}
_NO_SPREAD = {"DS": 1e-13, "angle": 1e-4}  # up to which a spread is rounding, in seconds and degrees
_HEARD_DB = 25.0  # a path this far below the strongest can be the first
_LEAST_K_DB, _ONE_STATE = -3.0, 0.8
"""A snapshot is LOS if its first path has this K factor in dB. A route has a state if this share of its
snapshots has it."""
_LEAST_RANGE_RATIO = 1.5
_LASTING_SNAPSHOTS = 3


def parameter_table(
    route: Route,
    snapshots: pd.DataFrame,
    clusters: pd.DataFrame,
    tracks: pd.DataFrame,
    options: ReportOptions,
) -> dict[str, Any]:
    """JSON values. `intervals` has the same keys as the table, and `left_out` says why one is missing."""
    table = _Table()
    series = _spreads(snapshots)
    for name, each in series.items():
        table.add(f"lg_{name.lower()}_mean", each.mean(), "Fewer than three snapshots have this spread.")
        table.add(f"lg_{name.lower()}_std", each.deviation())
    series |= _k_factor(table, route, snapshots) | _path_loss(table, route, options)
    ordered = [(name, series[name]) for name in LARGE_SCALE_ORDER if name in series]
    for (first, one), (second, two) in combinations(ordered, 2):
        table.add(f"correlation.{first}-{second}", one.correlation(two))
    if (covered_m := distances_covered_m(route, options.step_m)) is None or len(route) < 2:
        table.left_out["distance_m"] = "The snapshots' distances are unknown. Give step_m."
    else:
        for name, each in ordered:
            steps = each.decorrelation_steps()
            metres = steps and Estimate(*(float(part * covered_m[-1] / (len(route) - 1)) for part in steps))
            table.add(f"distance_m.{name}", metres, "The route is too short for it, or its steps too long.")
    _clusters(table, snapshots, clusters, tracks)
    return table.values | {"intervals": table.intervals, "left_out": table.left_out}


def parameter_rows(table: dict[str, Any]) -> pd.DataFrame:
    """A row for each number of a `parameter_table`, with its interval."""
    values, intervals = (pd.json_normalize(each).to_dict("records") for each in (table, table["intervals"]))
    rows = [(name, values[0][name], *ends) for each in intervals for name, ends in each.items()]
    return pd.DataFrame(rows, columns=["parameter", "value", "low", "high"])


class _Table:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.intervals: dict[str, Any] = {}
        self.left_out: dict[str, str] = {}

    def add(
        self, name: str, estimate: Estimate | None, why: str = "Too few snapshots are independent."
    ) -> None:
        """Add an estimate to the table, or else `why` it is missing.

        A dot in `name` separates a section from its key.
        """
        section, _, key = name.rpartition(".")
        if estimate is None:
            self.left_out[name] = why
            return
        for whole, entry in ((self.values, estimate.value), (self.intervals, list(estimate[1:]))):
            (whole.setdefault(section, {}) if section else whole)[key] = entry


def _spreads(snapshots: pd.DataFrame) -> dict[str, Series]:
    """The common logarithm of each spread that the paths have, in seconds or degrees."""
    series = {}
    for name, column in _SPREADS.items():
        if column in snapshots:
            spreads = snapshots[column].where(snapshots[column] > _NO_SPREAD.get(name, _NO_SPREAD["angle"]))
            series[name] = Series(np.log10(spreads.to_numpy()))
    return series


def _first_delays_s(route: Route) -> Reals:
    """The delay of each snapshot's first path, (snapshot,)."""
    strongest = route.shares[route.starts[:-1]][route.snapshot_indices()]
    delays_s = np.where(route.shares > strongest * 10 ** (-_HEARD_DB / 10), route.per_path("delay_s"), np.inf)
    return np.asarray(np.minimum.reduceat(delays_s, route.starts[:-1]))


def _k_factor(table: _Table, route: Route, snapshots: pd.DataFrame) -> dict[str, Series]:
    k_db = snapshots["k_factor_db"].to_numpy()
    is_first = route.per_snapshot("delay_s") - _first_delays_s(route) <= snapshots["delay_spread_s"] / 10
    share = np.mean(is_first & ~(k_db < _LEAST_K_DB))
    if not 1 - _ONE_STATE < share < _ONE_STATE:
        table.values["line_of_sight"] = "los" if share > 0.5 else "nlos"
    else:
        table.left_out["line_of_sight"] = (
            f"{share:.0%} of the snapshots are LOS. Track each state on its own."
        )
    if share < _ONE_STATE:
        table.left_out["k_mean_db"] = "The first path does not dominate throughout."
        return {}
    table.add("k_mean_db", (series := Series(k_db)).mean(), "Fewer than three snapshots have several paths.")
    table.add("k_std_db", series.deviation())
    return {"K": series}


def _path_loss(table: _Table, route: Route, options: ReportOptions) -> dict[str, Series]:
    """loss = path_loss_1m_db + 10 × path_loss_exponent × lg(range) − shadowing"""
    ranges_m = _ranges_m(route, options)
    if ranges_m is None or len(route) < 5 or ranges_m.max() < _LEAST_RANGE_RATIO * ranges_m.min():
        table.left_out["path_loss_exponent"] = (
            "The ranges are unknown. Give ranges_m, or absolute_delays."
            if ranges_m is None
            else f"It needs five snapshots, and ranges that differ by a factor of {_LEAST_RANGE_RATIO}."
        )
        return {}
    intercept, exponent, left = line_through(10 * np.log10(ranges_m), -route.power_db)
    table.add("path_loss_1m_db", intercept)
    table.add("path_loss_exponent", exponent)
    table.add("shadowing_db", left.deviation())
    return {"SF": Series(-left.values)}


def _ranges_m(route: Route, options: ReportOptions) -> Reals | None:
    numbers = route.per_snapshot("snapshot")
    if options.absolute_delays:
        if (delays_s := _first_delays_s(route)).min() <= 0:
            raise InvalidInputError(
                "absolute_delays needs times of flight, but a snapshot's first path has no positive delay.",
                fields=["absolute_delays"],
            )
        return SPEED_OF_LIGHT_MPS * delays_s
    if not options.ranges_m:
        return None
    every_number = np.unique(route.paths["snapshot"])
    for listed in (numbers, every_number):
        if len(options.ranges_m) == len(listed):
            return np.asarray(np.array(options.ranges_m)[np.searchsorted(listed, numbers)])
    raise InvalidInputError(
        f"ranges_m has {len(options.ranges_m):,} entries for {len(every_number):,} snapshots.",
        fields=["ranges_m"],
    )


def _clusters(table: _Table, snapshots: pd.DataFrame, clusters: pd.DataFrame, tracks: pd.DataFrame) -> None:
    """Add the mean number of clusters, and their RMS spreads weighted by power."""
    lasting = tracks["track"][tracks["snapshots_seen"] >= _LASTING_SNAPSHOTS]
    if clusters["power_share"][clusters["track"].isin(lasting)].sum() < 0.8 * len(snapshots):
        table.left_out["clusters"] = "The clusters do not last from one snapshot to the next."
        return
    table.add("clusters", Series(snapshots["clusters"].to_numpy(float)).mean(least=0))
    several = clusters[clusters["paths"] > 1]
    powers = several.groupby("snapshot")["power_share"].sum().reindex(snapshots["snapshot"])
    for name, column in _SPREADS.items():
        if column in clusters:
            sums = (several[column] * several["power_share"]).groupby(several["snapshot"]).sum()
            spreads = (sums.reindex(powers.index) / powers).to_numpy() * (1e9 if name == "DS" else 1)
            key = f"cluster_{name.lower()}_{'ns' if name == 'DS' else 'deg'}"
            table.add(key, Series(spreads).mean(least=0), "Too few clusters have more than one path.")
