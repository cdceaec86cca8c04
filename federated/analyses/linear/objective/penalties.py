"""The penalties R(w), by the few properties that the solvers ask about."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Penalty:
    spatial: bool  # on the differences Cw between neighbouring edges, not on w
    smooth: bool  # half a sum of squares; otherwise a sum of norms
    grouped: bool = False  # each norm is over one edge's forward differences

    @property
    def degree(self) -> int:
        """R(cw) is c to this power times R(w)."""
        return 2 if self.smooth else 1


RIDGE = Penalty(spatial=False, smooth=True)

PENALTIES = {
    "elastic_net": RIDGE,
    "graphnet": Penalty(spatial=True, smooth=True),
    "fused_lasso": Penalty(spatial=True, smooth=False),
    "total_variation": Penalty(spatial=True, smooth=False, grouped=True),
}


def in_effect(name: str, gamma: float) -> Penalty:
    """At γ = 0 all penalties are the same, so the cheapest stands in."""
    return PENALTIES[name] if gamma > 0 else RIDGE
