import pytest

from tests.proxies.miniatures import AUTOFORMERS, PITS, proxy_of
from vitlab.errors import VitlabError
from vitlab.proxies.closed_form import ClosedFormScorer
from vitlab.proxies.feature_proxy import FeatureProxy
from vitlab.proxies.forward import ForwardScorer


def test_the_default_is_the_papers_best_proxy():
    assert FeatureProxy() == FeatureProxy("entropy", "mhsa_out+m1+m2", "token", 1, "softmax")


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("MHSA_out", "mhsa_out"),
        ("M_1", "m1"),
        ("V'", "v_attn"),
        ("V′", "v_attn"),
        ("V", "v"),
        ("GELU_{out}", "gelu_out"),
        ("$SC_{MSA_{out}}$", "sc_msa_out"),
        ("LN_{N2_SC_{out}}", "ln_2_sc_out"),
        ("LN_E_out", "ln_e_out"),
        ("M_2 + QKV + M_1", "qkv+m1+m2"),
        ("Q+K+V", "q+k+v"),
    ],
)
def test_the_papers_spellings(written, canonical):
    assert FeatureProxy(features=written).features == canonical


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"features": "m3"}, "'m3'.*mhsa_out.*ln_e_out"),
        ({"features": ""}, "valid choices"),
        ({"features": "m1+"}, "valid choices"),
        ({"features": "m1+M_1"}, "m1 is listed twice"),
        ({"measure": "variance"}, "proxy.measure.*entropy, min_eigen"),
        ({"axis": "tokens"}, "proxy.axis.*token, embedding"),
        ({"estimator": "kde"}, "proxy.estimator.*softmax, abs, histogram"),
        *(({"u": u}, "proxy.u=.*out of range") for u in (0, -1, 1.5, True, "8")),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(VitlabError, match=message):
        FeatureProxy(**fields)


@pytest.mark.parametrize("engine", [ForwardScorer, ClosedFormScorer])
@pytest.mark.parametrize(
    ("archs", "features", "axis", "most"),
    [
        (AUTOFORMERS[:2], "m1", "token", 26),
        (AUTOFORMERS[:2], "m1+ep", "token", 25),
        (AUTOFORMERS[:2], "m1", "embedding", 36),
        (AUTOFORMERS[:2], "qkv+m2", "embedding", 24),
        (PITS[:2], "m1", "token", 10),
        (PITS[:2], "e", "embedding", 24),
    ],
)
def test_u_goes_up_to_the_fewest_variables(engine, archs, features, axis, most):
    scorer = engine(proxy_of(features, axis, u=most))
    scorer.prepare(archs)
    assert min(scorer(archs)) > 0
    with pytest.raises(VitlabError, match=f"proxy.u={most + 1} .* 1 to {most}$"):
        engine(proxy_of(features, axis, u=most + 1)).prepare(archs)
