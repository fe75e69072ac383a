"""Lists of SNRs as people type them: -10,0,10 or -10 0 10, or in MATLAB's way as -10:5:20."""

import math
import re
from typing import Any

from typer.core import TyperCommand

from chanest.errors import InvalidInputError

OPTION_NAMES = ("--snr-db", "--snr")
MOST_POINTS = 1000


class SnrListCommand(TyperCommand):
    """Joins the numbers after --snr-db into one value, before -5 can be taken for an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for word in args:
            follows_option = bool(joined) and joined[-1].partition("=")[0] in OPTION_NAMES
            if follows_option and re.fullmatch(r"[\[\]\s,:.+−-]*\d[\[\]\s\d,:.+−-]*", word):
                joined[-1] += f" {word}" if "=" in joined[-1] else f"={word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)


def parse_snr_list(text: str) -> list[float]:
    words = re.findall(r"[^\s,;\[\]]+", text.replace("−", "-"))
    try:
        snrs_db = [snr_db for word in words for snr_db in _expand(*map(float, word.split(":")))]
    except (ValueError, ArithmeticError):
        snrs_db = []
    if not snrs_db:
        raise InvalidInputError(
            f"--snr-db must be a list such as -10,0,10, or first:step:last such as -10:5:20, not {text!r}."
        )
    return snrs_db


def _expand(*numbers: float) -> list[float]:
    if len(numbers) == 1:
        return list(numbers)
    first, step, last = (numbers[0], 1.0, numbers[1]) if len(numbers) == 2 else numbers
    steps = math.floor((last - first) / step + 1e-9)
    looks_like_python = len(numbers) == 3 and 0 < last < step  # first:last:step
    if looks_like_python or not 0 <= steps < MOST_POINTS:
        raise ValueError
    return [round(first + index * step, 9) for index in range(steps + 1)]
