import io

import numpy as np
import orjson
import pandas as pd
import pytest

from chanest.errors import InvalidInputError
from chanest.formats.paths import paths_csv
from chanest.tracking.api import track
from tests.synthetic_routes import Recipe, synthetic_route

ROUTE = synthetic_route(Recipe(snapshots=30, paths=30))
CSV = b"".join(paths_csv(ROUTE))


def test_a_call_gives_what_the_job_gives(api, tmp_path):
    (file := tmp_path / "route.csv").write_bytes(CSV)
    api.upload("route", CSV, "route.csv", kind="paths")
    fields = {"compare": True, "step_m": 0.5, "max_gap": 2, "seed": 1}
    job, report = api.run(kind="track", dataset="route", **fields), track(file, **fields)
    assert orjson.loads(orjson.dumps(report.summary(), option=orjson.OPT_SERIALIZE_NUMPY)) == job["result"]
    assert job["result"]["without_filter"]["tracks"] == len(report.without_filter.tracks)
    assigned = pd.read_csv(io.BytesIO(api.artifact(job, "assignments.csv")))
    assert np.array_equal(report.assignments(), assigned["track"])


def test_every_form_of_a_table_gives_the_same_tracks():
    table, expected = pd.read_csv(io.BytesIO(CSV)), track(ROUTE).assignments()
    assert expected.max() > 0
    for paths in (table.assign(remark="text"), table.to_records(index=False), table.to_dict("list")):
        assert np.array_equal(track(paths).assignments(), expected)
    renamed = table.rename(columns={"aod_deg": "phi"})
    assert np.array_equal(track(renamed, columns="aod=phi", units="aod=deg").assignments(), expected)


@pytest.mark.parametrize(
    ("paths", "fields", "message"),
    [
        (ROUTE, {"compare": True, "kalman": "off"}, "cannot be 'off'"),
        (ROUTE, {"maxgap": 1}, "the nearest is max_gap"),
        (ROUTE, {"step_m": 0}, "step_m"),
        (np.ones((5, 4)), {}, "named columns"),
        ({"snapshot": [0, 1], "delay_ns": [1, 2], "aod_deg": [0, 0]}, {}, "power"),
    ],
)
def test_refusals(paths, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        track(paths, **fields)


def test_a_compared_route_keeps_its_own_distances():
    bare = {"snapshot": np.arange(10), "delay_ns": np.full(10, 100), "power_db": np.full(10, -80)}
    bare["aod_deg"] = np.full(10, 30)
    others = {"measured": bare | {"distance_m": 2.0 * np.arange(10)}, "bare": bare}
    report = track(bare, step_m=0.1, compare_with=others)
    lifetimes_m = [each.tracks["lifetime_m"][0] for each in (report, *report.other_routes.values())]
    assert lifetimes_m == pytest.approx([1, 20, 1])
