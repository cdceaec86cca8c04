import numpy as np
import pandas as pd
import pytest

from federated.errors import InputError
from federated.estimators.inputs import Covariates


def test_covariates_may_be_missing_as_pandas_writes_it():
    frame = pd.DataFrame({"age": [9.5, None, 11.0], "sex": [0, 1, None]}).convert_dtypes()
    np.testing.assert_array_equal(Covariates.of(frame, 3).values, [[9.5, 0], [np.nan, 1], [11, np.nan]])
    with pytest.raises(InputError, match="must be numbers"):
        Covariates.of(frame.assign(sex=["F", "M", None]), 3)
