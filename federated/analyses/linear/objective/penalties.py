"""The penalties R(w), each with all that the rest of the package needs to know about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Penalty:
    name: str
    title: str  # in a sentence
    label: str  # in the paper's Table 1
    spatial: bool  # on the differences Cw between neighbouring edges, not on w
    smooth: bool  # half a sum of squares; otherwise a sum of norms
    grouped: bool = False  # each norm is over one edge's forward differences

    @property
    def degree(self) -> int:
        """R(cw) is c to this power times R(w)."""
        return 2 if self.smooth else 1


RIDGE = Penalty("elastic_net", "elastic net", "EN", spatial=False, smooth=True)

PENALTIES = {
    penalty.name: penalty
    for penalty in (
        RIDGE,
        Penalty("graphnet", "GraphNet", "GN", spatial=True, smooth=True),
        Penalty("fused_lasso", "fused lasso", "FL", spatial=True, smooth=False),
        Penalty("total_variation", "total variation", "TV", spatial=True, smooth=False, grouped=True),
    )
}


def in_effect(name: str, gamma: float) -> Penalty:
    """At γ = 0 all penalties are the same, so the cheapest stands in."""
    return PENALTIES[name] if gamma > 0 else RIDGE
