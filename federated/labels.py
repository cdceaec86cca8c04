"""The labels that an estimator is given."""

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from federated.errors import InputError


def two_classes(labels: np.ndarray) -> np.ndarray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise InputError("y has only one class, and a classifier needs both cases and controls.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes)} classes; "
            "recode it as case or control."
        )
    return classes
