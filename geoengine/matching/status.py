"""What became of a fix. `NAMES` gives the text of ``match_status``; docs/matching.md explains."""

NAMES = (
    "matched",
    "duplicate",
    "invalid",
    "no_vehicle",
    "bad_time",
    "bad_position",
    "absurd_speed",
    "jump",
    "parked",
    "off_network",
    "outlier",
    "too_short",
)
(
    MATCHED,
    DUPLICATE,
    INVALID,
    NO_VEHICLE,
    BAD_TIME,
    BAD_POSITION,
    ABSURD_SPEED,
    JUMP,
    PARKED,
    OFF_NETWORK,
    OUTLIER,
    TOO_SHORT,
) = range(len(NAMES))

# Why a path begins: the text of ``split_reason``.
SPLITS = ("start", "trip_id", "occupied", "gap", "parked", "no_path")
START, NEW_TRIP, OCCUPANCY, GAP, AFTER_PARKING, NO_PATH = range(len(SPLITS))

# What a pass along a link did that was not allowed: the text of ``violation``.
VIOLATIONS = (
    "", "wrong_way", "closed", "closed_then", "banned_turn", "banned_turn_then",
    "through_traffic",
)  # fmt: skip
ALLOWED, WRONG_WAY, CLOSED, CLOSED_THEN, BANNED_TURN, BANNED_THEN, THROUGH_TRAFFIC = range(7)
