"""Printing. Results go to standard output and remarks to standard error, and all text stays plain text."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from chanest.errors import ChanestError

Row = Mapping[str, Any]

MOST_ROWS = 40

_SENTENCES = {"warnings": "Warning", "notes": "Note"}

# The server's messages name the way out in terms of its API.
_AS_COMMANDS = {
    r"GET /v1/models/([^/ ]+)/versions": r"`chanest models versions \1`",
    r"GET /v1/(datasets|models|jobs|presets)\b(?!/)": r"`chanest \1`",
    r"(?<=or one vector\. )Transpose it, without conjugating": "Give --axes antenna,sample",
    r"must be a list(?=[.;])": """write a JSON list, such as [0, 10] or ["a", "b"]""",
}


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it can neither steer a terminal nor fake a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def remark(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def report_error(error: BaseException) -> None:
    message = str(error)
    if isinstance(error, ChanestError):
        message = _with_options(error)
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename2 or error.filename}: {error.strerror}."
    elif isinstance(error, MemoryError):
        message = "This machine is out of memory. Use a smaller file."
    for pattern, command in _AS_COMMANDS.items():
        message = re.sub(pattern, command, message)
    remark(f"Error: {message}")


def _with_options(error: ChanestError) -> str:
    """The message, with its suggestions as the command's options."""
    if not error.suggestions:
        return str(error)
    ways = (
        f"--{each.field.replace('_', '-')}{f' {each.value}' * (each.value != 'true')} {each.note}"
        for each in error.suggestions
    )
    return " ".join([error.reason, f"Give {', or '.join(ways)}.", *error.blanks])


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e3 or abs(value) >= 1e6 else f"{value:.0f}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {as_text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        more = f", … ({len(value):,} in all)" if len(value) > 16 else ""
        return ", ".join(map(as_text, value[:16])) + more
    return "-" if value is None else str(value)


def say_table(rows: Sequence[Row], indent: str = "", align_right: bool = False) -> None:
    """Columns of numbers, or with `align_right` all but the first, are aligned to the right."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = []
    for position, name in enumerate(names):
        cells = [printable(text) for text in (name, *(as_text(row.get(name)) for row in rows))]
        is_numeric = all(isinstance(row.get(name), int | float | None) for row in rows)
        pad = str.rjust if is_numeric or (align_right and position) else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        say(indent + "  ".join(line).rstrip())


def say_fields(fields: Row, indent: str = "") -> None:
    """Any JSON object as indented lines, with its lists of objects as tables."""
    for name, value in fields.items():
        if value in (None, "", [], {}):
            continue
        if name in _SENTENCES and isinstance(value, list):
            for sentence in value:
                say(f"{indent}{_SENTENCES[name]}: {sentence}")
        elif isinstance(value, Mapping):
            say(f"{indent}{name}:")
            say_fields(value, indent + "  ")
        elif isinstance(value, list) and all(isinstance(row, Mapping) for row in value):
            say(f"{indent}{name}:")
            _say_rows(value, indent + "  ")
        else:
            say(f"{indent}{name}: {as_text(value)}")


def _say_rows(rows: Sequence[Row], indent: str) -> None:
    if all({"method", "snr_db", "nmse_db"} <= row.keys() for row in rows) and (
        len({(_estimator(row), row["snr_db"]) for row in rows}) == len(rows)
    ):
        return say_nmse(rows, indent)
    flat = [{name: cell for name, cell in row.items() if not isinstance(cell, list | dict)} for row in rows]
    say_table(flat[:MOST_ROWS], indent)
    if len(rows) > MOST_ROWS:
        say(f"{indent}… and {len(rows) - MOST_ROWS:,} more rows, which --json shows")


def say_nmse(rows: Iterable[Row], indent: str = "") -> None:
    """One line for each estimator, and one column for each SNR."""
    lines: dict[str, dict[str, str]] = {}
    for row in rows:
        line = lines.setdefault(_estimator(row), {"NMSE in dB, at an SNR of": _estimator(row)})
        line[f"{row['snr_db']:g} dB"] = "-" if row["nmse_db"] is None else f"{row['nmse_db']:.2f}"
    say_table(list(lines.values()), indent, align_right=True)


def _estimator(row: Row) -> str:
    return str(row.get("label") or row["method"])
