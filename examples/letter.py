"""Recognise printed capitals from 16 measurements of each. The data's credit is in data/."""

import time
from pathlib import Path

import numpy as np

from cknn import KNeighborsClassifier

DATA = Path(__file__).resolve().parents[1] / "data"
TRAINING_ROWS = 16_000

table = np.loadtxt(DATA / "letter.csv", dtype=str, delimiter=",", skiprows=1)
X_train, X_test = np.split(table[:, :-1].astype(np.uint8), [TRAINING_ROWS])
y_train, y_test = np.split(table[:, -1], [TRAINING_ROWS])

start = time.perf_counter()
predicted = KNeighborsClassifier(n_neighbors=1).fit(X_train, y_train).predict(X_test)
seconds = time.perf_counter() - start

correct = np.sum(predicted == y_test)
print(f"accuracy: {correct / len(y_test):.2%} ({correct:,} of {len(y_test):,} letters)")
print(f"time:     {seconds * 1000:.1f} ms to fit {len(y_train):,} rows and predict")
