"""Work that is shared among threads comes back as a plain `map` gives it."""

import pytest
import scipy.linalg  # noqa: F401  The limits must cover its BLAS too.
from threadpoolctl import threadpool_info, threadpool_limits

from nucal.resources import in_threads, sharing_threads, small_fits


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize("count", [0, 1, 2, 7])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_threads_keep_the_order_and_are_given_back(threads, count):
    with threadpool_limits(threads, "blas"):
        before = blas_threads()
        with sharing_threads(True) as each:
            assert list(each(pow, range(count), [2] * count)) == [n**2 for n in range(count)]
        assert list(in_threads(str, range(count))) == list(map(str, range(count)))
        with small_fits(2, 10):
            assert blas_threads() == {1}
        assert blas_threads() == before
