"""Lists of antennas, symbols, subcarriers or ports, as they are typed."""

from chanest.errors import InvalidInputError
from chanest.index_lists import entry_indices, list_entries

MOST_IN_A_RANGE = 2**16


def parse_indices(text: str | None, option: str) -> list[int] | None:
    """In the order in which they are typed."""
    if text is None:
        return None
    ranges = [entry_indices(entry) for entry in list_entries(text)]
    if not all(1 <= len(indices) <= MOST_IN_A_RANGE for indices in ranges):
        raise InvalidInputError(f"{option} must list whole numbers from 0, such as 0,2,4 or 0-3 or 0:2:46.")
    return [index for indices in ranges for index in indices]
