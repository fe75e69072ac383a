"""`chanest.track`: what the track job finds, without a server."""

from collections.abc import Mapping

import numpy as np

from chanest.errors import InvalidInputError
from chanest.formats.paths.inputs import PathsLike, as_path_set
from chanest.keywords import checked
from chanest.tracking.options import ReportOptions
from chanest.tracking.report import TrackReport, report_tracks


def track(
    paths: PathsLike,
    *,
    variable: str | None = None,
    columns: str | None = None,
    units: str | None = None,
    compare_with: Mapping[str, PathsLike] | None = None,
    **fields: object,
) -> TrackReport:
    """Find the clusters along a route, and follow them with a Kalman filter (Wang, Zhang and Yu, 2019).

    Args:
        paths: A table with a row for each path, and its snapshot, delay, power and angles under headers such
            as `delay_ns` and `aod_deg`. It may be a file, a DataFrame, a dict of columns, a record array, or
            the `paths` of a simulation or an extraction.
        variable: Which struct or matrix to read, if the file holds several.
        columns: The meaning of headers that are not the standard ones: "delay=tau,aod=phi_tx".
        units: The units of headers that name none: "delay=ns,angles=deg".
        compare_with: Other routes, as a dict from names to tables with standard headers. They are tracked
            with the same options, and reported as `other_routes`.
        **fields: The track job's other fields in docs/fields.md, such as `step_m` and `max_gap`. `seed` has
            no effect, since nothing is random.

    Returns:
        A `TrackReport`, with the pandas tables `clusters`, `tracks` and `snapshots`. Its `assignments()` is
        the track of each row, (path,), and its `summary()` is the job's result. Its `parameters` go
        into `chanest.simulate`.

    Raises:
        InvalidInputError: A field is unknown or out of range, or the table cannot be read as paths.

    Example:
        Two clusters of five paths each drift through 40 snapshots.

        >>> import numpy as np
        >>> snapshot, cluster, _ = np.indices((40, 2, 5)).reshape(3, -1)
        >>> scatter = np.random.default_rng(0).standard_normal((2, 400))
        >>> paths = {
        ...     "snapshot": snapshot,
        ...     "delay_ns": 100 + 200 * cluster + 0.2 * snapshot + 3 * scatter[0],
        ...     "aod_deg": -30 + 70 * cluster + 0.1 * snapshot + 2 * scatter[1],
        ...     "power_db": -80 - 3 * cluster,
        ... }
        >>> report = chanest.track(paths, step_m=0.25)
        >>> report.tracks["lifetime_m"].tolist()
        [10.0, 10.0]
    """
    fields.pop("seed", None)
    if (ranges_m := fields.get("ranges_m")) is not None:
        fields["ranges_m"] = np.ravel(np.asarray(ranges_m)).tolist()
    options = checked(ReportOptions, fields)
    if not isinstance(compare_with, Mapping | None):
        raise InvalidInputError(
            'compare_with gives each route a name: {"NLOS": "route.csv"}.', fields=["compare_with"]
        )
    others = {name: as_path_set(each) for name, each in (compare_with or {}).items()}
    return report_tracks(
        as_path_set(paths, variable=variable, columns=columns, units=units), options, others=others
    )
