"""Files as users' programs write them."""

import io

import h5py
import numpy as np
import scipy.io

from chanest.formats.channels import import_channels
from chanest.limits import Limits


def channels(*shape, dtype=np.complex128):
    rng = np.random.default_rng(0)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def imported(path, limits=None, **fields):
    """The stored channels and the import's result."""
    target = path.with_name("stored.out")
    result = import_channels(path, target, limits=limits or Limits(), **fields)
    return np.load(target), result


def npy_bytes(array):
    body = io.BytesIO()
    np.save(body, array)
    return body.getvalue()


def mat_bytes(variables, compressed=False):
    body = io.BytesIO()
    scipy.io.savemat(body, variables, do_compression=compressed)
    return body.getvalue()


def save_mat73(path, variables):
    """MATLAB's layout: a header block, reversed axes, complex records, text as uint16, structs as groups."""

    def put(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, member in value.items():
                put(item, field, member)
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        else:
            stored = np.ascontiguousarray(np.atleast_2d(value).T)
            kind = "single" if stored.real.dtype == np.float32 else "double"
            if np.iscomplexobj(stored):
                stored = stored.view([("real", stored.real.dtype), ("imag", stored.real.dtype)])
            item = group.create_dataset(name, data=stored, compression="gzip")
        item.attrs["MATLAB_class"] = np.bytes_(kind)

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save(path, **variables):
    """Write `variables` in the format that the name of `path` suggests."""
    if path.suffix == ".npy":
        np.save(path, *variables.values())
    elif path.suffix == ".npz":
        (np.savez_compressed if path.stem == "compressed" else np.savez)(path, **variables)
    elif path.stem == "v73":
        save_mat73(path, variables)
    elif path.suffix == ".mat":
        path.write_bytes(mat_bytes(variables, compressed=path.stem == "v7"))
    else:
        with h5py.File(path, "w") as file:
            file.update(variables)
    return path
