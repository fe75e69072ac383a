"""Tables as CSV that a spreadsheet opens safely."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: pd.DataFrame | Iterable[Mapping[str, Any]], path: Path) -> None:
    """Write a frame, or one mapping per row. Text that a spreadsheet would run gets a leading apostrophe."""
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(list(table))
    texts = frame.select_dtypes(exclude=["number", "bool"]).map(_as_text)
    frame.assign(**{str(name): column for name, column in texts.items()}).to_csv(path, index=False)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
