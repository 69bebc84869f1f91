"""How much accuracy a network may trade for speed."""

from typing import Literal

type Precision = Literal["auto", "exact", "fast"]
