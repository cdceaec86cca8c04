"""Which features are learnt from the training subjects."""

from dataclasses import dataclass
from numbers import Real

from federated.errors import InputError
from federated.results.fields import FinalModel

MOST_SHRINKAGE = 0.9


@dataclass(frozen=True)
class Preparation:
    """The steps apply in this order: tangent, remove_covariates, combat, standardize."""

    tangent: bool = False
    standardize: bool = False
    remove_covariates: bool = False
    combat: bool = False
    covariates_only: bool = False  # the covariates take the place of the features; this needs no sum
    shrinkage: float = 0.0  # the share of the way to the identity that `tangent` first moves every matrix
    rescale: bool = False  # features in mixed units, last. It is learnt once, not for each fold
    covariate_columns: tuple[str, ...] = ()  # for messages, once the sites have named them

    def __post_init__(self) -> None:
        if not isinstance(self.shrinkage, Real) or not 0 <= self.shrinkage <= MOST_SHRINKAGE:
            raise InputError(
                f"shrinkage must be from 0 to {MOST_SHRINKAGE}, such as 0.2; got {self.shrinkage!r}."
            )
        if self.shrinkage and not self.tangent:
            raise InputError("shrinkage is for tangent features. Turn tangent on, or leave shrinkage out.")

    def __bool__(self) -> bool:
        """Whether anything is learnt for each fold."""
        return any(
            value for name, value in vars(self).items() if name not in ("rescale", "covariate_columns")
        )

    def may_rescale(self, measure: str) -> bool:
        """Only ready-made features can be in mixed units. Rows that were handed over have no measure."""
        return self.rescale and measure in ("", "features") and not (self.tangent or self.standardize)

    def describe(self) -> FinalModel:
        """As results give it."""
        steps = [step for step, value in vars(self).items() if value is True]
        return {"features": steps, "shrinkage": float(self.shrinkage)}

    def check(self, connectivity: str, n_covariates: int) -> None:
        if self.tangent and connectivity == "logarithm":
            raise InputError("Tangent features take a logarithm of their own. Turn tangent or logarithm off.")
        if self.tangent and connectivity in ("fisher_z", "partial_correlation"):
            raise InputError(
                f"Tangent features are made from correlations, not from {connectivity}. "
                "Remove connectivity under [data]."
            )
        if self.tangent and connectivity in ("matrix", "log_matrix"):
            raise InputError(
                'Tangent features are made from correlations, not from kind = "matrix". Remove tangent under '
                "[features]."
            )
        if (self.remove_covariates or self.covariates_only) and not n_covariates:
            raise InputError(
                'There are no covariates to use. Name their columns under [data], as in covariates = ["age", '
                '"sex"]; in Python, pass covariates=.'
            )


BASELINE = Preparation(covariates_only=True)


def least_left_out(min_count: int, sites: int) -> int:
    """One split's sums less another's are sums over the subjects in whom they differ.

    At least two sites' terms stay mixed in any total, so each need hide only half the minimum count.
    """
    return (min_count + 1) // 2 if sites > 1 else min_count
