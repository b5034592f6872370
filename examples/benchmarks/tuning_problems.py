"""Pairs of a scikit-learn model, with a conditional space, and a data set that comes with it.

A trial fits on one small fixed split, in milliseconds. Its value is the error rate on the other
rows (the log loss, for a network), or the mean squared error of a standardized target.
"""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sklearn
from sklearn import datasets, ensemble, linear_model, neighbors, preprocessing, svm, tree
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from asktell import Choice, Float, Int

DATA = {  # the loader, and the rows to fit on and to score on
    "cancer": (datasets.load_breast_cancer, 120, 449),
    "diabetes": (datasets.load_diabetes, 150, 292),
    "digits": (datasets.load_digits, 120, 400),
    "wine": (datasets.load_wine, 30, 148),
}
SCALERS = {
    "none": preprocessing.FunctionTransformer,
    "standard": preprocessing.StandardScaler,
    "range": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
}


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray

    @property
    def is_regression(self):
        return self.y_train.dtype.kind == "f"


@functools.cache
def prepared(data, scaler="none", reduction="none"):
    """After a reduction, the features come in the order of their worth."""
    load, train_size, test_size = DATA[data]
    x, y = load(return_X_y=True)
    classes = None if y.dtype.kind == "f" else y
    y = preprocessing.scale(y) if classes is None else y
    sizes = {"train_size": train_size, "test_size": test_size}
    train, test, y_train, y_test = train_test_split(x, y, **sizes, stratify=classes, random_state=0)
    scaling = SCALERS[scaler]().fit(train)
    train, test = scaling.transform(train), scaling.transform(test)
    if reduction == "pca":
        rotation = PCA().fit(train)
        train, test = rotation.transform(train), rotation.transform(test)
    elif reduction == "select":
        worth = (f_regression if classes is None else f_classif)(train, y_train)[0]
        order = np.argsort(-np.nan_to_num(worth), kind="stable")
        train, test = train[:, order], test[:, order]
    return Split(train, test, y_train, y_test)


def preparation(reduces):
    space = {"scaler": Choice(list(SCALERS))}
    if reduces:
        space["reduction"] = Choice(["none", "pca", "select"])
        space["kept"] = Float(0.05, 1, when={"reduction": ["pca", "select"]})
    return space


# Each model gives its space, and a function from the settings to an estimator.


def support_vectors(is_regression, when=None):
    space = {
        "kernel": Choice(["linear", "rbf", "poly", "sigmoid"], when=when),
        "C": Float(1e-3, 1e4, log=True, when=when),
        "gamma": Float(1e-6, 10, log=True, when={"kernel": ["rbf", "poly", "sigmoid"]}),
        "degree": Int(2, 5, when={"kernel": "poly"}),
        "coef0": Float(-1, 2, when={"kernel": ["poly", "sigmoid"]}),
    }
    if is_regression:
        space["epsilon"] = Float(1e-3, 2, log=True, when=when)
    return space, functools.partial(svm.SVR if is_regression else svm.SVC, max_iter=2000)


def nearest_neighbours(is_regression, when=None):
    space = {
        "n_neighbors": Int(1, 30, log=True, when=when),
        "weights": Choice(["uniform", "distance"], when=when),
        "metric": Choice(["minkowski", "cosine", "chebyshev"], when=when),
        "p": Int(1, 2, when={"metric": "minkowski"}),
    }
    kind = neighbors.KNeighborsRegressor if is_regression else neighbors.KNeighborsClassifier
    return space, functools.partial(kind, algorithm="brute")


def decision_tree(is_regression, when=None):
    criteria = ["squared_error", "absolute_error"] if is_regression else ["gini", "entropy"]
    space = {
        "criterion": Choice(criteria, when=when),
        "min_samples_leaf": Int(1, 30, log=True, when=when),
        "limit": Choice(["depth", "leaves", "pruning"], when=when),
        "max_depth": Int(1, 12, when={"limit": "depth"}),
        "max_leaf_nodes": Int(2, 64, log=True, when={"limit": "leaves"}),
        "ccp_alpha": Float(1e-4, 0.3, log=True, when={"limit": "pruning"}),
    }
    kind = tree.DecisionTreeRegressor if is_regression else tree.DecisionTreeClassifier
    return space, lambda limit, **settings: kind(**settings, random_state=0)


def gradient_descent(is_regression):
    losses = ["squared_error", "huber", "epsilon_insensitive"]
    space = {
        "loss": Choice(losses if is_regression else ["hinge", "log_loss", "modified_huber"]),
        "penalty": Choice(["l2", "l1", "elasticnet"]),
        "alpha": Float(1e-7, 10, log=True),
        "l1_ratio": Float(0, 1, when={"penalty": "elasticnet"}),
        "learning_rate": Choice(["optimal", "constant", "invscaling"]),
        "eta0": Float(1e-6, 1, log=True, when={"learning_rate": ["constant", "invscaling"]}),
        "power_t": Float(0.05, 1, when={"learning_rate": "invscaling"}),
        "average": Choice([False, True]),
    }
    if is_regression:
        space["epsilon"] = Float(1e-3, 2, log=True, when={"loss": losses[1:]})
    kind = linear_model.SGDRegressor if is_regression else linear_model.SGDClassifier
    return space, functools.partial(kind, max_iter=10, tol=None, random_state=0)


