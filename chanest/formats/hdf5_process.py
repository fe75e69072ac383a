"""The program that hdf5.py runs: `hdf5_process.py FILE MAX_ARRAYS MAX_DEPTH`.

It prints one line of JSON that lists the file's datasets. Then, for each input line [dataset, target], it
writes the dataset to target as .npy and prints a line. On any damage it just ends. It imports nothing of
chanest, so that it starts quickly and from any folder.
"""

import faulthandler
import itertools
import json
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import h5py
import numpy as np
import psutil

BLOCK_BYTES = 2**24
MAX_TEXT_CHARACTERS = 2**16
FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}
FILTERS |= {h5py.h5z.FILTER_SZIP, h5py.h5z.FILTER_NBIT, h5py.h5z.FILTER_SCALEOFFSET}
NUMBER_CLASSES = {"", "double", "single", "logical"} | {
    f"{u}int{8 << n}" for u in ("", "u") for n in range(4)
}


def main(path: str, max_arrays: int, max_depth: int) -> None:
    with bounded(0):
        file = h5py.File(path, "r", locking=False)
        datasets = []
        for count, (name, item) in enumerate(walk(file, "", set()), start=1):
            if count > max_arrays or name.count("/") > max_depth:
                refuse(count=count, depth=name.count("/"))
            if isinstance(item, h5py.Dataset):
                datasets.append({"path": name, **describe(name, item)})
    print(json.dumps({"datasets": datasets}), flush=True)
    for line in sys.stdin:
        name, target = json.loads(line)
        export(file[name], target)
        print("{}", flush=True)


def refuse(**answer: Any) -> NoReturn:
    print(json.dumps(answer), flush=True)
    sys.exit()


@contextmanager
def bounded(data_bytes: int) -> Iterator[None]:
    """End the process if a step on `data_bytes` takes far more time or memory than it should."""
    if sys.platform == "linux":
        import resource

        most, hard = psutil.Process().memory_info().data + 2**27 + 4 * data_bytes, resource.RLIM_INFINITY
        if resource.getrlimit(resource.RLIMIT_DATA)[1] == hard:
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.dump_traceback_later(15 + data_bytes / 2**21, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


def walk(group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Every link's name and target. Soft links only rename what is listed anyway, and are not followed."""
    seen.add(group.id)
    for key in group:
        if key in ("#refs#", "#subsystem#"):  # where MATLAB keeps the insides of cells and objects
            continue
        link = group.get(key, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            refuse(path=prefix + key, outside="an external link")
        item = group[key] if isinstance(link, h5py.HardLink) else None
        yield prefix + key, item
        if isinstance(item, h5py.Group) and item.id not in seen and "MATLAB_sparse" not in item.attrs:
            yield from walk(item, f"{prefix}{key}/", seen)


def describe(name: str, dataset: Any) -> dict[str, Any]:
    settings = dataset.id.get_create_plist()
    if settings.get_layout() == h5py.h5d.VIRTUAL:
        refuse(path=name, outside="a virtual dataset")
    if settings.get_external_count():
        refuse(path=name, outside="a dataset with external storage")
    if {settings.get_filter(index)[0] for index in range(settings.get_nfilters())} - FILTERS:
        return {"holds": "values compressed by a plugin, where gzip would do"}
    label = dataset.attrs.get("MATLAB_class", "")
    matlab_class = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    from_octave = "OCTAVE_NEW_FORMAT" in dataset.parent.attrs  # which reverses the axes as MATLAB does
    dtype, entry = dataset.dtype, {"matlab": bool(matlab_class) or from_octave}
    if dataset.shape is None or dataset.attrs.get("MATLAB_empty"):
        return entry | ({"text": ""} if matlab_class == "char" else {"shape": [0, 0], "dtype": "f8"})
    if matlab_class == "char" and dataset.size <= MAX_TEXT_CHARACTERS and dtype.kind == "u":
        rows = np.atleast_2d(dataset[()]).T.astype("<u2")
        lines = [row.tobytes().decode("utf-16-le", errors="replace").rstrip() for row in rows]
        return entry | {"text": lines[0] if len(lines) == 1 else lines}
    if matlab_class not in NUMBER_CLASSES:
        return {"holds": "a MATLAB cell array or object"}
    if any(dtype[field].kind not in "iuf" for field in dtype.names or ()) or not (
        dtype.names or dtype.kind in "biufc"
    ):
        return {"holds": "values that are not numbers"}
    size = math.prod(dataset.shape)
    if size and not dataset.id.get_storage_size():
        return {"holds": f"no values, although it claims the shape {dataset.shape}"}
    fields = {"fields": [(field, dtype[field].str) for field in dtype.names]} if dtype.names else {}
    sizes = {
        "bytes": size * dtype.itemsize,
        "chunk_bytes": math.prod(dataset.chunks or (0,)) * dtype.itemsize,
    }
    return entry | fields | sizes | {"shape": dataset.shape, "dtype": dtype.str}


def export(dataset: Any, target: str) -> None:
    """Copy in blocks of whole chunks, so that each chunk is inflated once."""
    dtype = dataset.dtype
    plain = np.dtype([(field, dtype[field].str) for field in dtype.names] if dtype.names else dtype.str)
    np.lib.format.open_memmap(target, "w+", plain, dataset.shape)
    block = list(dataset.chunks or [1] * dataset.ndim)
    for axis in reversed(range(dataset.ndim)):
        room = min(BLOCK_BYTES // dtype.itemsize // math.prod(block), -(-dataset.shape[axis] // block[axis]))
        block[axis] *= max(room, 1)
    starts = (range(0, size, step) for size, step in zip(dataset.shape, block, strict=True))
    for corner in itertools.product(*starts):
        index = tuple(slice(start, start + step) for start, step in zip(corner, block, strict=True))
        with bounded(math.prod(block) * dtype.itemsize):
            np.load(target, mmap_mode="r+")[index] = dataset[index]


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
