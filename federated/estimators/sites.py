"""Which weights predict for each of the caller's rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.data.tables.cells import code
from federated.errors import InputError
from federated.estimators.inputs import codes

NEW_SITE = -1


def no_sites(trained: np.ndarray, *, has_mean: bool) -> InputError:
    mean = ' For the mean model, name a site that did not train, as in sites=["new"] * len(X).'
    return InputError(
        f"The model was trained at {len(trained)} sites, and its prediction depends on the site. Pass "
        "sites=, with the site of every row. scikit-learn's tools, such as cross_val_predict and its "
        'scorers, drop that argument: for them, put the site in X, in a column called "site" or the one '
        f"that site_column names.{mean * has_mean}"
    )


def locate(
    sites: ArrayLike | None, subjects: int, trained: np.ndarray, *, has_mean: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each subject's site, and each such site's place among those `trained`, or NEW_SITE."""
    if sites is None:  # and they make no difference
        return np.zeros(subjects, dtype=np.intp), np.zeros(1, dtype=np.intp)
    names, site_of = codes(sites, "sites", subjects)
    known = {name: row for row, name in enumerate(trained.tolist())}
    if not has_mean and (unknown := [name for name in names.tolist() if name not in known]):
        raise InputError(
            f"The model has no weights for site {unknown[0]!r}; it was trained at "
            f'{", ".join(map(repr, known))}. To predict at a new site, use coupling="shared" or "pooled".'
        )
    spellings = {code(str(name)): name for name in known}
    for name in names.tolist():
        if name not in known and (meant := spellings.get(code(str(name)))) is not None:
            raise InputError(f"Site {name!r} did not train, but {meant!r} did. Write it in the same way.")
    return site_of, np.array([known.get(name, NEW_SITE) for name in names.tolist()], dtype=np.intp)
