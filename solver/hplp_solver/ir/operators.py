"""The functions that an `Apply` node can apply: one record each, whose fields `record` explains.

A new record with `spellings` is at once a function of every language, for bounds and samplers.
"""

from __future__ import annotations

import copyreg
import math
from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import cache, reduce
from operator import mod, mul, truediv
from typing import Any

import numpy as np

from hplp_solver.errors import LimitError
from hplp_solver.ir.domains import EVERYWHERE, POSITIVE, UNIT, Domain, nonzero, where
from hplp_solver.ir.nodes import Number
from hplp_solver.ir.record import Formula, on_intervals
from hplp_solver.ir.record import Operator as Operator
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward

MAX_POWER_BITS = 1 << 20

# Arithmetic


def _root(value: Number, degree: int) -> Number | None:
    """The rational root of a non-negative number, if it has one."""

    def whole(n: int) -> int | None:
        if degree == 2:
            root = math.isqrt(n)
        elif n.bit_length() < 1000 and degree < 64:
            root = round(n ** (1 / degree))
        else:
            return n if n < 2 else None
        return root if root**degree == n else None

    top, bottom = whole(value.numerator), whole(value.denominator)
    return None if top is None or bottom is None else Fraction(top, bottom)


def _power(base: Number, exponent: Number) -> Hashable:
    root = base if exponent.denominator == 1 else _root(base, exponent.denominator)
    if root is None:
        return None
    bits = max(root.numerator.bit_length(), root.denominator.bit_length()) - 1
    if bits * abs(exponent.numerator) > MAX_POWER_BITS:
        raise LimitError(
            f"a power has more than {MAX_POWER_BITS:,} bits", hint="work with its logarithm"
        )
    return Fraction(root) ** exponent.numerator


def _raise_to(base: Any, exponent: Any) -> Any:
    if np.any(negative := np.less(exponent, 0)):
        base = np.where(negative & (base == 0), np.nan, base)
    if type(base) is np.ndarray and base.dtype == float and type(exponent) is float:
        return base**exponent  # NumPy has quick ways for roots, squares and reciprocals.
    return np.float_power(base, exponent)


def _modulo(x: Interval, y: Interval) -> Interval:
    limits = y.hull(Interval.exact(0))
    return (x - y * outward.floor(x / y)).clip(limits.lo, limits.hi)


def _extreme(name: str, sign: int, array: Any, exact: Any, interval: Any) -> Operator:
    def partials(f: Formula, y: Any, *args: Any) -> tuple[Any, ...]:
        reached = [1 - f(ABS, f(SIGN, x - y)) for x in args]
        return tuple(own / sum(reached) for own in reached)  # Ties share the derivative.

    return Operator(
        name, lambda *xs: reduce(array, xs), exact, domain=EVERYWHERE,
        interval=lambda *xs: reduce(interval, xs), partials=partials,
        extreme=sign, keeps_density=True, keeps_whole=True,
    )  # fmt: skip


def _step(name: str, array: Any, exact: Any, smt: str) -> Operator:
    return Operator(
        name, array, exact, domain=EVERYWHERE, interval=lambda x: x.map(array),
        partials=lambda f, y, x: (0,), smt=f"(= {{y}} {smt})", smt_exact=True, integer=True,
    )  # fmt: skip


