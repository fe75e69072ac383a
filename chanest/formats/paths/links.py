"""A path set is one link. The field `select` picks it from a table that holds several."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.errors import InvalidInputError, Suggestion, concerning, refusal
from chanest.formats.containers.spelling import is_missing, parse_number
from chanest.formats.containers.stored import shown
from chanest.formats.left_out import LeftOut, first_few
from chanest.formats.names import is_plain
from chanest.formats.paths.columns import find_column, pairs, plain, reference
from chanest.formats.paths.tables import PathTable
from chanest.types import Array, Indices

_LINK = re.compile(
    "(paa_?)?([rt]x|receiver|transmitter|link|user|ue|ut|ms|terminal|vehicle|bs|gnb|enb|trp|ap|base_?station"
    "|site|sector|cell|route|run|scenario|antenna|ant|array|panel|beam|device|node|station|sta|drive"
    "|campaign|band|carrier|fc|freq|frequency|pol|polari[sz]ation)"
    "(_?(#|id|idx|index|no|nr|num|number|name|[mg]hz))?"
)


@dataclass(frozen=True)
class Selection:
    headers: Sequence[str]
    wanted: dict[int, str]
    """The value that a row must have, by column."""
    is_all: bool
    """Whether the rows count as one link, whatever they say."""

    @classmethod
    @concerning("select")
    def parse(cls, select: str | None, headers: Sequence[str]) -> Self:
        is_all = (select or "").strip().lower() == "all"
        wanted: dict[int, str] = {}
        for header, value in pairs(None if is_all else select, "select", "rx_id=1"):
            if wanted.setdefault(find_column(header, headers, "select"), _label(value)) != _label(value):
                raise InvalidInputError(f"The field select gives {shown(header)} twice. Keep one.")
        return cls(headers, wanted, is_all)

    @property
    def columns(self) -> list[int]:
        """The columns that must be read as labels."""
        links = [
            i for i, header in enumerate(self.headers) if not self.is_all and _LINK.fullmatch(plain(header))
        ]
        return sorted({*self.wanted, *links})

    @concerning("select")
    def applied(self, table: PathTable, snapshots: Array, left_out: LeftOut) -> PathTable:
        """The rows that are wanted. Refuses them if they are still of several links."""
        is_kept = np.ones(len(snapshots), bool)
        coded = {index: _coded(labels) for index, labels in table.labels.items()}
        for index, value in self.wanted.items():
            if index not in coded:
                raise InvalidInputError(
                    f"select names {shown(self.headers[index])}, which has no value for each path."
                )
            codes, names = coded[index]
            present = [names[code] for code in np.unique(codes[is_kept])]
            if value not in present:
                raise InvalidInputError(
                    f"select asks for {shown(value)} in {shown(self.headers[index])}, which has only "
                    f"{first_few(present, len(present))}."
                )
            is_kept &= codes == names.index(value)
        self._refuse_several_links(coded, snapshots, is_kept)
        if not self.is_all:
            _refuse_joined_tables(table, snapshots, is_kept)
        left_out.add("rows", int(np.count_nonzero(~is_kept)), "not selected")
        return table if is_kept.all() else table.only(np.flatnonzero(is_kept))

    def _refuse_several_links(
        self, coded: dict[int, tuple[Indices, list[str]]], snapshots: Array, is_kept: Array
    ) -> None:
        first: dict[int, str] = {}
        causes = []
        for index, (codes, names) in coded.items():
            rows = is_kept & np.array([bool(name) for name in names], bool)[codes]
            distinct = np.unique(codes[rows])
            # A ray tracer's route is one receiver for each snapshot.
            both = len(np.unique(snapshots[rows] + 1j * codes[rows]))
            if len(distinct) > 1 and not both == len(distinct) == len(np.unique(snapshots[rows])):
                first[index] = names[codes[np.argmax(is_kept)]]
                found = (names[code] for code in distinct)
                causes.append(f"{shown(self.headers[index])} is {first_few(found, len(distinct))}")
        if first:
            values = {
                index: value if is_plain(value) else "VALUE" for index, value in (self.wanted | first).items()
            }
            one = ",".join(f"{reference(self.headers, index)}={value}" for index, value in values.items())
            blanks = "For VALUE put the link's own." * ("VALUE" in values.values())
            ways = [
                Suggestion("select", one, "for the first", blanks),
                Suggestion("select", "all", "to merge them"),
            ]
            raise InvalidInputError(
                f"The table holds several links: {'; '.join(causes[:4])}.", suggestions=ways
            )


def _refuse_joined_tables(table: PathTable, snapshots: Array, is_kept: Array) -> None:
    """Refuse files that were joined end to end, since their snapshots would be laid over each other."""
    for row in table.after_headers:
        starts_again = snapshots[row] == snapshots[0] != snapshots[row - 1]
        if starts_again and is_kept[0] and is_kept[row]:
            raise refusal(
                f"In {table.place(row)}, the snapshots start again under a second header. Upload each table "
                "by itself, or number the snapshots on.",
                "select",
                {"all": "to merge them"},
            )


def _label(cell: object) -> str:
    """Normalise a label, so that 1, 1.0 and "1" are equal, as are "Car A" and car_a.

    A missing value gives "".
    """
    text = cell.decode("latin-1") if isinstance(cell, bytes) else str(cell)
    number = parse_number(text, float)
    if number is None:
        return re.sub(r"[\s,=]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())
    return "" if is_missing(text) or number != number else f"{number.real:.15g}"


def _coded(labels: Array) -> tuple[Indices, list[str]]:
    """Each row's index into the distinct labels, which are in the order of their first rows."""
    cells: dict[str, int] = {}
    rows = np.fromiter(
        (cells.setdefault(str(cell) if cell != cell else cell, len(cells)) for cell in labels.tolist()), int
    )
    names: dict[str, int] = {}
    codes = np.array([names.setdefault(_label(cell), len(names)) for cell in cells], int)
    return codes[rows], list(names)
