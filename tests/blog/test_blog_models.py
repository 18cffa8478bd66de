"""Random models, against closed forms."""

import math

import numpy as np
import pytest
from pytest import approx

import hplp
from hplp_solver.ir.nodes import NULL


def poisson(k, mean):
    return math.exp(-mean) * mean**k / math.factorial(k)


def normal(x, mean, variance):
    return math.exp(-((x - mean) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)


@pytest.mark.parametrize(
    ("law", "mean", "variance"),
    [
        ("Gaussian(1, 4)", 1, 4),
        ("Gamma(3, 2)", 1.5, 0.75),
        ("Exponential(4)", 0.25, 1 / 16),
        ("Beta(2, 6)", 0.25, 12 / 576),
        ("Laplace(1, 2)", 1, 8),
        ("UniformReal(1, 4)", 2.5, 0.75),
        ("UniformInt(1, 4)", 2.5, 1.25),
        ("Bernoulli(0.3)", 0.3, 0.21),
        ("Binomial(10, 0.3)", 3, 2.1),
        ("Poisson(3)", 3, 3),
        ("Geometric(0.25)", 3, 12),
        ("NegativeBinomial(2, 0.8)", 0.5, 0.625),
        ("Categorical({1 -> 9, 5 -> 1, 1 -> 3})", 2, 3),
        ("Discrete([1; 0; 3])", 1.5, 0.75),
        ("UniformChoice({2, 2, 4})", 3, 1),
        ("UniformChoice({i / 2 for Integer i : i > 0 & i < 4})", 2 / 3, 2 / 9),
    ],
)
def test_scalar_conventions(sampled, law, mean, variance):
    [x] = sampled(f"random Real x ~ {law}; query x;")
    assert x.mean == approx(mean, abs=variance**0.5 / 40)
    assert x.sd**2 == approx(variance, rel=0.08)


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ("MultivarGaussian([1, 2], [2, 1; 1, 2])", [[1], [2]]),
        ("IsotropicMultivarGaussian([1; 2], 0.5)", [[1], [2]]),
        ("Dirichlet([1; 3])", [[0.25], [0.75]]),
        ("Multinomial(8, [1; 3])", [[2], [6]]),
        ("UniformVector([0, 2], [2, 6])", [[1], [4]]),
        ("InverseWishart([7, 0; 0, 14], 10)", [[1, 0], [0, 2]]),
    ],
)
def test_matrix_conventions(sampled, law, mean):
    [x] = sampled(f"random RealMatrix x ~ {law}; query x;")
    assert np.array(x.mean) == approx(np.array(mean), abs=0.04)


def test_a_negative_binomial_weighs_as_it_samples(blog):
    model = blog("""
    random Boolean b ~ BooleanDistrib(0.5);
    random Integer n ~ if b then NegativeBinomial(2, 0.8) else Bernoulli(0.5);
    obs n = 0;""")
    assert model.sample("b", seed=1).estimate == approx(0.64 / 1.14, abs=0.01)


def test_defaults_where_no_branch_applies(sampled):
    flag, count, level, neither = sampled("""
    type T; distinct T a;
    random Boolean c ~ BooleanDistrib(0.25);
    random Boolean flag ~ if c then true;
    type U; #U ~ if c then 2;
    random T some ~ if c then a;
    random Boolean p(T x) ~ BooleanDistrib(0.5);
    random Integer pick ~ if p(some) then 1 else 2;
    query flag == false; query #U; query some; query pick == null;""")
    assert [flag.estimate, neither.estimate] == approx([0.75, 0.75], abs=0.01)
    assert count.distribution == approx({0: 0.75, 2: 0.25}, abs=0.01)
    assert level.distribution == approx({"a": 0.25, NULL: 0.75}, abs=0.01)


def test_integer_division_is_exact_on_arrays(sampled):
    [exact] = sampled("""
    random Integer n ~ UniformInt(-2000, 2000);
    query (n * 49) / 49 == n & (n / 49) * 49 + n % 49 == n;""")
    assert exact.estimate == 1


