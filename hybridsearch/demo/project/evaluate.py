"""Scores model.py on the UCI wine data (Aeberhard and Forina), which scikit-learn bundles."""

import os
import sys

import numpy as np
from model import predict
from sklearn.datasets import load_wine
from sklearn.metrics import accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split

X, y = load_wine(return_X_y=True)
search, held_out = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=0)

if "--holdout" in sys.argv:
    splits = [(search, held_out)]
else:
    seed = int(os.environ.get("HYBRIDSEARCH_SEED", "0"))
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=6, random_state=seed)
    splits = [(search[train], search[test]) for train, test in folds.split(search, y[search])]

scores = [accuracy_score(y[test], predict(X[train], y[train], X[test])) for train, test in splits]
print(f"METRIC accuracy={np.mean(scores)}")
