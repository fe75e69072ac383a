"""Small files that claim much are refused by a process whose memory and processor time are capped."""

import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from importlib.util import find_spec

import h5py
import numpy as np
import pytest

from chanest.errors import InvalidInputError
from tests.chanest.formats.cases import H, uploaded
from tests.chanest.formats.files import cells, mat_bytes, save, save_xlsx

CAPPED = """
import resource, sys
from pathlib import Path
import psutil, scipy.io
from chanest.errors import InvalidInputError
from chanest.limits import Limits
from tests.chanest.formats.cases import uploaded

most = psutil.Process().memory_info().data + 2**28
resource.setrlimit(resource.RLIMIT_DATA, (most, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
limits = Limits(max_body_bytes=2**24, max_decoded_bytes=2**26, max_json_bytes=2**22)
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        uploaded(path, "paths" if path.suffix == ".json" else "channels", limits)
    except InvalidInputError as error:
        print(path.name, error)
"""


def nested(value, depth):
    return nested(cells([value]), depth - 1) if depth else value


def many_cells(path):
    body = bytearray(mat_bytes({"H": cells([1.0])}))
    body[160:168] = struct.pack("<ii", 40_000, 40_000)
    packed = zlib.compress(body[128:])
    path.write_bytes(body[:128] + struct.pack("<II", 15, len(packed)) + packed)


def references(shape, make_target):
    def write(path):
        with h5py.File(path, "w") as file:
            cell = file.create_dataset("H", shape, h5py.ref_dtype, chunks=(1, 1))
            cell[0, 0] = make_target(file.create_group("#refs#"), cell).ref

    return write


def huge(group, cell):
    dataset = group.create_dataset("a", (10**9, 64), "c8", chunks=(16, 64))
    dataset[0] = np.ones(64, "c8")
    return dataset


def inflating_workbook(path):
    with zipfile.ZipFile(save_xlsx(path, H=[[1]]), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", bytes(2**25))


def netcdf_with(offset, number):
    def write(path):
        body = bytearray(save(path, H=H.real).read_bytes())
        body[offset : offset + 4] = struct.pack(">i", number)
        path.write_bytes(body)

    return write


def parquet(columns, **options):
    def write(path):
        import pyarrow as pa
        from pyarrow.parquet import write_table

        write_table(pa.table(columns(pa)), path, compression="zstd", **options)

    return write


def long_texts(pa):
    """One text of a megabyte, in each of a hundred thousand rows."""
    return {"re": pa.DictionaryArray.from_arrays(np.zeros(10**5, "i4"), ["1" * 2**20])}


CORNERS = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>'
SPARSE_GRID = "packet,subcarrier,re,im\n" + "".join(f"{n // 2},{n},1,2\n" for n in range(20_000))
FILES = {
    "deep-v7.mat": (lambda path: save(path, H=nested(H, 20)), "16 deep"),
    "v73.mat": (lambda path: save(path, H=nested(H, 20)), "16 deep"),
    "many.mat": (many_cells, "500,000 cells"),
    "many-v73.mat": (references((40_000, 40_000), lambda group, cell: cell), "500,000 cells"),
    "circle.mat": (references((1, 1), lambda group, cell: cell), "16 deep"),
    "huge-cell.mat": (references((1, 1), huge), "MAX_BODY_BYTES"),
    "mostly-empty.mat": (
        lambda path: save(path, H=cells([np.ones((300, 300), complex)] + [[]] * 2000)),
        "MAX_DECODED_BYTES",
    ),
    "corners.xlsx": (lambda path: save_xlsx(path, H=CORNERS), "far outside"),
    "inflating.xlsx": (inflating_workbook, "MAX_BODY_BYTES"),
    "long-name.nc": (netcdf_with(16, 2**31 - 1), "header is over"),
    "long-axis.nc": (netcdf_with(24, 2**31 - 1), "damaged"),
    "deep.json": (lambda path: path.write_text("[" * 500_000), "nested too deeply"),
    "sparse-grid.csv": (lambda path: path.write_text(SPARSE_GRID), "fill little"),
    "open-quote.csv": (lambda path: path.write_text('re,im\n1,2\n"' + "3,4\n" * 10**6), "never closed"),
    "ports.ts": (
        lambda path: path.write_text("[Version] 2.0\n# Hz S RI\n[Number of Ports] 999999999\n"),
        "10,000",
    ),
    "cut.s2p": (lambda path: path.write_text("# Hz S RI R 50\n1 0 0 1 1 0 0 0 0\n2 0 0 1\n"), "Touchstone"),
    "pickle.s2p": (lambda path: path.write_text("cos\nabort\n(tR."), "Touchstone"),
    "large.s1p": (lambda path: path.write_text("1 1 1\n" * 2**20), "MAX_JSON_BYTES"),
    "one-line.txt": (lambda path: path.write_text("1," * 2**23 + "1"), "longer than"),
}
if find_spec("pyarrow"):
    FILES |= {
        "rows.parquet": (parquet(lambda pa: {"re": pa.nulls(10**7, pa.int8())}), "MAX_DECODED_BYTES"),
        "group.parquet": (
            parquet(lambda pa: {"re": np.ones(2**22)}, use_dictionary=False, row_group_size=2**22),
            "MAX_BODY_BYTES",
        ),
        "texts.parquet": (
            parquet(long_texts, store_schema=False, dictionary_pagesize_limit=2**22),
            "Parquet",
        ),
        "lists.parquet": (parquet(lambda pa: {"csi": [[1, 2]]}), "holds lists"),
        "cut.parquet": (
            lambda path: path.write_bytes(b"PAR1" + bytes(99) + b"\xff\xff\xff\x7fPAR1"),
            "Parquet",
        ),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_files_past_a_limit_are_refused_within_the_caps(tmp_path, pytestconfig):
    for name, (write, _) in FILES.items():
        write(tmp_path / name)
    ended = subprocess.run(
        [sys.executable, "-c", CAPPED, tmp_path], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr[-2000:]
    refusals = dict(line.split(" ", 1) for line in ended.stdout.splitlines())
    assert {
        name: refusals.get(name) for name, (_, cause) in FILES.items() if cause not in refusals.get(name, "")
    } == {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["v5.mat", "a.nc", "a.csv"])
def test_random_damage_raises_nothing_but_a_refusal(tmp_path, name):
    path = tmp_path / name
    if name == "a.csv":
        path.write_text("packet,tone,re,im\n" + "".join(f"{n // 2},{n % 2},1.5,{n}\n" for n in range(6)))
    else:
        save(
            path,
            **(
                {"H": cells(list(H[:3, :2]))}
                if name == "v5.mat"
                else {"re": H[:3, :2].real, "im": H[:3, :2].imag}
            ),
        )
    whole, rng, read = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for _ in range(400):
        body = whole.copy()
        body[rng.integers(len(body), size=2)] = rng.choice([0, 1, 10, 34, 44, 255, rng.integers(256)], 2)
        body.tofile(path)
        with suppress(InvalidInputError):
            read += uploaded(path)[0].size > 0
    assert 0 < read < 400
