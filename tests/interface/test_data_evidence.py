"""Evidence as a dict or a pandas row, in each language."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hplp

MODELS = {
    "pl": """
        0.2::rain. sky ~ {0.9: grey, 0.1: blue} :- rain. sky ~ {0.3: grey, 0.7: blue} :- \\+ rain.
        temp(_) ~ normal(0, 1) :- rain. temp(_) ~ normal(1, 1) :- \\+ rain.
    """,
    "blog": """
        type Sky; distinct Sky grey, blue; random Boolean rain ~ BooleanDistrib(0.2);
        random Sky sky ~ if rain then Categorical({grey -> 0.9, blue -> 0.1})
            else Categorical({grey -> 0.3, blue -> 0.7});
        random Real temp(Integer i) ~ Gaussian(if rain then 0 else 1, 1);
    """,
}


@pytest.mark.parametrize("language", MODELS)
def test_values_by_name(language):
    model = hplp.parse(MODELS[language], language)
    odds = 0.2 * 0.9 / (0.8 * 0.3) * np.exp(-0.5)
    row = pd.DataFrame({"sky": ["grey"], "temp(1)": [1.0], "temp(2)": [np.nan]}).iloc[0]
    assert model.query("rain", given=row, eps=1e-9).estimate == approx(odds / (1 + odds))
    for absent in (False, np.False_, 0.0):
        assert model.distribution("sky", given={"rain": absent})["grey"].estimate == approx(0.3)


@pytest.mark.parametrize("language", MODELS)
@pytest.mark.parametrize(
    "given", [{"sky": "grey ; true"}, {"rain": "maybe"}, {"rian": True}, {"rain | true": True}]
)
def test_data_is_never_program_text(language, given):
    with pytest.raises(hplp.HplpError):
        hplp.parse(MODELS[language], language).query("rain", given=given)


def test_values_for_pclp():
    text = "~a ~ flip(0.5). ~x ~ norm(0.0, 1.0). q <- ~a = true, ~x > 1.0."
    assert hplp.parse(text, "pclp").query("q", given={"a": 1, "~x": 2}).estimate == approx(1)


def test_states_of_a_network():
    text = """
        network n {}
        variable A { type discrete [2] { 0, 1 }; } variable B { type discrete [2] { True, False }; }
        probability (A) { table 0.5, 0.5; } probability (B | A) { (0) 0.1, 0.9; (1) 0.3, 0.7; }
    """
    model = hplp.parse(text, "bif")
    assert model.query("A = 1", given={"B": True}).estimate == approx(0.75)
    assert model.query("B = True", given={"A": 1.0}).estimate == approx(0.3)


def test_it_can_be_sent_to_a_worker():
    from hplp.languages.data_evidence import data_evidence

    [copy] = pickle.loads(pickle.dumps(data_evidence({"x": [1, 2]})))
    assert (copy.name, copy.value) == ("x", [1, 2])
