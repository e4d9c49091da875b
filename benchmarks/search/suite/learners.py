"""Real models on the data sets that come with scikit-learn, small enough to train in a blink."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import lightgbm
import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier

from benchmarks.search.problem import (
    Choice,
    Number,
    Outcome,
    Parameter,
    Params,
    Problem,
    noise_source,
)

TRIALS = 60
# A noisy evaluation trains with one of this many random states, so their mean is its exact
# expectation, and affordable.
RANDOM_STATES = 6


def _problem(
    name: str,
    space: tuple[Parameter, ...],
    loss: Callable[[Params, int], float],
    *,
    noisy: bool,
) -> Problem:
    states = RANDOM_STATES if noisy else 1

    @cache
    def measure(point: tuple[tuple[str, Any], ...], state: int) -> float:
        # Stopping short is part of what is being tuned.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return float(loss(dict(point), state))

    def evaluate(params: Params, seed: int) -> Outcome:
        state = int(noise_source(params, seed).integers(states))
        return Outcome(measure(tuple(sorted(params.items())), state))

    def noise_free(params: Params) -> float:
        return sum(measure(tuple(sorted(params.items())), s) for s in range(states)) / states

    return Problem(name, space, TRIALS, evaluate, noise_free)


def _split(load: Callable[..., Any], train_rows: int) -> tuple[Any, Any, Any, Any]:
    parts = train_test_split(*load(return_X_y=True), train_size=train_rows, random_state=0)
    x, test_x, y, test_y = parts
    scaler = StandardScaler().fit(x)
    return scaler.transform(x), scaler.transform(test_x), y, test_y


def _boost(params: Params, objective: str, state: int, x: Any, y: Any) -> lightgbm.Booster:
    fixed = {"objective": objective, "seed": state, "num_threads": 1, "verbosity": -1}
    settings = {**params, **fixed, "force_col_wise": True, "bagging_freq": 1, "max_bin": 31}
    return lightgbm.train(settings, lightgbm.Dataset(x, y), num_boost_round=settings.pop("rounds"))


def svr_diabetes(name: str) -> Problem:
    """Support vector regression; conditional on the kernel; the library's poor defaults."""
    x, test_x, y, test_y = _split(datasets.load_diabetes, 250)
    curved = ("rbf", "poly", "sigmoid")
    space = (
        Choice("kernel", (*curved, "linear"), "rbf"),
        Number("C", 1e-2, 1e4, 1.0, log=True),
        Number("epsilon", 1e-2, 1e2, 0.1, log=True),
        Number("gamma", 1e-4, 1.0, 0.1, log=True, when=("kernel", curved)),
        Number("coef0", -1.0, 2.0, 0.0, when=("kernel", ("poly", "sigmoid"))),
        Number("degree", 2, 4, 3, integer=True, when=("kernel", ("poly",))),
    )

    def loss(params: Params, state: int) -> Any:
        model = SVR(max_iter=5000, **params).fit(x, y)
        return root_mean_squared_error(test_y, model.predict(test_x))

    return _problem(name, space, loss, noisy=False)


def lightgbm_cancer(name: str) -> Problem:
    """Gradient boosting for classification; noisy; close to the library's defaults."""
    x, test_x, y, test_y = _split(datasets.load_breast_cancer, 250)
    space = (
        Number("rounds", 10, 150, 100, log=True, integer=True),
        Number("learning_rate", 0.005, 1.0, 0.1, log=True),
        Number("num_leaves", 2, 64, 31, log=True, integer=True),
        Number("min_data_in_leaf", 2, 80, 20, log=True, integer=True),
        Number("feature_fraction", 0.1, 1.0, 1.0),
        Number("bagging_fraction", 0.3, 1.0, 1.0),
        Number("lambda_l1", 1e-4, 10.0, 1e-4, log=True),
        Number("lambda_l2", 1e-4, 100.0, 1e-4, log=True),
        Choice("extra_trees", ("false", "true"), "false"),
    )

    def loss(params: Params, state: int) -> Any:
        return log_loss(test_y, _boost(params, "binary", state, x, y).predict(test_x))

    return _problem(name, space, loss, noisy=True)


def mlp_digits(name: str) -> Problem:
    """A network with ten epochs to learn in; noisy; the library's poor defaults."""
    x, test_x, y, test_y = _split(datasets.load_digits, 300)
    space = (
        Number("hidden_layer_sizes", 8, 128, 100, log=True, integer=True),
        Choice("activation", ("relu", "tanh", "logistic"), "relu"),
        Number("learning_rate_init", 1e-4, 1.0, 1e-3, log=True),
        Number("alpha", 1e-6, 10.0, 1e-4, log=True),
        Number("batch_size", 32, 256, 200, log=True, integer=True),
        Number("beta_1", 0.0, 0.99, 0.9),
        Number("beta_2", 0.8, 0.9999, 0.999),
    )

    def loss(params: Params, state: int) -> Any:
        model = MLPClassifier(max_iter=10, random_state=state, **params).fit(x, y)
        return log_loss(test_y, model.predict_proba(test_x))

    return _problem(name, space, loss, noisy=True)