MUL = Operator(
    "*", np.multiply, mul, domain=EVERYWHERE, interval=mul, partials=lambda f, y, a, b: (b, a),
    smt="(= {y} (* {0} {1}))", smt_exact=True, keeps_whole=True,
)  # fmt: skip
DIV: Operator = Operator(
    "/", lambda a, b: np.divide(a, np.where(b == 0, np.nan, b)), Fraction, domain=nonzero(1),
    interval=truediv, partials=lambda f, y, a, b: (f(DIV, 1, b), f(DIV, -y, b)),
    smt="(= (* {y} {1}) {0})", smt_exact=True,
)  # fmt: skip
POW: Operator = Operator(  # With a constant exponent, `power_by` knows more.
    "**", _raise_to, _power,
    domain=(where(0, ">=") | where(1, "whole")) & (nonzero(0) | where(1, ">=")),
    interval=outward.power, partials=lambda f, y, a, b: (b * f(POW, a, b - 1), f(XLOGY, y, a)),
)  # fmt: skip
MOD = Operator(  # Has the divisor's sign.
    "mod", np.mod, mod, domain=nonzero(1), interval=_modulo,
    partials=lambda f, y, a, b: (1, -f(FLOOR, f(DIV, a, b))),
    smt="(= {y} (- {0} (* {1} (to_real (to_int (/ {0} {1}))))))", smt_exact=True, keeps_whole=True,
)  # fmt: skip
XLOGY: Operator = Operator(  # x * log(y), and 0 where both are 0.
    "xlogy",
    lambda x, y: x * np.log(np.where(y > 0, y, np.where((x == 0) & (y == 0), 1.0, np.nan))),
    lambda x, y: 0 if y == 1 or x == 0 else None,
    domain=where(1, ">=") & (where(1, ">") | (where(0, ">=") & where(0, "<="))),
    interval=outward.xlogy, partials=lambda f, value, x, y: (f(LOG, y), f(DIV, x, y)),
)  # fmt: skip
MIN = _extreme("min", -1, np.minimum, min, outward.minimum)
MAX = _extreme("max", 1, np.maximum, max, outward.maximum)
ABS = Operator(
    "abs", np.abs, abs, domain=EVERYWHERE, interval=outward.abs,
    partials=lambda f, y, x: (f(SIGN, x),), continuous=True, bend=1,
    secants=lambda x: Interval(np.where(x.lo >= 0, 1.0, -1.0), np.where(x.hi < 0, -1.0, 1.0)),
    extreme=1, keeps_density=True, keeps_whole=True,
)  # fmt: skip
SIGN: Operator = _step(
    "sign", np.sign, lambda x: (x > 0) - (x < 0),
    "(ite (< {0} 0.0) (- 1.0) (ite (> {0} 0.0) 1.0 0.0))",
)  # fmt: skip
FLOOR: Operator = _step("floor", np.floor, math.floor, "(to_real (to_int {0}))")
TRUNCATE = _step(
    "truncate", np.trunc, math.trunc,
    "(to_real (ite (< {0} 0.0) (- (to_int (- {0}))) (to_int {0})))",
)  # fmt: skip
PI = Operator(
    "pi", lambda: np.pi, domain=EVERYWHERE, interval=lambda: outward.pi, partials=lambda f, y: (),
    smt="(< 3.14159265 {y} 3.14159266)",
)  # fmt: skip


@cache
def power_by(exponent: Number) -> Operator:
    """x ** exponent as a function of x alone, for its slope and curvature. No node applies it."""
    whole, power = exponent.denominator == 1, Interval.exact(exponent)

    def unless_pole(x: Interval, found: Any) -> Interval:
        return Interval.where((x.lo < 0) & (x.hi > 0), WHOLE_LINE, found) if exponent < 0 else found

    def partials(f: Formula, y: Any, x: Any) -> tuple[Any]:
        return (f(power_by(exponent - 1), x) * exponent.numerator / exponent.denominator,)

    def bend(f: Formula, y: Interval, x: Interval) -> Interval:
        return x if exponent % 2 else unless_pole(x, Interval.exact(1))

    domain = EVERYWHERE if whole else where(0, ">=")
    return Operator(
        f"** {exponent}", lambda x: _raise_to(x, float(exponent)), lambda x: _power(x, exponent),
        domain=domain & nonzero(0) if exponent < 0 else domain,
        interval=lambda x: outward.power(x, power), partials=partials,
        secants=lambda x: unless_pole(x, outward.power(x, Interval.exact(exponent - 1)) * power),
        bend=bend if whole else -1 if 0 < exponent < 1 else 1,
    )  # fmt: skip


# Analytic functions of one real


def _analytic(
    name: str,
    array: Callable[[Any], Any],
    interval: Callable[[Interval], Interval],
    derivative: Formula,
    *,
    domain: Domain,
    rational: dict[Number, Number],  # Its rational values at rational points.
    **fields: Any,
) -> Operator:
    """`derivative` takes f, the value y and the argument x."""

    def inside(x: Any) -> Any:
        lo, hi = domain.limits
        return array(np.where((x > lo) & (x < hi) if hi < INF else x > lo, x, np.nan))

    usual: dict[str, Any] = {"continuous": True, "keeps_density": True, "spellings": (name,)}
    return Operator(
        name, inside if domain.clauses else array, rational.get, domain=domain, interval=interval,
        partials=lambda f, y, x: (derivative(f, y, x),), **usual | fields,
    )  # fmt: skip


