"""The lower bound that certifies a fit.

For multipliers a = yα in their box (summing to zero under an intercept) and a flow z where the spatial
penalty's conjugate is finite, with residual r = Xᵀa − Cᵀz, no weights can have an objective below

    Σα − conjugate(z) − Σ_j (‖r_j‖ − λ)₊² / 2γ.

The last term is the elastic net's. Under other penalties every ‖r_j‖ must be at most λ instead. Shrinking
(a, z) by a common factor keeps them feasible, so any point gives a bound.

Under another loss, Σα becomes Σ share·dual(u), which is concave and zero at zero: shrinking by a factor
leaves at least that factor of it. `pull` has the last term for the shared coupling.
"""

import numpy as np

ROUNDING = 1e-12  # relative; more than float64 sums of these sizes lose, or their 64-bit masked words


def lower_bound(mass: float, conjugate: float, residuals: np.ndarray, lam: float, ridge: float) -> float:
    """The best bound over factors from 0 to 1. `residuals` are the norms ‖r_j‖."""
    if mass <= 0:  # as under a squared loss far from the optimum, where the best factor is 0
        return 0.0
    excess = residuals[residuals > lam]
    factor = 1.0
    if ridge == 0:
        if excess.size:
            factor = lam / (excess.max() * (1 + ROUNDING))
        if conjugate > 0:
            factor = min(factor, mass / (2 * conjugate))
        return (factor * mass - factor**2 * conjugate) * (1 - ROUNDING)
    # Newton's method from above on a concave, piecewise quadratic function ends in a few steps.
    while excess.size:
        factor = min(factor, (ridge * mass + lam * excess.sum()) / (excess @ excess))
        kept = factor * excess > lam
        if kept.all():
            break
        excess = excess[kept]
    overflow = factor * excess - lam
    return (factor * mass - overflow @ overflow / (2 * ridge)) * (1 - ROUNDING)


def relative_gap(objective: float, bound: float) -> float:
    """At least (objective − optimum) / optimum."""
    if objective <= bound:
        return 0.0
    return (objective - bound) / bound if bound > 0 else np.inf


def trial_scales(tol: float) -> np.ndarray:
    """Multiples of the weights to try. Margins just short of 1 cost more than weights just too large.

    Zero is among them: where the best weights are zero, an AUC would rank whatever the iteration had left.
    """
    near = min(tol, 0.01) * np.logspace(-4, 3, 15, base=2)
    return 1 + np.concatenate([[0], near, -near[4:13:2], np.logspace(-3, 1, 9, base=2), [-1]])
