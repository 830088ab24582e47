"""The categories of one column, and which of them a value is."""

import copy
import re
import unicodedata
from collections.abc import Hashable, Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from cknn._errors import InvalidDataError
from cknn._input.times import TIMES, parse_time, time_of
from cknn._types import Data

UNSEEN = -1
# Numbers as files spell them: 1,234.5, (12), $3, 45 %, 1e-3, 12:30.
SPELT_NUMBER = re.compile(
    r"[\s'(+\-\u2212$€£¥]*[.,]?\d(?!.*, )[\d\s.,'\u2019]*(e[+-]?\d+)?[\s%$€£¥)\-]*"
    r"|\s*\d\d?(:\d\d){1,2}(\.\d+)?[.\sapm]*",
    re.IGNORECASE,
)
# Dates likewise: 31/01/2024, 01.02.24 10:00, 31 Jan 2024, January 31, 2024.
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
SPELT_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/])\d\d?\3(\d\d){1,2}"
    r"|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d)([ t,].*)?\s*"
    rf"|\s*(\d\d?[ \-.]+{MONTH}|{MONTH}\.? \d\d?)[ \-,.]+\d{{2,4}}.*",
    re.IGNORECASE,
)
MOST_NUMBERED_LEVELS = 20  # grades, floors and playing cards have fewer, and measurements more
SAMPLED_LEVELS = 200


def _key(value: Any) -> Hashable:
    """What all the ways of holding one category have in common."""
    if isinstance(value, str):
        return unicodedata.normalize("NFKC", value).strip()
    if type(value) in (int, float, bool):
        return value  # type: ignore[no-any-return]
    if isinstance(value, Decimal | np.floating):
        return int(value) if np.isfinite(float(value)) and value == int(value) else float(value)
    return time_of(value) or value


def _likeness(key: Hashable) -> Hashable:
    """What a category has in common with its other spellings or precisions, if it can have any."""
    if isinstance(key, str):
        return key.casefold().rstrip(".")
    return float(np.float32(key)) if isinstance(key, float) and key % 1 > 0 else None


def _kind(key: Hashable) -> object:
    """Categories of different kinds are never equal, so mixing them up would match nothing."""
    if isinstance(key, tuple) and key and key[0] in TIMES:
        return key[0]
    return "text" if isinstance(key, str) else "other"


def _is_whole(key: Hashable) -> bool:
    is_number = isinstance(key, int | float | np.integer) and not isinstance(key, bool)
    return is_number and key % 1 == 0  # type: ignore[operator]


