"""SciPy's BLAS and LAPACK, callable from compiled code, and so without the GIL.

They expect column-major arrays, so a lower triangle here is an upper triangle to them.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.extending import get_cython_function_address

from nroy.arrays import Array
from nroy.numerics.compiling import compiled


def _routine(library: str, name: str, arguments: int) -> Any:
    """Linked by name, since an address would keep its callers out of the cache."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"nroy_{name}", address)
    return numba.types.ExternalFunction(
        f"nroy_{name}", numba.void(*[numba.types.voidptr] * arguments)
    )


_dtrsm = _routine("blas", "dtrsm", 11)
_dtrsv = _routine("blas", "dtrsv", 8)
_dpotrf = _routine("lapack", "dpotrf", 5)
_dpotrs = _routine("lapack", "dpotrs", 8)
_dpotri = _routine("lapack", "dpotri", 5)
_RIGHT, _UPPER, _PLAIN, _TURNED = (np.array([ord(letter)], np.uint8) for letter in "RUNT")
_ONE = np.ones(1)


@compiled
def solve_lower(factor: Array, values: Array) -> None:
    """Replace `values` with factor^-1 values."""
    sizes = np.array(values.shape, np.int32)
    rows, columns = sizes[:1].ctypes, sizes[1:].ctypes
    side, upper, plain = _RIGHT.ctypes, _UPPER.ctypes, _PLAIN.ctypes
    a, b = factor.ctypes, values.ctypes
    if values.shape[1] == 1:  # for which the general routine spends its time copying the factor
        _dtrsv(upper, _TURNED.ctypes, plain, rows, a, rows, b, columns)
    else:
        _dtrsm(side, upper, plain, plain, columns, rows, _ONE.ctypes, a, rows, b, columns)


@compiled
def invert(variance: Array, values: Array) -> tuple[bool, float]:
    """Replace a variance matrix V with its inverse, and `values` with V^-1 values.

    Returns whether V is positive definite, and half its log determinant.
    """
    numbers = np.array([len(variance), 1, 0], np.int32)
    size, one, status = numbers[:1].ctypes, numbers[1:].ctypes, numbers[2:].ctypes
    _dpotrf(_UPPER.ctypes, size, variance.ctypes, size, status)
    if numbers[2]:
        return False, 0.0
    half_log = 0.0
    for i in range(len(variance)):
        half_log += np.log(variance[i, i])
    _dpotrs(_UPPER.ctypes, size, one, variance.ctypes, size, values.ctypes, size, status)
    _dpotri(_UPPER.ctypes, size, variance.ctypes, size, status)
    for i in range(len(variance)):
        for j in range(i):
            variance[j, i] = variance[i, j]
    return numbers[2] == 0, half_log
