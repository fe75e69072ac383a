"""What the names of variables, columns and axes say about them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from chanest.quantities import HERTZ, SECONDS
from chanest.types import Array

_AXIS_WORDS = {
    "sample": "sample|snapshot|packet|pkt|frame|t|time(stamp)?|sweep|measurement|position|user|ue|drop|batch",
    "antenna": "antenna|ant|element|port|[rt]x(_?(ant|antenna|port))?",
    "symbol": "(ofdm_)?(symbol|sym)",
    "subcarrier": "sub_?carrier|sc|tone|bin|f|freq|frequency|frequencies",
    "tap": "((excess|rel|relative|normali[sz]ed|path|tap)_)*(tap|delay|lag|tau)",
}
_COUNTING = "s?(_?(id|idx|index|no|nr|num|number|[kmg]?hz|[munp]?s))?"
_PART_WORDS = (("real|re", "imaginary|imag|im"), ("i", "q"))
_MEANINGS = {
    "deg": "deg(rees?)?",
    "rad": "rad(ians?)?",
    "phase": "phases?|pha?|ang(le)?|arg",
    "loss": "(path)?loss|att(enuation)?",
    "db": "db[mwv]?|log_?mag",
    "power": "power|pwr|pdp|mw",
    "amplitude": "mag(nitude)?s?|amp(l|litude)?s?|abs|lin(ear)?",
}
"""The words that say what a value is. If a name has the words of several meanings, the first counts."""


def words(name: str) -> list[str]:
    """Split a name such as `PathLoss (dB)` into path, loss, db.

    An unknown character stays within its word.
    """
    spelled = re.sub("[°º˚]", " deg ", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
    spelled = unicodedata.normalize("NFKC", spelled).casefold().replace("μ", "u")
    return re.findall(r"[^\s_()\[\]{}/,;:.'\"-]+", spelled)


def is_plain(name: str) -> bool:
    """Whether `name` can stand in a suggestion as it is."""
    return bool(re.fullmatch(r"[A-Za-z0-9_./+-]{1,60}", name))


def axis_named(name: str) -> str:
    """The axis that a column or a dimension of this name counts along, or ""."""
    plain = "_".join(words(name))
    return next(
        (axis for axis, known in _AXIS_WORDS.items() if re.fullmatch(f"({known}){_COUNTING}", plain)), ""
    )


def unit_named(name: str, labels: Array | None = None) -> float | None:
    """In Hz or seconds, the unit that ends a name such as `Freq (MHz)`, or the one that `labels` imply."""
    match = re.search(r"([kmgt]?hz|(?<=[_\d])[munp]?s)$", "_".join(words(name)))
    return (
        (HERTZ | SECONDS)[match[1]]
        if match
        else None
        if labels is None or 1e-4 < abs(labels).max() < 1e8
        else 1.0
    )


def meaning_named(name: str) -> str:
    """The key of `_MEANINGS` that `name` suggests, or ""."""
    plain = "_".join(words(name))
    return next((m for m, word in _MEANINGS.items() if re.search(f"(?<![a-z])({word})(?![a-z])", plain)), "")


def units_named(names: Sequence[str], is_complex: bool) -> tuple[str, ...]:
    """What the names of a value's one number, or of its magnitude and phase, say of them."""
    is_known = not is_complex and (len(names) == 1 or polar_pairs(names) == {0: 1})
    return tuple(map(meaning_named, names)) if is_known else ()


def polar_pairs(names: Sequence[str]) -> dict[int, int]:
    """For each magnitude among `names`, the phase that has the same rest of the name."""
    found: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, name in enumerate(names):
        if meaning := meaning_named(name):
            rest = re.sub(f"(?<![a-z])({'|'.join(_MEANINGS.values())})(?![a-z])|_", "", "_".join(words(name)))
            found[rest][meaning in ("deg", "rad", "phase")].append(index)
    return {
        a: b for both in found.values() if len(both[0]) == len(both[1]) for a, b in zip(*both, strict=True)
    }


def parts_by_name(names: Sequence[str]) -> dict[str, tuple[list[int], list[int]]]:
    """The real and the imaginary parts among `names`, by the rest of the name. Empty if none pair up."""
    spelled = [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^H)(?=[a-z])", "_", name).lower() for name in names]
    for part_words in _PART_WORDS:
        found: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index, name in enumerate(spelled):
            for part, word in enumerate(part_words):
                rest, count = re.subn(rf"(?<![a-z])({word})(?![a-z])", "", name, count=1)
                if count:
                    found[re.sub(r"[\W_]+", " ", rest).strip()][part].append(index)
                    break
        if any(real and imaginary for real, imaginary in found.values()):
            return found
    return {}
