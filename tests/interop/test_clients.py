"""SciPy, scikit-learn and einops on serrate's tensors, against their results for NumPy's arrays."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import output_of, rng_for, tensor

import serrate as sr

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported.

TABLE = rng_for("table").uniform(0.1, 0.9, (40, 5))
A, B = TABLE.T[:2]
TRUTH, GUESS = rng_for("labels").integers(0, 3, (2, 40))


def check(device, function, *arrays):
    expected, results = function(*arrays), function(*(tensor(x, device) for x in arrays))
    if not isinstance(expected, tuple | list):
        expected, results = [expected], [results]
    for result, wanted in zip(results, expected, strict=True):
        if type(wanted) is not float:
            assert isinstance(result, sr.Tensor) and result.device == device
        assert_allclose(sr.asarray(result, dtype=sr.float64).numpy(), wanted, rtol=1e-9, atol=1e-12)


@pytest.fixture
def sklearn():
    sklearn = pytest.importorskip("sklearn", minversion="1.8")
    with sklearn.config_context(array_api_dispatch=True):
        yield sklearn


def test_importing_serrate_loads_no_optional_package():
    packages = ["cupy", "distributed", "jax", "polars", "pyarrow", "scipy", "sklearn", "torch"]
    assert output_of(f"print([each for each in {packages} if each in sys.modules])") == "[]"


@pytest.mark.parametrize("name", ["zscore", "skew", "kurtosis", "sem", "gmean", "tvar"])
def test_scipy_statistics(device, name):
    pytest.importorskip("scipy", minversion="1.17")
    check(device, getattr(pytest.importorskip("scipy.stats"), name), TABLE)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_scipy_special_functions(device, name):
    pytest.importorskip("scipy", minversion="1.17")
    function = getattr(pytest.importorskip("scipy.special"), name)
    check(device, lambda x: function(x, axis=1), TABLE)


def test_scipy_functions_that_stay_on_the_cpu():
    """They call NumPy, or make arrays without naming a device."""
    pytest.importorskip("scipy", minversion="1.17")
    from scipy import special, stats

    for function in (special.gammaln, stats.entropy, stats.rankdata):
        check(sr.cpu(), function, TABLE)
    for test in (stats.ttest_ind, stats.pearsonr, stats.mannwhitneyu):
        check(sr.cpu(), test, A, B)


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "Normalizer"])
def test_scikit_learn_scalers(device, sklearn, name):
    scaler = getattr(pytest.importorskip("sklearn.preprocessing"), name)
    check(device, lambda x: scaler().fit_transform(x), TABLE)


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("r2_score", (A, B)),
        ("mean_absolute_error", (A, B)),
        ("accuracy_score", (TRUTH, GUESS)),
        ("f1_score", (TRUTH % 2, GUESS % 2)),
        ("log_loss", (TRUTH % 2, A)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_scikit_learn_metrics(device, sklearn, name, arrays):
    check(device, getattr(pytest.importorskip("sklearn.metrics"), name), *arrays)


def test_einops_also_fuses_and_differentiates(device):
    einops = pytest.importorskip("einops.array_api")

    def pooled(x):
        packed, _ = einops.pack([x, x[:, 0]], "row *")
        blocks = einops.rearrange(packed, "(block row) column -> column block row", block=4)
        return einops.repeat(einops.reduce(blocks, "c b r -> b c", "mean"), "b c -> b (c 2)")

    expected = np.repeat(np.column_stack([TABLE, A]).reshape(4, 10, 6).mean(1), 2, axis=1)
    x = tensor(TABLE, device)
    for function in (pooled, sr.fuse(pooled)):
        assert_allclose(function(x).numpy(), expected)
    gradient = sr.grad(lambda x: sr.sum(pooled(x)))(x)
    assert_allclose(gradient.numpy(), np.tile([0.4, 0.2, 0.2, 0.2, 0.2], (40, 1)))
