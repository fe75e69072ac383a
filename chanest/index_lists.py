"""Reads lists of indices as people type them: 0,3-5, or in MATLAB's way 3:5 and 0:2:6."""

import re


def list_entries(text: str) -> list[str]:
    """The numbers and ranges of a list, each as one word."""
    return re.findall(r"[^\s,;\[\]()]+", re.sub(r" ?(-|–|\.\.) ?", "-", text))


def entry_indices(entry: str) -> range:
    """Those that one entry names, with both ends of a range. Empty if it is no number or rising range."""
    match = re.fullmatch(r"(\d{1,9})(?:(?:-|:|:([1-9]\d{0,8}):)(\d{1,9}))?", entry)
    return range(int(match[1]), int(match[3] or match[1]) + 1, int(match[2] or 1)) if match else range(0)
