"""Turns an uploaded file into a dataset's array, in this process or in one of its own.

A parser can take thirty times a file's size in memory, and keep every other thread waiting while it does. A
process of its own stalls nothing, and can be weighed and killed. That process runs this module, with the
request as JSON on standard input and the answer as JSON on standard output.
"""

import subprocess
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from chanest import machine
from chanest.errors import ChanestError, InvalidInputError, LimitExceededError
from chanest.limits import Limits
from models_store.database import to_json
from models_store.datasets import channel_fields

if TYPE_CHECKING:
    from chanest.estimation.cost import Cost

Info = dict[str, Any]

_POLL_S = 0.05
_SLOWEST_BYTES_PER_S = 2**20
"""Reading may take a second for each so many bytes, beyond `max_work_seconds`."""
_ERRORS = {kind.__name__: kind for kind in (LimitExceededError, InvalidInputError, ChanestError)}
"""Each comes before its base class."""


def read_file(kind: str, fields: dict[str, Any], source: Path, target: Path, limits: Limits) -> Info:
    """Write the array to `target`, and return the dataset's info. `fields` are the reader's keywords."""
    from chanest.formats.channels import import_channels
    from chanest.formats.paths import import_paths
    from chanest.formats.patterns import import_pattern
    from chanest.formats.responses import import_responses

    if kind == "pattern":
        return import_pattern(source, target, limits=limits)
    if kind == "responses":
        return import_responses(source, target, limits=limits, **fields)
    if kind == "paths":
        return import_paths(source, target, limits=limits, **fields)
    imported = import_channels(source, target, limits=limits, **fields)
    return imported.summary | channel_fields(imported.geometry, imported.summary["shape"])


def read_file_apart(
    kind: str, fields: dict[str, Any], source: Path, target: Path, limits: Limits
) -> Generator["Cost", None, Info]:
    """`read_file` in a process whose memory is yielded many times a second. Closing this kills it."""
    from chanest.estimation.cost import Cost  # which the reader's own process should not wait for

    request, answer, errors = (target.with_name(f"reader.{name}") for name in ("in", "out", "err"))
    given = {"kind": kind, "fields": fields, "source": str(source), "target": str(target)}
    request.write_bytes(to_json(given | {"limits": limits.model_dump(include=set(Limits.model_fields))}))
    deadline = time.monotonic() + limits.max_work_seconds + source.stat().st_size / _SLOWEST_BYTES_PER_S
    with request.open("rb") as stdin, answer.open("wb") as stdout, errors.open("wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # Ctrl-C lets uploads under way finish
        )
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise LimitExceededError(
                    "Reading the file takes too long. Save it as .npy, or raise CHANEST_MAX_WORK_SECONDS."
                )
            yield Cost(machine.own_memory_bytes(process.pid))
            time.sleep(_POLL_S)
    finally:
        process.kill()
        process.wait()
    if process.returncode:
        last_words = errors.read_text(errors="replace")[-2000:]
        raise RuntimeError(f"The reader of an upload ended with status {process.returncode}: {last_words}")
    return _info_or_error(orjson.loads(answer.read_bytes()))


def _info_or_error(answer: dict[str, Any]) -> Info:
    if "errno" in answer:
        raise OSError(answer["errno"], answer["message"])
    if "error" in answer:
        raise _ERRORS[answer["error"]].from_json(answer)
    info: Info = answer["info"]
    return info


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    files = Path(request["source"]), Path(request["target"])
    try:
        return {"info": read_file(request["kind"], request["fields"], *files, Limits(**request["limits"]))}
    except ChanestError as error:
        name = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
        return {"error": name, **error.to_json()}
    except OSError as error:
        return {"errno": error.errno, "message": str(error)}


if __name__ == "__main__":
    sys.stdout.buffer.write(to_json(_answer(orjson.loads(sys.stdin.buffer.read()))))
