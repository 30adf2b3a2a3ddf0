"""The kinds of event, and what can become of one."""

KINDS = ("impressions", "clicks", "conversions")
FATES = ("counted", "duplicate", "late", "orphan", "waiting", "invalid")
# Rows store a slice as its place here, so add at the end only.
SLICES = ("", "explore", "policy", "control", "fallback")
EXPLORE = SLICES.index("explore")

# An outcome may precede its impression by this much, since hosts' clocks differ.
SKEW_MS = 5 * 60_000
