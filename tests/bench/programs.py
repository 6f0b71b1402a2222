"""Runs the benchmarks' C programs, which time a method without the server around it."""

import os
import subprocess
from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

THREADS = min(len(os.sched_getaffinity(0)), 8)


def run_program(
    name: str, module: str, arguments: Iterable[int], matrices: Iterable[sp.csr_array]
) -> list[float]:
    """The numbers that it prints.  It reads the matrices from its standard input."""
    written = bytearray()
    for matrix in (matrix.sorted_indices() for matrix in matrices):
        parts = (matrix.shape, matrix.indptr, matrix.indices, matrix.data)
        for part, kind in zip(parts, ("i4", "i8", "i4", "f4"), strict=True):
            written += np.array(part, kind).tobytes()
    command = [f"build/tests/bench/{name}", module, str(THREADS), *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, input=written).split()]
