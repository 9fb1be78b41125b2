"""What a match used, and what it left."""

from collections import Counter
from dataclasses import dataclass, field

from geoengine.words import counted


@dataclass(frozen=True)
class Summary:
    """Counts and distances of a match. Printing it gives a short report.

    Attributes
    ----------
    fixes
        The number of input rows with each ``match_status``.
    paths, distance_m
        How many connected paths were found, and their length.
    trace_m, used_m
        Straight distances from each clean fix of a vehicle and trip id to the next: in all, and
        where both lie within one path.
    violations
        The number of passes along links with each ``violation``.
    untimed_paths
        How many of the paths come from fixes with no times.
    read
        The read report of the files, or the zone that a frame's times were taken to be in.
    """

    fixes: dict[str, int] = field(default_factory=dict)
    paths: int = 0
    distance_m: float = 0.0
    trace_m: float = 0.0
    used_m: float = 0.0
    violations: dict[str, int] = field(default_factory=dict)
    untimed_paths: int = 0
    read: str = field(default="", compare=False)

    @property
    def used_share(self) -> float:
        """The share of the traces' distance that the paths cover, from 0 to 1."""
        return min(self.used_m / self.trace_m, 1.0) if self.trace_m else 0.0

    @property
    def unused(self) -> str:
        """The counts of the fixes that were not used, by reason, as text."""
        counts = Counter(self.fixes).most_common()
        return ", ".join(f"{count:,} {reason}" for reason, count in counts if reason != "matched")

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            dict(Counter(self.fixes) + Counter(other.fixes)),
            self.paths + other.paths,
            self.distance_m + other.distance_m,
            self.trace_m + other.trace_m,
            self.used_m + other.used_m,
            dict(Counter(self.violations) + Counter(other.violations)),
            self.untimed_paths + other.untimed_paths,
            self.read or other.read,
        )

    def __str__(self) -> str:
        text = (
            f"{self.fixes.get('matched', 0):,} of {sum(self.fixes.values()):,} fixes matched, on "
            f"{counted(self.paths, 'paths')} of {self.distance_m / 1000:,.1f} km; "
            f"{self.used_share:.1%} of the distance was used"
        )
        broken = ", ".join(f"{n:,} {name}" for name, n in Counter(self.violations).most_common())
        untimed = f"{counted(self.untimed_paths, 'paths')}, matched in row order, with no speeds"
        notes = {
            "not used": self.unused,
            "links driven against the map's rules": broken,
            "no times": self.untimed_paths and untimed,
        }
        lines = [f"{name}: {note}" for name, note in notes.items() if note]
        return "\n".join([text, *lines, *self.read.splitlines()])
