"""Which weights predict for each of the caller's rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.errors import InputError
from federated.estimators.inputs import codes

NEW_SITE = -1


def locate(
    sites: ArrayLike | None, subjects: int, trained: np.ndarray, *, has_mean: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each subject's site, and each such site's place among those `trained`, or NEW_SITE."""
    if sites is None:
        if len(trained) > 1 and not has_mean:
            raise InputError(
                "Each site has its own weights, so pass sites=, with the site of every row. Inside "
                "GridSearchCV or cross_val_score, call sklearn.set_config(enable_metadata_routing=True) "
                "first, and leave `scoring` unset."
            )
        return np.zeros(subjects, dtype=np.intp), np.array([0 if len(trained) == 1 else NEW_SITE])
    names, site_of = codes(sites, "sites", subjects)
    known = {name: row for row, name in enumerate(trained.tolist())}
    if not has_mean and (unknown := [name for name in names.tolist() if name not in known]):
        raise InputError(
            f"The model has no weights for site {unknown[0]!r}; it was trained at "
            f'{", ".join(map(repr, known))}. To predict at a new site, use coupling="shared" or "pooled".'
        )
    spellings = {str(name).strip().casefold(): name for name in known}
    for name in names.tolist():
        if name not in known and (meant := spellings.get(str(name).strip().casefold())) is not None:
            raise InputError(f"Site {name!r} did not train, but {meant!r} did. Write it in the same way.")
    return site_of, np.array([known.get(name, NEW_SITE) for name in names.tolist()], dtype=np.intp)
