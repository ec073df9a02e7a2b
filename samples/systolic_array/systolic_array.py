"""Multiplies matrices on a 32x32 grid of calls to one cell, which lives in a module of its own."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from plait import program as pp

SIZE = 32


def make_cell() -> pp.Function:
    """A stream of values passes the cell's weight, and adds to the sums that come from above."""

    def cell(values: Any, weight: Any, sums: Any) -> Any:
        return sums + values * weight

    return pp.trace(cell, pp.Spec("steps"), pp.Spec(()), pp.Spec("steps"))


def make_array(cell: pp.Function, devices: list[str], size: int = SIZE) -> pp.Function:
    """Gives x @ weights. The rows of the grid take turns on the devices."""

    def array(x: Any, weights: Any) -> Any:
        sums = [np.zeros_like(x[:, 0])] * size
        for row in range(size):
            with pp.device(row % len(devices)):
                values = x[:, row]
                sums = [cell(values, weights[row, column], sums[column]) for column in range(size)]
        return np.stack(sums, axis=1)

    return pp.trace(array, pp.Spec(("steps", size)), pp.Spec((size, size)), device=devices)


def main(devices: list[str]) -> None:
    with ThreadPoolExecutor() as threads:
        cell = threads.submit(make_cell).result()
    array = make_array(cell, devices)
    del cell  # The array keeps what it needs.

    random = np.random.default_rng(0)
    x, weights = (random.integers(-9, 10, (n, SIZE)).astype(np.float32) for n in (100, SIZE))
    np.testing.assert_array_equal(array(x, weights), x @ weights)
    print(f"{SIZE * SIZE} cells on {', '.join(devices)} gave the matrix product")


if __name__ == "__main__":
    main(sys.argv[1:] or ["cpu"])