def kernel_ridge(is_regression):
    space = {
        "kernel": Choice(["linear", "rbf", "laplacian", "poly"]),
        "alpha": Float(1e-6, 1e3, log=True),
        "gamma": Float(1e-5, 100, log=True, when={"kernel": ["rbf", "laplacian", "poly"]}),
        "degree": Int(2, 4, when={"kernel": "poly"}),
        "coef0": Float(0, 3, when={"kernel": "poly"}),
    }
    return space, KernelRidge


def boosting(is_regression):
    space = {
        "loss": Choice(["squared_error", "huber"]),
        "alpha": Float(0.5, 0.99, when={"loss": "huber"}),
        "learning_rate": Float(0.01, 1, log=True),
        "n_estimators": Int(2, 12),
        "min_samples_leaf": Int(1, 50, log=True),
        "limit": Choice(["depth", "leaves"]),
        "max_depth": Int(1, 4, when={"limit": "depth"}),
        "max_leaf_nodes": Int(2, 8, when={"limit": "leaves"}),
        "max_features": Float(0.1, 1),
    }
    kind = ensemble.GradientBoostingRegressor
    return space, lambda limit, **settings: kind(**settings, random_state=0)


def network(is_regression):
    space = {
        "hidden_layer_sizes": Int(2, 64, log=True),
        "activation": Choice(["relu", "tanh", "logistic"]),
        "alpha": Float(1e-6, 10, log=True),
        "solver": Choice(["lbfgs", "sgd", "adam"]),
        "learning_rate_init": Float(1e-4, 3, log=True, when={"solver": ["sgd", "adam"]}),
        "momentum": Float(0, 0.99, when={"solver": "sgd"}),
        "beta_1": Float(0.5, 0.99, when={"solver": "adam"}),
    }
    return space, functools.partial(MLPClassifier, max_iter=15, random_state=0)


def linear(is_regression, when):
    if is_regression:
        space = {"alpha": Float(1e-5, 10, log=True, when=when), "l1_ratio": Float(0, 1, when=when)}
        return space, functools.partial(linear_model.ElasticNet, max_iter=200)
    space = {"shrinkage": Float(1e-4, 1, log=True, when=when)}
    return space, functools.partial(LinearDiscriminantAnalysis, solver="lsqr")


def any_model(is_regression):
    models = [nearest_neighbours, decision_tree, support_vectors, linear]
    space, makers = {"model": Choice([model.__name__ for model in models])}, {}
    for model in models:
        own, makers[model.__name__] = model(is_regression, {"model": model.__name__})
        space |= own
    return space, lambda model, **settings: makers[model](**settings)


class Problem(NamedTuple):
    space: dict
    objective: Callable[[dict], float]


def problem(model, data, reduces=False):
    space, make = model(prepared(data).is_regression)

    def objective(x):
        settings = {name: x[name] for name in space if name in x}
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            split = prepared(data, x["scaler"], x.get("reduction", "none"))
            kept = max(1, round(x.get("kept", 1) * split.train.shape[1]))
            split = split._replace(train=split.train[:, :kept], test=split.test[:, :kept])
            try:
                with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                    return _score(make(**settings).fit(split.train, split.y_train), split)
            except ValueError, np.linalg.LinAlgError:  # the fit has diverged
                return np.nan

    return Problem(preparation(reduces) | space, objective)


def _score(model, split):
    if isinstance(model, MLPClassifier):
        chances = model.predict_proba(split.test)[np.arange(len(split.test)), split.y_test]
        return float(-np.log(np.maximum(chances, 1e-15)).mean())
    predicted = model.predict(split.test)
    errors = (predicted - split.y_test) ** 2 if split.is_regression else predicted != split.y_test
    return float(errors.mean())


TUNING = {
    "svm/cancer": (support_vectors, "cancer", True),
    "svm/wine": (support_vectors, "wine"),
    "neighbours/digits": (nearest_neighbours, "digits", True),
    "tree/digits": (decision_tree, "digits", True),
    "sgd/diabetes": (gradient_descent, "diabetes"),
    "sgd/cancer": (gradient_descent, "cancer"),
    "kernel ridge/diabetes": (kernel_ridge, "diabetes", True),
    "any/diabetes": (any_model, "diabetes"),
    "any/cancer": (any_model, "cancer", True),
    "network/cancer": (network, "cancer"),
}
REPORTING = {
    "svm/digits": (support_vectors, "digits"),
    "svm/diabetes": (support_vectors, "diabetes"),
    "neighbours/cancer": (nearest_neighbours, "cancer", True),
    "tree/diabetes": (decision_tree, "diabetes", True),
    "sgd/digits": (gradient_descent, "digits"),
    "boosting/diabetes": (boosting, "diabetes"),
    "network/wine": (network, "wine"),
    "any/digits": (any_model, "digits", True),
}