def lightgbm_diabetes(name: str) -> Problem:
    """Gradient boosting for regression; noisy; conditional on the booster; no defaults."""
    x, test_x, y, test_y = _split(datasets.load_diabetes, 250)
    # DART keeps the mean in its first tree, and ruins a model now and then by dropping it.
    y, test_y = y - y.mean(), test_y - y.mean()
    space = (
        Choice("boosting", ("gbdt", "dart")),
        Number("rounds", 10, 100, log=True, integer=True),
        Number("learning_rate", 1e-4, 1.0, log=True),
        Number("num_leaves", 2, 32, log=True, integer=True),
        Number("min_data_in_leaf", 2, 80, log=True, integer=True),
        Number("feature_fraction", 0.1, 1.0),
        Number("bagging_fraction", 0.3, 1.0),
        Number("lambda_l2", 1e-3, 1e3, log=True),
        Number("drop_rate", 0.01, 0.5, log=True, when=("boosting", ("dart",))),
        Number("skip_drop", 0.0, 0.9, when=("boosting", ("dart",))),
    )

    def loss(params: Params, state: int) -> Any:
        model = _boost(params, "regression", state, x, y)
        return root_mean_squared_error(test_y, model.predict(test_x))

    return _problem(name, space, loss, noisy=True)


def pipeline_digits(name: str) -> Problem:
    """PCA and a choice of three classifiers, each with its own parameters; no defaults."""
    x, test_x, y, test_y = _split(datasets.load_digits, 400)
    tree, neighbours, linear = (("model", (m,)) for m in ("tree", "neighbours", "linear"))
    space = (
        Choice("model", ("tree", "neighbours", "linear")),
        Number("components", 2, 56, integer=True),
        Choice("whiten", ("no", "yes")),
        Number("max_depth", 2, 20, integer=True, when=tree),
        Number("min_samples_leaf", 1, 30, log=True, integer=True, when=tree),
        Number("n_neighbors", 1, 50, log=True, integer=True, when=neighbours),
        Choice("weights", ("uniform", "distance"), when=neighbours),
        Number("C", 1e-4, 1e3, log=True, when=linear),
    )
    models: dict[str, Any] = {
        "tree": lambda **own: DecisionTreeClassifier(random_state=0, **own),
        "neighbours": lambda **own: KNeighborsClassifier(algorithm="brute", **own),
        "linear": lambda C: LogisticRegression(max_iter=30, alpha=1 / C),
    }

    def loss(params: Params, state: int) -> Any:
        own = dict(params)
        whiten = own.pop("whiten") == "yes"
        pca = PCA(own.pop("components"), whiten=whiten, svd_solver="covariance_eigh")
        model = make_pipeline(pca, models[own.pop("model")](**own)).fit(x, y)
        # The Brier score, since log loss is unbounded for the zeros that trees and votes give.
        return ((model.predict_proba(test_x) - np.eye(10)[test_y]) ** 2).sum(1).mean()

    return _problem(name, space, loss, noisy=False)


def sgd_cancer(name: str) -> Problem:
    """A linear model; noisy; conditional on its penalty and schedule; the library's defaults."""
    x, test_x, y, test_y = _split(datasets.load_breast_cancer, 200)
    stepped = ("constant", "invscaling")
    space = (
        Choice("penalty", ("l2", "l1", "elasticnet"), "l2"),
        Choice("learning_rate", ("optimal", *stepped), "optimal"),
        Number("alpha", 1e-6, 1.0, 1e-4, log=True),
        Number("max_iter", 1, 30, 5, log=True, integer=True),
        Number("l1_ratio", 0.0, 1.0, 0.15, when=("penalty", ("elasticnet",))),
        Number("eta0", 1e-4, 10.0, 0.01, log=True, when=("learning_rate", stepped)),
        Number("power_t", 0.1, 1.0, 0.5, when=("learning_rate", ("invscaling",))),
    )

    def loss(params: Params, state: int) -> Any:
        model = SGDClassifier("log_loss", tol=None, random_state=state, **params).fit(x, y)
        return log_loss(test_y, model.predict_proba(test_x))

    return _problem(name, space, loss, noisy=True)


def kernel_friedman(name: str) -> Problem:
    """Kernel ridge regression, with a scale for each of eight inputs, of which three are idle."""
    table = datasets.make_friedman1(400, 8, noise=0.5, random_state=0)
    x, test_x, y, test_y = _split(lambda **_: table, 150)
    scales = [Number(f"scale{i}", 0.01, 3.0, 1.0, log=True) for i in range(8)]
    space = (Choice("kernel", ("rbf", "laplacian")), Number("alpha", 1e-5, 10.0, 1.0, log=True))

    def loss(params: Params, state: int) -> Any:
        scale = np.array([params[p.name] for p in scales])
        model = KernelRidge(params["alpha"], kernel=params["kernel"]).fit(x * scale, y)
        return root_mean_squared_error(test_y, model.predict(test_x * scale))

    return _problem(name, (*space, *scales), loss, noisy=False)


def lightgbm_parity(name: str) -> Problem:
    """Gradient boosting that tells odd digits from even; noisy; no defaults."""
    x, test_x, y, test_y = _split(datasets.load_digits, 300)
    space = (
        Number("rounds", 5, 40, integer=True),
        Number("learning_rate", 0.01, 2.0, log=True),
        Number("max_depth", 1, 6, integer=True),
        Number("min_sum_hessian_in_leaf", 1e-3, 30.0, log=True),
        Number("min_gain_to_split", 1e-3, 10.0, log=True),
        Number("feature_fraction", 0.05, 1.0),
    )

    def loss(params: Params, state: int) -> Any:
        return log_loss(test_y % 2, _boost(params, "binary", state, x, y % 2).predict(test_x))

    return _problem(name, space, loss, noisy=True)
