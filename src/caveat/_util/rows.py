"""Numbers the rows that are alike."""

import numpy as np
import pandas as pd


def distinct_rows(values: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows of a matrix in order of first appearance."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False)
    return pd.factorize(hashes)[0]


def first_rows(ids: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~pd.Series(ids).duplicated())
