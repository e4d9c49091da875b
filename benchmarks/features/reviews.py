"""The rated sentences, split by review."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd


def read(path: Path, development: int, test: int) -> pd.DataFrame:
    """Whole reviews in a fixed random order, until each side has at least its number of rows."""
    rows = pd.read_csv(
        path, sep="\t", names=["id", "rating", "text"], quoting=csv.QUOTE_NONE,
        dtype={"id": str, "rating": float, "text": str}, keep_default_na=False,
    )  # fmt: skip
    rows["review"] = rows["id"].str.partition("_")[0]
    sizes = rows.groupby("review").size()
    sizes = sizes.iloc[np.random.default_rng(0).permutation(len(sizes))]
    # From opposite ends, so that the size of one side does not move the other.
    first, last = (
        set(order.index[order.cumsum() - order < wanted])
        for order, wanted in ((sizes, development), (sizes[::-1], test))
    )
    if first & last:
        raise ValueError(f"{path} has too few reviews for {development} and {test} rows.")
    rows["test"] = rows["review"].isin(last)
    return rows[rows["review"].isin(first | last)].reset_index(drop=True)
