"""BLOG's distributions, each restated as one of the solver's families."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from hplp.languages.blog.algebra import flat_entry
from hplp.languages.blog.builder import is_assembled
from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Builtin
from hplp.languages.blog.functions import Lower, element
from hplp.languages.blog.types import BOOLEAN, COUNTS, INTEGER, MAP, MATRIX, REAL, SET, Type
from hplp.languages.blog.values import Single, Union
from hplp_solver.distributions import BINOMIAL, FAMILIES, POISSON, Family
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.distributions.vector import VECTOR_FAMILIES
from hplp_solver.errors import ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Const, Node
from hplp_solver.ir.operators import ABS

MAX_WEIGHTS = 64  # Choices with more random weights than this are not spelled out one by one.


def draw(call: BuiltinCall, family: Family, *parameters: Node, where: Node | None = None) -> Node:
    """The variable that the call defines; `where` narrows the worlds that use it."""
    graph, span = call.graph, call.expression.span
    if family.name not in VECTOR_FAMILIES:
        check_parameters(graph, family, parameters, span)
    guard = graph.conjoin([call.guard, where or graph.true])
    tag = call.owner, call.expression
    return graph.variable(call.spell(), family, parameters, tag, span, guard)


def _scalar(name: str) -> Lower:
    return lambda call, *parameters: draw(call, FAMILIES[name], *parameters)


def _column(name: str, sized_by: int = 0) -> Lower:
    """A distribution over columns that are as long as one of its parameters."""

    def lower(call: BuiltinCall, *parameters: Node) -> Node:
        node = draw(call, VECTOR_FAMILIES[name], *parameters)
        shape = call.build.shape(parameters[sized_by])
        return _with_shape(call, node, shape and (prod(shape), 1))

    return lower


def _with_shape(call: BuiltinCall, node: Node, shape: tuple[int, ...] | None) -> Node:
    if shape and type(node) is not Const:
        call.build.shapes[node] = shape
    return node


def _gamma(call: BuiltinCall, shape: Node, rate: Node) -> Node:
    if (known := number_of(rate)) is not None and known <= 0:
        raise ModelError("the rate of Gamma must be positive", hint="write Gamma(shape, rate)")
    return draw(call, FAMILIES["gamma"], shape, call.graph.divide(call.build.one, rate))


def _flip(call: BuiltinCall, p: Node) -> Node:
    return draw(call, FAMILIES["flip"], p)


def _uniform_int(call: BuiltinCall, low: Node, high: Node, where: Node | None = None) -> Node:
    return low if low is high else draw(call, FAMILIES["uniform_int"], low, high, where=where)


def _index(call: BuiltinCall, weights: Sequence[Node]) -> Node:
    """A position among the weights, which need not sum to 1."""
    graph = call.graph
    total = graph.add(*weights)
    if total is call.build.zero or any((number_of(weight) or 0) < 0 for weight in weights):
        raise ModelError("weights must be at least 0, and some weight must be positive")
    total = graph.apply(ABS, total)  # So that negative weights stay negative, and are caught.
    return draw(call, FAMILIES["categorical"], *(graph.divide(w, total) for w in weights))


def _categorical(call: BuiltinCall, table: Any) -> Any:
    build = call.build

    def choose(pairs: Any) -> Any:
        if pairs is call.graph.null:
            return pairs
        weights = dict(pairs)  # A repeated key keeps its last weight.
        keys = list(weights)
        if all(type(key) is Const and type(key.value) is int for key in keys):
            keys.sort(key=lambda key: key.value)  # Then the position is often the value itself.
        last = reversed(call.sets.unique(keys[::-1]))
        kept = [
            build.choose([(c, weights[k])], build.zero) for k, c in zip(keys, last, strict=True)
        ]
        return build.pick(_index(call, kept), keys)

    return build.open(table, choose, call.expression.type)


def _discrete(call: BuiltinCall, weights: Node) -> Node:
    shape = call.build.shape(weights)
    if shape and (type(weights) is Const or is_assembled(weights)) and prod(shape) <= MAX_WEIGHTS:
        positions = map(call.graph.const, range(prod(shape)))
        return _index(call, [flat_entry(call, weights, i) for i in positions])
    node = draw(call, VECTOR_FAMILIES["discrete"], weights)
    if shape and type(node) is not Const and call.build.defined(node) is call.graph.true:
        call.build.supports.declare(node, range(prod(shape)))
    return node


def _uniform_choice(call: BuiltinCall, bag: Any) -> Any:
    graph, build, kind = call.graph, call.build, call.expression.type
    size = call.sets.size(bag)
    filled = build.less(build.zero, size)
    if filled is graph.false:
        return graph.null
    parts = bag.parts if type(bag) is Union and type(size) is not Const else []
    members = [part.member for _, part in parts if type(part) is Single]
    if 0 < len(members) == len(parts) <= MAX_WEIGHTS:
        # A weight for each candidate, so that observing the choice fixes a variable.
        share = graph.divide(build.one, size)
        weights = [graph.cases([(condition, share)], build.zero) for condition, _ in parts]
        index = draw(call, FAMILIES["categorical"], *weights, where=filled)
        if filled is graph.true:
            build.supports.declare(index, range(len(members)))
        chosen = build.pick(index, members)
    else:
        index = _uniform_int(call, build.zero, graph.linear([(1, size)], -1), filled)
        chosen = build.guarded(lambda: call.sets.member(bag, index, kind), kind, filled)
    return build.choose([(filled, chosen)], graph.null)


def _multivariate_gaussian(call: BuiltinCall, mean: Node, covariance: Node) -> Node:
    center, spread = call.build.shape(mean), call.build.shape(covariance)
    if center and spread and (1 not in center or spread != (prod(center),) * 2):
        raise ModelError(
            f"the mean is {center[0]}x{center[1]} and the covariance {spread[0]}x{spread[1]}",
            hint="a mean of n entries needs an n x n covariance",
        )
    node = draw(call, VECTOR_FAMILIES["multivariate_normal"], mean, covariance)
    return _with_shape(call, node, (spread and (spread[0], 1)) or (center and (prod(center), 1)))


def _uniform_vector(call: BuiltinCall, *ranges: Node) -> Node:
    bounds = call.build.matrix(matrices.VSTACK, ranges)
    shape = call.build.shape(bounds)
    if shape and shape[1] != 2:
        raise ModelError("each range of UniformVector must be a row", hint="write [low, high]")
    node = draw(call, VECTOR_FAMILIES["uniform_vector"], bounds)
    return _with_shape(call, node, shape and (shape[0], 1))


def _gem(call: BuiltinCall, concentration: Node, length: Node) -> Node:
    node = draw(call, VECTOR_FAMILIES["gem"], concentration, length)
    known = number_of(length)
    if type(known) is int:
        matrices.check_size(known, 1)
    return _with_shape(call, node, (known, 1) if type(known) is int else None)


def _inverse_wishart(call: BuiltinCall, scale: Node, degrees: Node) -> Node:
    node = draw(call, VECTOR_FAMILIES["inverse_wishart"], scale, degrees)
    return _with_shape(call, node, call.build.shape(scale))


def law(
    name: str,
    parameters: tuple[Type, ...],
    result: Type | Callable[..., Type],
    lower: Lower,
    repeats: bool = False,
    pooled: Family | None = None,
) -> Builtin:
    return Builtin(name, parameters, result, lower, repeats, True, pooled)


def of_family(name: str, family: Family) -> Builtin:
    parameters = (REAL,) * len(family.parameters)
    result = INTEGER if family.kind == "count" else REAL
    return law(name, parameters, result, lambda call, *args: draw(call, family, *args))


# These have the parameters that they have in .pl programs. BLOG itself lacks those from LogNormal.
_PLAIN = {
    "Gaussian": "gaussian", "UnivarGaussian": "gaussian", "Beta": "beta", "Laplace": "laplace",
    "Exponential": "exponential", "UniformReal": "uniform", "Geometric": "geometric",
    "NegativeBinomial": "negative_binomial",
    "LogNormal": "lognormal", "Weibull": "weibull", "Gumbel": "gumbel", "Logistic": "logistic",
    "StudentT": "student_t", "Triangular": "triangular", "InverseGamma": "inverse_gamma",
}  # fmt: skip
FAMILY_NAMES = _PLAIN | {  # Those that take named parameters.
    "Gamma": "gamma", "UniformInt": "uniform_int", "Binomial": "binomial", "Poisson": "poisson",
}  # fmt: skip

LAWS = [
    *(of_family(title, FAMILIES[name]) for title, name in _PLAIN.items()),
    law("Gamma", (REAL, REAL), REAL, _gamma),
    law("UniformInt", (INTEGER, INTEGER), INTEGER, _uniform_int),
    law("BooleanDistrib", (REAL,), BOOLEAN, _flip),
    law(
        "Bernoulli",
        (REAL,),
        INTEGER,
        lambda call, p: call.build.indicator(_flip(call, p)),
        pooled=BINOMIAL,
    ),
    law("Binomial", (INTEGER, REAL), INTEGER, _scalar("binomial")),
    law("Poisson", (REAL,), INTEGER, _scalar("poisson"), pooled=POISSON),
    law("Categorical", (Type(MAP.name, (MAP.element, REAL)),), element, _categorical),
    law("UniformChoice", (SET,), element, _uniform_choice),
    law("Discrete", (MATRIX,), INTEGER, _discrete),
    law("Multinomial", (INTEGER, MATRIX), COUNTS, _column("multinomial", sized_by=1)),
    law("Dirichlet", (MATRIX,), MATRIX, _column("dirichlet")),
    law("GEM", (REAL, INTEGER), MATRIX, _gem),
    law("MultivarGaussian", (MATRIX, MATRIX), MATRIX, _multivariate_gaussian),
    law("IsotropicMultivarGaussian", (MATRIX, REAL), MATRIX, _column("isotropic_normal")),
    law("UniformVector", (MATRIX,), MATRIX, _uniform_vector, repeats=True),
    law("InverseWishart", (MATRIX, REAL), MATRIX, _inverse_wishart),
]
