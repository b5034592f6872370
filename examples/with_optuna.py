"""Tune a scikit-learn classifier with Optuna, using asktell as its sampler."""

import optuna
from asktell.adapters.optuna import Sampler
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

features, labels = load_wine(return_X_y=True)


def accuracy(trial):
    model = SVC(
        C=trial.suggest_float("C", 1e-3, 1e3, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 10, log=True),
        kernel=trial.suggest_categorical("kernel", ["rbf", "poly", "sigmoid"]),
    )
    return cross_val_score(make_pipeline(StandardScaler(), model), features, labels, cv=3).mean()


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=Sampler(budget=40, seed=0), direction="maximize")
study.optimize(accuracy, n_trials=40)
print(f"accuracy {study.best_value:.3f} with {study.best_params}")