class Levels:
    """The categories, each of which has its place as its code. They never change.

    `extended` shares the lists and dicts, so that adding a category costs the same however many
    there are. Each instance therefore ignores any code from its own length on.
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._values: list[Any] = []
        self._codes: dict[Hashable, int] = {}
        self._alike: dict[Hashable, list[int]] = {}  # the codes that have each likeness
        self._kinds: frozenset[object] = frozenset()
        # Its key is the length of the longest instance, which only one thread can `pop`.
        self._longest: dict[int, bool] = {}
        self._has_numerals = self._has_leading_zeros = False  # text such as "7", and as "07"
        self.has_twins = False  # whether two levels have one likeness
        self._append(values)

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Levels":
        """Sorted, so that a drawn vote goes to the smallest, whatever the rows' order."""
        values = [*values]
        with suppress(TypeError):
            values = sorted(values)
        return cls().extended(values)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, code: int) -> Any:
        return self._values[range(self._length)[code]]

    def tolist(self) -> list[Any]:
        return self._values[: self._length]

    def extended(self, values: Iterable[Any]) -> "Levels":
        """These levels, followed by any of the values that is not yet among them."""
        new: dict[Hashable, Any] = {}
        for value in values:
            if self.exactly(key := _key(value)) == UNSEEN:
                new.setdefault(key, value)
        if not new:
            return self
        # If other levels were appended first, as by an update that failed, the lists are theirs.
        longer = copy.copy(self) if self._longest.pop(len(self), False) else Levels(self.tolist())
        longer._append(new.values())
        return longer

    def take(self, codes: list[int]) -> "Levels":
        """Only these levels. Text loses its spaces, which may have come from a removed row."""
        values = (self._values[code] for code in codes)
        return Levels.of(_key(value) if isinstance(value, str) else value for value in values)

    def _append(self, values: Iterable[Any]) -> None:
        kinds = set(self._kinds)
        for code, value in enumerate(values, len(self._values)):
            self._values.append(value)
            self._codes.setdefault(key := _key(value), code)
            if isinstance(value, str):  # an ordered type may give "a" and "a " a rank each
                self._codes[value] = code
                if (digits := value.strip()).isdecimal():
                    self._has_numerals = True
                    self._has_leading_zeros |= digits[0] == "0" and len(digits) > 1
            if (likeness := _likeness(key)) is not None:
                self.has_twins |= likeness in self._alike
                self._alike.setdefault(likeness, []).append(code)
            kinds.add(_kind(key))
        self._length, self._kinds = len(self._values), frozenset(kinds)
        self._longest.clear()
        self._longest[self._length] = True

    def exactly(self, key: Hashable) -> int:
        """The code of the level that has this key, or that is spelt just so."""
        code = self._codes.get(key, UNSEEN)
        return code if code < self._length else UNSEEN

    def _like(self, key: Hashable) -> list[int]:
        """Up to two levels that have this key's likeness."""
        return [code for code in self._alike.get(_likeness(key), [])[:2] if code < self._length]

    def code_of(self, value: Any) -> int:
        """The value's own level. Failing that, the one that it is another spelling or precision of,
        if there is just one."""
        if isinstance(value, str) and (code := self.exactly(value)) != UNSEEN:
            return code
        if (code := self.exactly(key := _key(value))) != UNSEEN:
            return code
        if len(like := self._like(key)) == 1 and (
            isinstance(key, str) or _likeness(key) in (key, _key(self[like[0]]))  # one is a float32
        ):
            return like[0]
        return self.exactly(str(int(value))) if _is_whole(key) else UNSEEN  # see `as_spelt`

    def as_spelt(self, value: Any) -> Any:
        """A batch in which "1", "2" and "4+" happen to lack the last is read as numbers. They stand
        for their text, unless the levels have numbers too, or zeros that a number would lose."""
        is_text = self._has_numerals and not (self._has_leading_zeros or self.has_kind_of(value))
        return str(int(value)) if is_text and _is_whole(_key(value)) else value

    def has_kind_of(self, value: Any) -> bool:
        """Whether some level is of the value's kind, or there is none yet."""
        return not self._kinds or _kind(_key(value)) in self._kinds

    def twin_of(self, code: int) -> Any:
        """Another level that has this one's likeness, or None."""
        return next((self[c] for c in self._like(_key(self[code])) if c != code), None)

    def seem_misread(self) -> bool:
        """One stray "?" makes a file's reader take a whole column of numbers or dates as text. As
        categories, near values would be as far apart as any others."""
        return are_quantities(self._values, len(self), MOST_NUMBERED_LEVELS)


def are_quantities(distinct: list[Any], count: int, most_numbered: int = 0) -> bool:
    """Whether half of the first `count` values spell dates, or more than so many numbers."""
    sample = distinct[: count : count // SAMPLED_LEVELS + 1]
    kinds = [*map(quantity_in, sample)]
    n_dates, n_numbers = kinds.count("dates"), kinds.count("numbers")
    return 0 < len(sample) <= 2 * (n_dates + (n_numbers if n_numbers > most_numbered else 0))


def refuse_misread(distinct: list[Any], places: Data, label: str, declare: str) -> NoReturn:
    """For values that `are_quantities`. `declare` says how to have them taken as categories."""
    given = [(place, value) for place, value in enumerate(distinct) if value is not None]
    strays = [(place, value) for place, value in given if not quantity_in(value)]
    unread = [(place, v) for place, v in given if isinstance(v, str) and not parse_time(v)]
    place, value = (strays or unread or given)[0]
    what = "numbers or dates, but also {value!r} in row {row}. Correct that, or make it a gap."
    if not strays:
        what = (
            "numbers or dates as text, such as {value!r} in row {row}. Convert the column, as "
            "with pandas.to_numeric, or pandas.to_datetime and its format."
        )
    raise InvalidDataError(
        f"{{label}} holds {what} If they are categories, {{declare}}.",
        label=label,
        value=value,
        row=int((places == place).argmax()),
        declare=declare,
    )


def quantity_in(value: Any) -> str | None:
    """Whether a value is or spells one of the "dates" or "numbers"."""
    if not isinstance(value, str):
        is_number = isinstance(value, Number) and not isinstance(value, bool)
        return "dates" if time_of(value) else "numbers" if is_number else None
    if SPELT_DATE.fullmatch(value):
        return "dates"
    return "numbers" if SPELT_NUMBER.fullmatch(value) else None
