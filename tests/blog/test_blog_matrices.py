"""Each matrix operator, exactly and on particles, against NumPy on one matrix at a time."""

import numpy as np
import pytest

import hplp
from hplp_solver.ir import matrices as mx

RNG = np.random.default_rng(0)
A, B = RNG.integers(1, 9, (2, 4, 3, 3)) + 20 * np.eye(3, dtype=int)
COLUMNS, INDICES = A[:, :, :1], np.array([0, 2, 1, 1])


def number(value):
    return np.array([value])


@pytest.mark.parametrize(
    ("operator", "args", "reference"),
    [
        (mx.PRODUCT, (A, B), np.dot),
        (mx.PRODUCT, (A[:1], COLUMNS), np.dot),
        (mx.PRODUCT, (A[:, :2], B[:1]), np.dot),
        (mx.ADD, (A, B[:1]), np.add),
        (mx.SCALE, (A[:1], INDICES), np.multiply),
        (mx.SHIFT, (A, INDICES), np.add),
        (mx.INVERSE, (A[:, ::-1],), np.linalg.inv),
        (mx.DETERMINANT, (np.tril(A)[:, ::-1, ::-1][:, [1, 0, 2]],), np.linalg.det),
        (mx.LOG_DETERMINANT, (A,), lambda m: np.log(np.linalg.det(m))),
        (mx.TRACE, (A,), np.trace),
        (mx.DIAGONAL, (COLUMNS,), np.diagflat),
        (mx.COLUMN, (A[:, :2],), lambda m: m.reshape(-1, 1, order="F")),
        (mx.VSTACK, (A, B[:1, :2]), lambda *ms: np.vstack(ms)),
        (mx.HSTACK, (A[:1], COLUMNS), lambda *ms: np.hstack(ms)),
        (mx.REPEAT, (A, number(2), number(3)), lambda m, i, j: np.tile(m, (i, j))),
        (mx.ROWS, (A, number(1), number(2)), lambda m, i, j: m[i : j + 1]),
        (mx.ENTRY, (A, INDICES, number(1)), lambda m, i, j: m[i, j]),
        (mx.ENTRY, (A[:1], INDICES, INDICES[::-1]), lambda m, i, j: m[i, j]),
        (mx.ASSEMBLE, (number(2), INDICES, number(7)), lambda _, x, y: [[x], [y]]),
    ],
)
def test_operator(operator, args, reference):
    found = operator.array(*(arg.astype(float) for arg in args))
    for particle in range(4):
        own = [arg[particle % len(arg)] for arg in args]
        expected = np.array(reference(*own), float)
        np.testing.assert_allclose(found[particle], expected, atol=1e-12, strict=True)
        if operator.exact:
            exact = operator.exact(*(mx.Matrix(x) if x.ndim else int(x) for x in own))
            np.testing.assert_allclose(np.array(exact, float), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    "claim",
    ["toInt(m * 2.5) == 2", "toInt(m) == 1", "m[0][1] == 3", "sqrt([1, 2] * [5; 2]) == 3"],
)
def test_conversions(claim):
    model = hplp.parse("fixed RealMatrix m = [[1; 2], [3; 4]];", "blog")
    assert model.query(claim).lower == 1
