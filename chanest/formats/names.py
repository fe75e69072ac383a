"""What the names of variables, columns and axes say about them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

_AXIS_WORDS = {
    "sample": "sample|snapshot|packet|pkt|frame|t|time(stamp)?|sweep|measurement|position|user|ue|drop|batch",
    "antenna": "antenna|ant|element|port|[rt]x(_?(ant|antenna|port))?",
    "symbol": "(ofdm_)?(symbol|sym)",
    "subcarrier": "sub_?carrier|sc|tone|bin|f|freq|frequency|frequencies",
    "tap": "tap|delay|lag|tau",
}
_COUNTING = "s?(_?(id|idx|index|no|nr|num|number|[kmg]?hz|[mun]?s))?"
_PART_WORDS = (("real|re", "imaginary|imag|im"), ("i", "q"))


def words(name: str) -> list[str]:
    """`PathLoss (dB)` as path, loss, db. A character that is not understood stays within its word."""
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


def parts_by_name(names: Sequence[str]) -> list[tuple[list[int], list[int]]]:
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
            return list(found.values())
    return []
