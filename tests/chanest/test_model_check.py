"""A model file from elsewhere is refused if it is damaged, huge or foreign."""

import io
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.limits import Limits
from chanest.model_check import check_model_file

RELEASED = Path(__file__).parents[1] / "released" / "format-2"


@pytest.fixture
def arrays():
    return dict(np.load(RELEASED / "full.npz"))


@pytest.fixture
def check(tmp_path):
    def check(content, **limits):
        if isinstance(content, bytes):
            (tmp_path / "model.npz").write_bytes(content)
        else:
            np.savez_compressed(tmp_path / "model.npz", **content)
        return check_model_file(tmp_path / "model.npz", Limits(**limits))

    return check


@pytest.mark.parametrize(
    ("name", "kind", "antennas"), [("full", "gmm", 16), ("cnn", "cnn", 16), ("slots", "wideband-gmm", 8)]
)
def test_a_sound_file_is_described(check, name, kind, antennas):
    found = check((RELEASED / f"{name}.npz").read_bytes())
    assert (found["kind"], found["info"]["antennas"]) == (kind, antennas)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("format_version"), "not a chanest model file"),
        (lambda arrays: arrays.pop("kind"), "damaged"),
        (lambda arrays: arrays.pop("eigenvalues"), "damaged"),
        (lambda arrays: arrays.update(format_version=99), "newer chanest"),
        (lambda arrays: arrays.update(kind="transformer"), "newer chanest"),
        (lambda arrays: arrays.update(geometry="[1"), "damaged"),
        (lambda arrays: arrays.update(weights=arrays["weights"][:3]), "damaged"),
        (lambda arrays: arrays.update(eigenvectors=arrays["eigenvectors"][:, :5]), "damaged"),
        (
            lambda arrays: arrays.update(eigenvalues=arrays["eigenvalues"] * np.nan),
            "'eigenvalues' holds a NaN",
        ),
        (lambda arrays: arrays.update(weights=np.array([{}])), "never unpickled"),
    ],
)
def test_arrays_that_make_no_model_are_refused(check, arrays, change, message):
    change(arrays)
    with pytest.raises(InvalidInputError, match=message):
        check(arrays)


def test_a_file_that_is_cut_off_or_has_a_wrong_byte_is_refused(check):
    whole = (RELEASED / "full.npz").read_bytes()
    middle = len(whole) // 2
    for content in (b"", b"antenna,re,im", whole[:middle], whole[:middle] + b"\0\1" + whole[middle + 2 :]):
        with pytest.raises(InvalidInputError, match="cut off or damaged"):
            check(content)


@pytest.mark.parametrize("limit", [{"max_antennas": 8}, {"max_components": 3}, {"max_model_bytes": 10_000}])
def test_the_limits_hold(check, arrays, limit):
    with pytest.raises(LimitExceededError, match=f"CHANEST_{next(iter(limit)).upper()}"):
        check(arrays, **limit)


@pytest.mark.parametrize(("member", "message"), [("zeros.npy", "once inflated"), ("zeros", "not a chanest")])
def test_what_inflates_past_the_limit_takes_no_memory(check, member, message):
    content = io.BytesIO((RELEASED / "full.npz").read_bytes())
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive, archive.open(member, "w") as file:
        np.save(file, np.zeros(2**22))
    tracemalloc.start()
    with pytest.raises(InvalidInputError, match=message):
        check(content.getvalue(), max_model_bytes=2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
