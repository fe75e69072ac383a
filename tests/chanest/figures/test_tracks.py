import numpy as np
import pandas as pd

import chanest
from chanest.figures.tracks import lifetime_figure, track_colours, tracks_figure
from chanest.paths import path_set
from chanest.tracking.report import TrackReport
from chanest.tracking.tracker import track_clusters
from tests.chanest.formats.cases import ROUTE


def test_a_lasting_track_shares_its_colour_with_no_other():
    colours = track_colours(pd.DataFrame({"last_snapshot": [300, *range(5, 300, 5)]}))
    assert colours[0] not in colours[1:]
    assert all(colours[1:] != colours[:-1])


def test_title_of_one_track():
    report = TrackReport.of(track_clusters(path_set(snapshot=0, delay_s=1e-7, power_db=0, aod_rad=0)))
    assert "of 1 track (" in tracks_figure(report).get_suptitle()


def test_tracks_carry_their_numbers():
    paths = path_set(snapshot=np.arange(9)[:, None], delay_s=[1e-7, 9e-7], power_db=[0, -3], aod_rad=[0, 1])
    delays, _, azimuths = tracks_figure(TrackReport.of(track_clusters(paths))).axes
    for axes in (delays, azimuths):
        assert [text.get_text() for text in axes.texts] == ["0", "1"]


def test_lifetimes_say_when_none_is_known():
    paths = path_set(snapshot=np.arange(9), delay_s=1e-7, power_db=0, aod_rad=0)
    (axes,) = lifetime_figure({"route": TrackReport.of(track_clusters(paths))}).axes
    assert "no lifetime is known" in axes.texts[0].get_text()


def test_the_tracks_of_a_short_route_are_lines_over_whole_snapshots():
    figure = tracks_figure(chanest.track(ROUTE[ROUTE.snapshot < 5]))
    delays = figure.axes[0]
    assert [len(line.get_xdata()) for line in delays.lines] == [5, 5]
    assert all(tick == round(tick) for tick in delays.get_xticks())
