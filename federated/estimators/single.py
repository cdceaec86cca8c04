"""One fit."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from federated.errors import InputError
from federated.estimators.base import AtlasSpec, MultisiteClassifier
from federated.estimators.columns import Column


class MultisiteSVC(MultisiteClassifier):
    """A sparse linear SVM for each site, trained together.

    Parameters
    ----------
    penalty : "elastic_net", "graphnet", "fused_lasso" or "total_variation"
        All but the first smooth the weights of neighbouring edges, and need `atlas`.
    coupling : "multitask", "shared", "separate" or "pooled"
        The sites select the same edges; are also pulled to their mean; share nothing; or share one model.
    lam, gamma : float
        The strengths of the sparsity term and of `penalty`.
    mu : float
        The strength of the pull, which only "shared" has.
    loss : "hinge", "squared_hinge", "huberized_hinge" or "logistic"
        The last gives `predict_proba`.
    class_weight : None, "balanced" or a dict from class to weight
        "balanced" gives a site's two classes the same weight.
    tangent, remove_covariates, combat, standardize : bool
        Steps that are learnt from the training rows and applied to the features, in this order.
    shrinkage : float
        With `tangent`, the share of the way to the identity that each matrix is first moved.
    rescale : bool
        If the features are in mixed units, penalise each weight as if its feature had a standard deviation
        of 1. `coef_` stays in the units of X.
    site_column : str, int or None
        The column of X that holds each row's site, by name or position. None finds a column called "site".
    covariate_columns : list of str or int, or None
        The columns of X that hold covariates. Neither they nor the site are features.
    atlas : regions × 3 array, path or built-in name
        The features are then edges, in the order of `numpy.tril_indices(regions, -1)`.
    fit_intercept : bool
        An unpenalised offset for each site (one in all when pooled).
    tol : float
        The relative duality gap to reach.
    max_iter : int or None
        The most rounds to take; None leaves it to the solver.
    solver : "auto" or "paper"
    engine : "local" or "ray"
    masked : bool
        Mask the sums, as a consortium does.

    Attributes
    ----------
    sites_ : the sites' names, sorted
    coef_, intercept_ : sites × features, and one for each site
    mean_coef_, mean_intercept_ : if shared or pooled, the model for a site that did not train
    objective_, gap_, n_iter_ : the objective, its certified relative gap, and the rounds taken
    """

    def __init__(
        self,
        *,
        penalty: str = "elastic_net",
        coupling: str = "multitask",
        lam: float = 2**-7,
        gamma: float = 2**-10,
        mu: float = 1.0,
        loss: str = "hinge",
        class_weight: str | dict[Any, float] | None = None,
        tangent: bool = False,
        shrinkage: float = 0.0,
        remove_covariates: bool = False,
        combat: bool = False,
        standardize: bool = False,
        rescale: bool = False,
        site_column: Column | None = None,
        covariate_columns: Sequence[Column] | None = None,
        atlas: AtlasSpec = None,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int | None = None,
        solver: str = "auto",
        engine: str = "local",
        masked: bool = False,
    ) -> None:
        self.penalty = penalty
        self.coupling = coupling
        self.lam = lam
        self.gamma = gamma
        self.mu = mu
        self.loss = loss
        self.class_weight = class_weight
        self.tangent = tangent
        self.shrinkage = shrinkage
        self.remove_covariates = remove_covariates
        self.combat = combat
        self.standardize = standardize
        self.rescale = rescale
        self.site_column = site_column
        self.covariate_columns = covariate_columns
        self.atlas = atlas
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self.engine = engine
        self.masked = masked

    def fit(
        self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """`sites` gives the site of each row. Without it or a column of sites, they are all one site."""
        if any(values is None or len(values) != 1 for values in self._strengths().values()):
            raise InputError(
                "MultisiteSVC takes one lam, one gamma and one mu. To search several, use MultisiteSVCCV."
            )
        self._train(X, y, sites, None, covariates, seed=0, folds=0)
        return self
