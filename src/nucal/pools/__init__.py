"""Rows of features in memory, in blocks on disk, or on Dask."""

from nucal.pools.base import BLOCK_VALUES, ArrayPool, Pool, sample_rows

__all__ = ["BLOCK_VALUES", "ArrayPool", "Pool", "sample_rows"]
