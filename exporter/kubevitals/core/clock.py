"""The clock that is passed to everything that judges."""

from typing import Protocol


class Clock(Protocol):
    def monotonic(self) -> float:
        """For lengths of time."""

    def wall(self) -> float:
        """This machine's time of day, for display."""

    def cluster(self) -> float:
        """The apiserver's time of day, to compare with the stamps in objects."""