def test_an_observation_with_a_random_argument_is_weighted(sampled):
    same, other = sampled("""
    type T; distinct T a, b;
    random T c ~ Categorical({a -> 0.5, b -> 0.5});
    random Real x(T t) ~ if t == a then Gaussian(0, 1) else Gaussian(2, 1);
    obs x(c) = 0.5; query c == a; query x(b) == 0.5;""")
    expected = normal(0.5, 0, 1) / (normal(0.5, 0, 1) + normal(0.5, 2, 1))
    assert [same.estimate, other.estimate] == approx([expected, 1 - expected], abs=0.015)


def test_real_arguments_that_coincide_share_a_variable(sampled):
    same, fresh = sampled("""
    random Real u ~ Gaussian(0, 1);
    random Boolean c ~ BooleanDistrib(0.3);
    random Real v ~ if c then u else Gaussian(0, 1);
    random Real y(Real x) ~ Gaussian(x, 1);
    query y(u) == y(v); query y(u);""")
    assert same.estimate == approx(0.3, abs=0.01)
    assert fresh.sd == approx(2**0.5, abs=0.03)


def test_a_circle_that_no_world_follows(sampled):
    [x] = sampled("""
    random Boolean first ~ BooleanDistrib(0.25);
    random Real x ~ if first then Gaussian(0, 1) else Gaussian(y + 1, 1);
    random Real y ~ if first then Gaussian(x, 1) else Gaussian(3, 1);
    query x;""")
    assert x.mean == approx(3, abs=0.05)


def test_recursion_that_ends_only_by_chance(sampled):
    run, tree = sampled("""
    random Boolean stops(Integer i) ~ BooleanDistrib(0.02);
    random Integer run(Integer i) ~ if stops(i) then i else run(i + 1);
    random Boolean splits(Integer i) ~ BooleanDistrib(0.2);
    random Integer leaves(Integer i) ~ if splits(i) then leaves(2 * i) + leaves(2 * i + 1) else 1;
    query run(0); query leaves(1);""", n=5000)  # fmt: skip
    assert run.mean == approx(49, abs=3)
    assert tree.mean == approx(4 / 3, abs=0.06)


def test_a_mistake_counts_only_where_a_world_reaches_it(sampled):
    text = """
    random Integer k ~ UniformInt(0, 2);
    random Real x ~ if k < {} then [5, 7][k] else 0; query x;"""
    assert sampled(text.format(2))[0].mean == approx(4, abs=0.1)
    with pytest.raises(hplp.HplpError, match="index 2 is outside"):
        sampled(text.format(3))


def test_a_chain_of_timesteps(sampled):
    [x] = sampled("""
    random Real x(Timestep t) ~ if t == @0 then 0 else Gaussian(x(prev(t)), 1);
    query x(@2500);""", n=500)  # fmt: skip
    assert x.sd == approx(50, rel=0.12)


def test_folds_over_a_random_number_of_objects(sampled):
    total, heavy, heaviest, everyone, count = sampled("""
    type Box; distinct Box Mine; #Box ~ Poisson(3);
    random Real mass(Box b) ~ UniformReal(0, 2);
    query sum({mass(b) for Box b});
    query exists Box b mass(b) > 1.5;
    query max({mass(b) for Box b : b != Mine}) < 1;
    query forall Box b mass(b) < 1;
    query size({b for Box b : mass(b) > 1});""")
    assert [total.mean, count.mean] == approx([4, 2], abs=0.04)
    assert heavy.estimate == approx(1 - 0.75 * math.exp(-0.75), abs=0.01)
    assert heaviest.estimate == approx(math.exp(-1.5) - math.exp(-3), abs=0.01)
    assert everyone.estimate == approx(0.5 * math.exp(-1.5), abs=0.01)


