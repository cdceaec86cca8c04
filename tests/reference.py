"""The objective written out from its definition, sharing no code with the package."""

import itertools

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

PENALTIES = ["elastic_net", "graphnet", "fused_lasso", "total_variation"]
COUPLINGS = ["multitask", "separate", "pooled"]  # the paper's
LOSSES = {  # of the margins
    "hinge": lambda m: cp.pos(1 - m),
    "squared_hinge": lambda m: cp.square(cp.pos(1 - m)),
    "huberized_hinge": lambda m: cp.huber(cp.pos(1 - m), 0.5),  # d² up to d = ½, then d − ¼
    "logistic": lambda m: cp.logistic(-m),
}
REGRESSION_LOSSES = {
    "squared": lambda e: cp.square(e) / 2,
    "huber": lambda e: cp.huber(e, 1) / 2,
}  # of the errors


def one_step_apart(centres, step):
    return np.isclose(np.linalg.norm(centres[:, None] - centres, axis=2), step)


def gabriel(centres):
    adjacent = np.zeros((len(centres), len(centres)), dtype=bool)
    for a, b in itertools.combinations(range(len(centres)), 2):
        middle = (centres[a] + centres[b]) / 2
        reach = np.linalg.norm(centres - middle, axis=1)
        adjacent[a, b] = adjacent[b, a] = (np.delete(reach, [a, b]) > reach[a]).all()
    return adjacent


def neighbouring_edges(centres, adjacent):
    """(edge, its forward neighbour), as indices in `numpy.tril_indices` order."""
    order = sorted(range(len(centres)), key=lambda i: (centres[i, 2], centres[i, 1], -centres[i, 0]))
    rank = {region: r for r, region in enumerate(order)}
    index = {
        frozenset(edge): j for j, edge in enumerate(zip(*np.tril_indices(len(centres), -1), strict=True))
    }
    pairs = []
    for b, a in itertools.combinations(order, 2):
        ahead = [(c, b) for c in np.flatnonzero(adjacent[a]) if rank[c] > rank[a]]
        ahead += [(a, c) for c in np.flatnonzero(adjacent[b]) if rank[b] < rank[c] < rank[a]]
        pairs += [(index[frozenset((a, b))], index[frozenset(edge)]) for edge in ahead]
    return np.array(pairs).reshape(-1, 2)


def difference_matrix(pairs, edges):
    identity = sparse.eye_array(edges, format="csr")
    return identity[pairs[:, 1]] - identity[pairs[:, 0]]


def smoothness(penalty, w, pairs):
    """R(w) as a CVXPY expression."""
    if penalty == "elastic_net":
        return cp.sum_squares(w) / 2
    edges = w.shape[0]
    if penalty == "total_variation":
        # The k-th forward difference of every edge, or zero where it has fewer.
        turn = np.array([(pairs[:i, 0] == start).sum() for i, start in enumerate(pairs[:, 0])])
        identity = sparse.eye_array(edges, format="csc")
        layers = [pairs[turn == k] for k in range(turn.max() + 1)]
        rows = [identity[:, layer[:, 0]] @ difference_matrix(layer, edges) @ w for layer in layers]
        return cp.sum(cp.norm(cp.vstack(rows), 2, axis=0))
    differences = difference_matrix(pairs, edges) @ w
    return cp.sum_squares(differences) / 2 if penalty == "graphnet" else cp.norm1(differences)


class Objective:
    def __init__(
        self,
        X,
        y,
        sites,
        *,
        penalty,
        coupling,
        lam,
        gamma,
        mu=0.0,
        fit_intercept=True,
        pairs=None,
        loss="hinge",
        class_weight=None,
        whitened=False,
    ):
        """`whitened` changes the variables so that CVXPY copes with any scale. Only `optimum` then works."""
        X, signs = np.asarray(X, dtype=np.float64), np.where(y > 0, 1.0, -1.0)
        weights = np.ones(len(y))
        for site in np.unique(sites) if class_weight else ():
            weights[sites == site] = compute_sample_weight(class_weight, y[sites == site])
        members = [np.ones(len(y), bool)] if coupling == "pooled" else [sites == s for s in np.unique(sites)]
        self._w, self._b = cp.Variable((len(members), X.shape[1])), cp.Variable(len(members))
        w = self._w
        if whitened:
            X = X.copy()
            for rows in members:
                X[rows] -= fit_intercept * np.median(X[rows], axis=0)
            _, sizes, directions = np.linalg.svd(X / len(X) ** 0.5)
            basis = directions.T / np.maximum(np.pad(sizes, (0, X.shape[1] - len(sizes))), 1) @ directions
            X, w = X @ basis, self._w @ basis
        K = len(members) if coupling == "shared" else 1
        grouped = coupling in ("multitask", "shared")
        total = lam / K**0.5 * cp.sum(cp.norm(w, 2, axis=0) if grouped else cp.abs(w))
        if coupling == "shared" and mu:
            total += mu / (2 * K) * sum(cp.sum_squares(own - cp.sum(w, axis=0) / K) for own in w)
        for k, rows in enumerate(members):
            total += gamma / K * smoothness(penalty, w[k], pairs)
            if loss == "logistic" and fit_intercept and len(set(y[rows])) == 1:
                continue  # its loss tends to zero as its intercept grows
            decisions = X[rows] @ self._w[k] + (self._b[k] if fit_intercept else 0)
            subjects = len(y) if coupling == "shared" else rows.sum()
            if loss in REGRESSION_LOSSES:
                total += cp.sum(REGRESSION_LOSSES[loss](y[rows] - decisions)) / subjects
            else:
                total += weights[rows] @ LOSSES[loss](cp.multiply(signs[rows], decisions)) / subjects
        self._as_cones = loss in ("squared_hinge", *REGRESSION_LOSSES) and not whitened
        self.problem = cp.Problem(cp.Minimize(total))

    def at(self, coef, intercept):
        self._w.value, self._b.value = coef[: self._b.size], intercept[: self._b.size]
        return self.problem.objective.value

    def optimum(self):
        # Clarabel stalls on some of these unless their squares are written as cones.
        value = self.problem.solve(solver="CLARABEL", use_quad_obj=not self._as_cones)
        assert self.problem.status == "optimal"
        return value

    def best_weights(self):
        self.optimum()
        return self._w.value
