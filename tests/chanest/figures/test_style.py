from matplotlib.image import imread

from chanest.figures.style import new_figure, save_figure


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