def test_objects_of_every_statement_add_up_and_know_their_origins(sampled):
    count, orphan, siblings = sampled("""
    type Hen; type Egg; distinct Hen A, B; distinct Egg Plastic;
    origin Hen mother(Egg);
    #Egg ~ 1;
    #Egg(mother = h) ~ if h == A then Poisson(2) else 1;
    random Egg chosen ~ UniformChoice({e for Egg e});
    query #Egg; query mother(chosen) == null;
    query size({e for Egg e : mother(e) == mother(chosen)}) == 2;""")
    assert count.mean == approx(5, abs=0.03)
    orphans = sum(poisson(k, 2) * 2 / (k + 3) for k in range(30))
    assert orphan.estimate == approx(orphans, abs=0.01)
    assert siblings.estimate == approx(orphans + poisson(2, 2) * 2 / 5, abs=0.01)


@pytest.mark.parametrize("law", ["Poisson(0.7)", "Bernoulli(0.7)"])
def test_pooled_counts_give_the_same_worlds(sampled, law):
    text = """
    type Hen; type Egg; distinct Hen Old; origin Hen mother(Egg);
    #Hen ~ Poisson(1); #Egg(mother = h) ~ %s;
    random Egg one ~ UniformChoice({e for Egg e});
    obs #Egg > 1;
    query #Hen; query #Egg; query one; query #{e for Egg e : !(mother(e) != mother(one))};"""
    pooled, plain = sampled(text % law), sampled(text % f"if true then {law}")
    for left, right in zip(pooled, plain, strict=True):
        values = left.distribution.keys() | right.distribution.keys()
        gaps = [left.distribution.get(v, 0) - right.distribution.get(v, 0) for v in values]
        assert max(map(abs, gaps)) < 0.02, left.query


def test_a_type_that_is_its_own_origin(sampled):
    [count] = sampled("""
    type Cell; distinct Cell Seed; origin Cell parent(Cell);
    #Cell(parent = c) ~ Binomial(2, 0.2);
    query #Cell;""", n=4000)  # fmt: skip
    assert count.mean == approx(1 / 0.6, abs=0.08)


def test_symbols_are_drawn_without_replacement(blog):
    model = blog("""
    type Ball; distinct Ball Red; #Ball ~ Poisson(3);
    obs {b for Ball b} = {X, Y, Z};""")
    different, *red = model.sample_all(
        ["X != Y & Y != Z & X != Z", "X == Red", "Y == Red", "Z == Red"], n=20_000, seed=1
    )
    assert different.estimate == 1
    assert [row.estimate for row in red] == approx([1 / 3] * 3, abs=0.015)


def test_given_may_name_symbols_for_one_question(blog):
    model = blog(
        "type Ball; #Ball ~ Poisson(3); random Ball drawn ~ UniformChoice({b for Ball b});"
    )
    answer = model.sample("drawn == X", given="{b for Ball b} = {X, Y}", n=20_000, seed=1)
    assert answer.estimate == approx(0.5, abs=0.02)
    with pytest.raises(hplp.HplpError, match="unknown name X"):
        model.sample("drawn == X")


def test_sets_as_random_values(sampled):
    stronger, team = sampled("""
    type Person; distinct Person Ann, Ben, Cat;
    random Boolean joins(Person p) ~ BooleanDistrib(0.5);
    random Set team(Integer round) ~ if round == 0 then {p for Person p : joins(p)} else {Cat};
    random Real power(Person p) ~ Gaussian(1, 1);
    obs team(0) = {Ann, Ben};
    query sum([power(p) for Person p in team(0)]) > sum([power(p) for Person p in team(1)]);
    query team(0);""")
    assert stronger.estimate == approx(0.5 * math.erfc(-1 / 6**0.5), abs=0.02)
    assert team.distribution == {"{Ann, Ben}": 1}


def test_a_set_that_persists_through_time(sampled):
    size, both = sampled("""
    type T; distinct T a, b;
    random Boolean stays(Timestep t) ~ BooleanDistrib(0.999);
    random Set S(Timestep t) ~
      if t == @0 then {a for T x} else if stays(t) then S(prev(t)) else {a, b};
    query size(S(@500)); query S(@500) == {a, b};""", n=4000)  # fmt: skip
    assert size.distribution == {2: approx(1)}
    assert both.estimate == approx(1 - 0.999**500, abs=0.03)


