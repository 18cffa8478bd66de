"""Valid programs with a few words changed are answered and sampled, or refused as mistakes."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hplp

PROGRAMS = {
    "pl": [
        """c ~ {0.3: a, 0.7: b}. x(a) ~ normal(0, 1). x(b) ~ gamma(2, 1). 0.5::p(1). 0.2::p(2).
        q :- findall(X, p(X), L), length(L, N), x(c) > N. evidence(x(a) ~= 0.5). query(q).""",
        """n ~ poisson(2). u ~ beta(2, 3). P::h(I) :- u ~= P, between(1, n, I).
        factor(u > 0.5, log(2)). q :- h(1) ; n == 0. query(q). query(u + 1 < sqrt(2)).""",
    ],
    "pclp": [
        """~o ~ uniformObjects(3). ~f(_) ~ norm(0.0, 1.0). ~b ~ flip(0.5). p(0).
        p(N) <- p(N + -1), N > 0, ~f(~o) > 0.5. evidence ~b = true. query p(2)."""
    ],
    "blog": [
        """type B; #B ~ UniformInt(1, 2); random Real w(B b) ~ Gaussian(0, 1);
        random B p ~ UniformChoice({b for B b}); obs w(p) = 0.5; query size({b for B b}) > 1;"""
    ],
}
STRANGE = ["0", "-1", "0.0", "1e30", "_", "[]", "true", '"s"']


def shape(word):
    return word[0].isdigit(), word[0].isupper(), word[0].isalnum()


@st.composite
def mutants(draw, language):
    pieces = re.split(r"(\d+\.\d+|\w+)", draw(st.sampled_from(PROGRAMS[language])))
    for i in draw(st.lists(st.sampled_from(range(1, len(pieces), 2)), min_size=1, max_size=2)):
        alike = [word for word in pieces[1::2] if shape(word) == shape(pieces[i])]
        pieces[i] = draw(st.sampled_from(alike) | st.sampled_from(STRANGE))
    return "".join(pieces)


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_unchanged_programs_are_answered(language):
    for text in PROGRAMS[language]:
        assert all(0 < row.estimate < 1 for row in hplp.parse(text, language).query_all(eps=0.01))


@pytest.mark.parametrize("language", PROGRAMS)
@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_only_hplp_errors_come_out(language, data):
    text = data.draw(mutants(language))
    with contextlib.suppress(hplp.HplpError):
        for row in hplp.parse(text, language).query_all(eps=0.05, timeout=0.2):
            assert row.lower <= row.upper
    with contextlib.suppress(hplp.HplpError):
        assert all(map(str, hplp.parse(text, language).sample_all(n=100, seed=1, timeout=0.2)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fixed Real m = exp(1e20); query m;", "beyond"),
        (
            """random Integer n ~ UniformInt(2, 3); random RealMatrix w ~ Dirichlet(ones(n));
            random Integer a ~ Discrete(w); query a;""",
            "hplp sample",
        ),
    ],
)
def test_mutants_that_bounds_refuse(text, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(text, "blog").query_all()