def _scipy(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special  # Discrete programs never load SciPy.

        return getattr(scipy.special, name)(x)

    return function


def _square(f: Formula, x: Any) -> Any:
    return f(POW, x, 2)


def _bell(f: Formula, x: Any, log_divisor: Any = 0) -> Any:
    """The standard normal density, over exp(log_divisor)."""
    return f(EXP, -_square(f, x) / 2 - log_divisor) / f(SQRT, 2 * f(PI))


def _hazard(f: Formula, y: Any, x: Any) -> Any:
    """The slope of log Phi. Far below 0 its formula cancels, and Birnbaum's bounds take over."""
    return f(MAX, f(MIN, _bell(f, x, y), (f(SQRT, _square(f, x) + 4) - x) / 2), -x)


def _hazards(x: Interval) -> Interval:
    """The slope of log Phi falls, so its ends bound it."""
    least, most = (
        _hazard(on_intervals, special.log_normal(end), end)
        for end in map(Interval.point, (x.hi, x.lo))
    )
    return Interval(least.lo, most.hi)


def _tan_slope(x: Interval) -> Interval:
    value = outward.tan(x)
    return Interval.where(value.hi < INF, 1 + outward.square(value), WHOLE_LINE)  # Poles jump.


HALF = Fraction(1, 2)
# fmt: off
SQRT = Operator(
    "sqrt", np.sqrt, lambda x: _power(x, HALF), domain=where(0, ">="), interval=outward.sqrt,
    partials=lambda f, y, x: (f(DIV, 1, 2 * y),), spellings=("sqrt",), continuous=True, bend=-1,
    monotone=1, image=(0, None), inverse=lambda f, y: y * y,
    smt="(= (* {y} {y}) {0})", smt_exact=True, keeps_density=True,
)
EXP = _analytic(
    "exp", np.exp, outward.exp, lambda f, y, x: y, domain=EVERYWHERE, rational={0: 1},
    bend=1, monotone=1, image=(0, None), inverse=lambda f, y: f(LOG, y),
    smt="(and (> {y} 0.0) (>= {y} (+ 1.0 {0})) (= (< {0} 0.0) (< {y} 1.0)))",
)
LOG: Operator = _analytic(
    "log", np.log, outward.log, lambda f, y, x: f(DIV, 1, x), domain=POSITIVE, rational={1: 0},
    bend=-1, monotone=1, inverse=lambda f, y: f(EXP, y),
    smt="(and (<= {y} (- {0} 1.0)) (= (< {0} 1.0) (< {y} 0.0)))",
)
EXPM1 = _analytic(
    "expm1", np.expm1, outward.expm1, lambda f, y, x: f(EXP, x), domain=EVERYWHERE,
    rational={0: 0}, bend=1, monotone=1, image=(-1, None), inverse=lambda f, y: f(LOG1P, y),
    growth=lambda f, x: f(EXP, x) + 1,
    smt="(and (>= {y} {0}) (= (< {0} 0.0) (< {y} 0.0)))",
)
LOG1P: Operator = _analytic(
    "log1p", np.log1p, outward.log1p, lambda f, y, x: f(DIV, 1, 1 + x), domain=where(0, ">", -1),
    rational={0: 0}, bend=-1, monotone=1, inverse=lambda f, y: f(EXPM1, y),
    growth=lambda f, x: f(ABS, f(LOG, 1 + x)),
    smt="(and (<= {y} {0}) (= (< {0} 0.0) (< {y} 0.0)))",
)
SIN = _analytic(
    "sin", np.sin, outward.sin, lambda f, y, x: f(COS, x), domain=EVERYWHERE, rational={0: 0},
    bend=lambda f, y, x: -y, image=(-1, 1),
)
COS: Operator = _analytic(
    "cos", np.cos, outward.cos, lambda f, y, x: -f(SIN, x), domain=EVERYWHERE, rational={0: 1},
    bend=lambda f, y, x: -y, image=(-1, 1),
)
TAN = _analytic(  # Its poles are irrational, so no constant and almost no world meets one.
    "tan", np.tan, outward.tan, lambda f, y, x: 1 + _square(f, y), domain=EVERYWHERE,
    rational={0: 0}, continuous=False, secants=_tan_slope, bend=lambda f, y, x: y,
)
ATAN = _analytic(
    "atan", np.arctan, outward.atan, lambda f, y, x: 1 / (1 + _square(f, x)), domain=EVERYWHERE,
    rational={0: 0}, bend=lambda f, y, x: -x, monotone=1, smt="(< (- 1.5708) {y} 1.5708)",
)
LGAMMA = _analytic(  # The languages extend it below 0 by reflection.
    "lgamma", _scipy("gammaln"), outward.lgamma, lambda f, y, x: f(DIGAMMA, x), domain=POSITIVE,
    rational={1: 0, 2: 0}, spellings=(), bend=1, growth=lambda f, x: f(ABS, f(LOG, x)) + x * x,
)
DIGAMMA: Operator = Operator(  # Serves as the derivative of lgamma alone.
    "digamma", lambda x: _scipy("digamma")(np.where(x > 0, x, np.nan)), domain=POSITIVE,
    interval=outward.digamma, bend=-1, monotone=1,
)
SIGMOID: Operator = _analytic(
    "sigmoid", lambda x: 1 / (1 + np.exp(-x)), outward.sigmoid,
    lambda f, y, x: y * f(SIGMOID, -x), domain=EVERYWHERE, rational={0: HALF},
    secants=lambda x: 1 / (2 + 2 * outward.cosh(x)), bend=lambda f, y, x: -x,
    monotone=1, image=(0, 1), inverse=lambda f, y: f(LOG, y) - f(LOG1P, -y),
    smt="(= (< {0} 0.0) (< {y} 0.5))",
)
SOFTPLUS = _analytic(  # log(1 + exp(x)), which is -log(sigmoid(-x)).
    "softplus", lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), outward.softplus,
    lambda f, y, x: f(SIGMOID, x), domain=EVERYWHERE, rational={}, bend=1,
    monotone=1, image=(0, None), inverse=lambda f, y: y + f(LOG, -f(EXPM1, -y)), smt="(> {y} {0})",
    growth=lambda f, x: f(ABS, x) + 1,
)
NORMAL_CDF = _analytic(
    "normal_cdf", _scipy("ndtr"), special.normal, lambda f, y, x: _bell(f, x), domain=EVERYWHERE,
    rational={0: HALF}, bend=lambda f, y, x: -x, monotone=1, image=(0, 1),
    inverse=lambda f, y: f(NORMAL_QUANTILE, y), smt="(= (< {0} 0.0) (< {y} 0.5))",
)
LOG_NORMAL_CDF = _analytic(
    "log_normal_cdf", _scipy("log_ndtr"), special.log_normal, _hazard, domain=EVERYWHERE,
    rational={}, secants=_hazards, bend=-1, monotone=1, image=(None, 0),
    growth=lambda f, x: x * x + 2,
)
NORMAL_QUANTILE: Operator = _analytic(
    "normal_quantile", _scipy("ndtri"), special.normal_quantile,
    lambda f, y, x: f(EXP, _square(f, y) / 2) * f(SQRT, 2 * f(PI)), domain=UNIT,
    rational={HALF: 0}, bend=lambda f, y, x: y, monotone=1,
    inverse=lambda f, y: f(NORMAL_CDF, y), smt="(= (< {0} 0.5) (< {y} 0.0))",
    growth=lambda f, x: 1 - f(LOG, x) - f(LOG, 1 - x),
)
ERF = _analytic(
    "erf", _scipy("erf"), special.erf, lambda f, y, x: 2 * f(EXP, -_square(f, x)) / f(SQRT, f(PI)),
    domain=EVERYWHERE, rational={0: 0}, bend=lambda f, y, x: -x, monotone=1, image=(-1, 1),
    inverse=lambda f, y: f(NORMAL_QUANTILE, (1 + y) / 2) / f(SQRT, 2),
    smt="(= (< {0} 0.0) (< {y} 0.0))",
)
ERFC = _analytic(
    "erfc", _scipy("erfc"), special.erfc,
    lambda f, y, x: -2 * f(EXP, -_square(f, x)) / f(SQRT, f(PI)),
    domain=EVERYWHERE, rational={0: 1}, bend=lambda f, y, x: x, monotone=-1, image=(0, 2),
    inverse=lambda f, y: -f(NORMAL_QUANTILE, y / 2) / f(SQRT, 2),
    smt="(= (> {0} 0.0) (< {y} 1.0))",
)
WEIBULL_POWER = _analytic(  # From log(1 + cov ** 2) to 1 / shape.
    "weibull_power", special.weibull_root, special.weibull_power,
    lambda f, y, x: f(DIV, 1, 2 * (f(DIGAMMA, 1 + 2 * y) - f(DIGAMMA, 1 + y))), domain=POSITIVE,
    rational={}, spellings=(), bend=-1, monotone=1, image=(0, None),
    inverse=lambda f, y: f(LGAMMA, 1 + 2 * y) - 2 * f(LGAMMA, 1 + y),
)
# fmt: on

OPERATORS = tuple(value for value in tuple(globals().values()) if isinstance(value, Operator))
SPELLINGS = {name: operator for operator in OPERATORS for name in operator.spellings}


def _pickled(operator: Operator) -> Any:
    """Operators are compared by identity, in workers too, so the built-in ones travel by name."""
    name = next((name for name, value in globals().items() if value is operator), None)
    return (_named, (name,)) if name else operator.__reduce_ex__(2)


def _named(name: str) -> Operator:
    return globals()[name]


copyreg.pickle(Operator, _pickled)
