"""Lengths of time as Go and Prometheus write them."""

import re

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?(ms|s|m|h|d) ?")
_LONGEST = 365 * 86400


class Duration(float):
    """Seconds."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        spelled = text.strip().lower()
        if spelled == "0":
            return cls(0)
        if not spelled or _PART.sub("", spelled):
            raise ValueError(f"{text[:40]!r} is not a duration; give a number and a unit, as in 30s or 1h30m")
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(spelled))
        if seconds > _LONGEST:
            raise ValueError(f"{text[:40]!r} is more than a year")
        return cls(seconds)

    def __str__(self) -> str:
        for unit in ("d", "h", "m", "s"):
            if self >= _UNITS[unit] and self % _UNITS[unit] == 0:
                return f"{self / _UNITS[unit]:.0f}{unit}"
        return f"{self * 1000:.0f}ms" if self else "0s"
