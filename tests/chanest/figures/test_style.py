import os
import subprocess

import matplotlib as mpl
import pytest
from matplotlib.image import imread

import chanest
from chanest.figures.style import new_figure, save_figure
from tests.backends import program


def test_both_files_share_one_layout_and_one_drawing_each(tmp_path):
    figure, drawings = new_figure(4, 3), []
    axes = figure.subplots()
    axes.set_ylabel("three\nwhole\nlines")
    figure.canvas.mpl_connect("draw_event", drawings.append)
    save_figure(figure, tmp_path / "a")
    assert len(drawings) == 2
    assert axes.get_position().x0 > 0.15 and axes.get_position().x1 > 0.95
    assert imread(tmp_path / "a.png").shape[:2] == (480, 640)
    assert 'width="288pt"' in (tmp_path / "a.svg").read_text()


def labelled(label, stem):
    figure = new_figure(2, 1)
    figure.subplots().set_title(label)
    save_figure(figure, stem)
    return imread(f"{stem}.png")


@pytest.mark.filterwarnings("error:Glyph")
def test_a_chinese_label_is_drawn_in_an_installed_font(tmp_path):
    if (
        not subprocess.run([program("fc-list"), ":lang=zh"], capture_output=True).stdout
        and "CI" not in os.environ
    ):
        pytest.skip("no Chinese font is installed")
    assert (labelled("基线", tmp_path / "a") != labelled("模型", tmp_path / "b")).any()
    assert "<text" not in (tmp_path / "a.svg").read_text()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_character_that_no_font_has_stays_text_in_the_svg(tmp_path):
    labelled("\U0010fffd", tmp_path / "a")
    assert "\U0010fffd</text>" in (tmp_path / "a.svg").read_text()


def test_saving_a_sweep_leaves_the_users_settings_alone(tmp_path):
    channels = chanest.simulate(count=20, bs_rows=1, bs_columns=4, seed=1).channels
    chanest.sweep(channels, [{"method": "ls", "label": "$a^$"}], snr_db=[0]).save(tmp_path)
    assert mpl.rcParams["text.parse_math"] and not mpl.rcParams["axes.grid"]