def test_negative_weights_are_not_normalised_away(sampled):
    with pytest.raises(hplp.HplpError, match="negative"):
        sampled("""
        random Real r ~ UniformReal(-2, 1);
        random Integer c ~ Categorical({0 -> r, 1 -> r}); query c;""")


def test_a_matrix_of_scalars_is_observed_entry_by_entry(sampled):
    [center] = sampled("""
    random Real center ~ Gaussian(0, 1);
    random Real x(Integer i) ~ Gaussian(center, 1);
    random RealMatrix both ~ [x(1); x(2)];
    obs both = [1, 2]; query center;""")
    assert center.mean == approx(1, abs=0.03)


def test_a_matrix_of_random_size(sampled):
    [index] = sampled("""
    type Topic; #Topic ~ UniformInt(1, 2);
    random RealMatrix weights ~ Dirichlet(ones(#Topic));
    random Topic topic ~ Discrete(weights);
    query topic;""")
    assert index.distribution == approx({0: 0.75, 1: 0.25}, abs=0.01)


def test_python_distributions_and_functions(blog):
    law = hplp.Law(["scale"], lambda rng, size, scale: rng.rayleigh(scale, size))
    model = blog(
        "random Real r ~ Rayleigh(hypot(3, 4));",
        distributions={"Rayleigh": law},
        functions={"hypot": np.hypot},
    )
    assert model.sample("hypot(r, 0)", seed=1).mean == approx(5 * (math.pi / 2) ** 0.5, abs=0.05)


URN = """
type Ball; #Ball ~ Poisson(2);
random Boolean blue(Ball b) ~ BooleanDistrib(0.3);
random Ball drawn(Integer i) ~ UniformChoice({b for Ball b});
"""


@pytest.mark.parametrize(
    ("text", "goal", "truth"),
    [
        (URN, "exists Ball b blue(b)", 1 - math.exp(-0.6)),
        (URN, "size({b for Ball b : blue(b)}) == 2", poisson(2, 0.6)),
        (URN.replace("Poisson(2)", "UniformInt(0, 2)"), "blue(drawn(1)) & blue(drawn(2))", 0.165),
        ("random Integer k ~ Discrete([1; 3]);", "[0.1, 0.7][k] + 0.2 == 0.3", 0.25),
        ("random Integer k ~ UniformInt(1, 4);", "matsum(ones(k) * k) > 4", 0.5),
        ("random Real x ~ Gamma(1, 2);", "x > 1", math.exp(-2)),
    ],
)
def test_bounds(blog, text, goal, truth):
    answer = blog(text).query(goal, eps=1e-6, timeout=20)
    assert answer.status == "converged"
    assert answer.lower - 1e-15 <= truth <= answer.upper + 1e-15


def test_bounds_refuse_an_irrational_matrix_by_name(blog):
    with pytest.raises(hplp.HplpError, match="logdet"):
        blog("").query("logdet(2 * eye(2)) > 1")


def test_a_negative_power_of_zero_is_null(sampled):
    [null] = sampled("random Integer k ~ Bernoulli(0.5); query k ^ -1 == null;")
    assert null.estimate == approx(0.5, abs=0.01)


def test_bounds_refuse_a_vector_distribution_by_name(blog):
    with pytest.raises(hplp.HplpError, match=r"(?s)gem.*sample"):
        blog("random RealMatrix w ~ GEM(1, 3);").query("w[0] > 0.5")


def test_bounds_on_the_objects_of_one_pooled_origin(blog):
    model = blog("""
    type Hen; type Egg; distinct Hen A, B, C; origin Hen mother(Egg);
    #Egg(mother = h) ~ Bernoulli(0.3); obs #Egg = 2;""")
    answer = model.query("exists Egg e mother(e) == B", eps=1e-9)
    assert answer.lower <= 2 / 3 <= answer.upper < answer.lower + 1e-8
