"""Evidence as data: a name with its value, from a dict or a row of a data frame."""

from __future__ import annotations

from typing import Any

from hplp.languages.tables import Blank
from hplp.languages.tables.frames import is_missing, plain_copy, plain_value


class DataEvidence(str):
    """Stands among the goals of `given`. Its text is only a label."""

    name: str
    value: Any

    def __new__(cls, name: str, value: Any) -> DataEvidence:
        self = super().__new__(cls, f"{name} observed as {value!r}")  # No language can parse it.
        self.name, self.value = name, value
        return self

    def __getnewargs__(self) -> tuple[str, Any]:  # type: ignore[override]
        return self.name, self.value

    def __eq__(self, other: object) -> bool:
        return type(other) is DataEvidence and str(self) == str(other)

    def __hash__(self) -> int:
        return hash((DataEvidence, str(self)))

    def truth(self) -> bool | None:
        """The value as that of an event, if it is true, false, 1 or 0."""
        if isinstance(self.value, str):
            return {"true": True, "false": False}.get(self.value.lower())
        return bool(self.value) if self.value in (0, 1) else None


def data_evidence(values: Any) -> tuple[DataEvidence, ...]:
    """From a mapping or a pandas row. None, NaN and blanks were not observed."""
    if hasattr(values, "itertuples"):
        raise TypeError("evidence takes one row of a data frame, such as frame.iloc[0]")
    found = []
    for name, value in values.items():
        if not isinstance(name, str):
            raise TypeError(f"the keys of evidence are names, as in {{'rain': True}}, not {name!r}")
        value = plain_copy(value)
        is_blank = isinstance(value, Blank) or (isinstance(value, str) and not value.strip())
        if not (value is None or is_missing(value) or is_blank):
            found.append(DataEvidence(plain_value(name), value))
    return tuple(found)
