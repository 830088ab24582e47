"""How good predictions are: accuracy and R², by scikit-learn's conventions but without it."""

import numpy as np

from cknn._errors import warn
from cknn._input.columns import factorize
from cknn._input.parameters import check_row_weights
from cknn._input.targets import (
    are_comparable,
    as_columns,
    check_discrete,
    check_values,
    encode,
)
from cknn._input.times import kind_of, time_of
from cknn._types import Array, Data, Floats


def accuracy(predicted: Array, y: Data, sample_weight: Data) -> float:
    """The share of rows whose every output is right."""
    weights = _weights(sample_weight, len(predicted))
    columns, _ = as_columns(y, len(predicted))
    right = np.ones(len(predicted), dtype=bool)
    for guesses, column in zip(_outputs(predicted, len(columns)).T, columns, strict=True):
        classes, codes, *_ = labels = encode(column)
        check_discrete(labels)
        if not are_comparable(classes[0], guesses[0]):
            raise ValueError(
                f"y holds labels such as {classes[0]!r}, but the classes are like {guesses[0]!r}."
            )
        if kind_of(classes[0]):  # Equal dates need not compare so in different types.
            known = {time_of(label): code for code, label in enumerate(classes)}
            distinct, places = factorize(guesses, "y")
            guessed = [known.get(time_of(label), -1) for label in distinct]
            right &= np.array([*guessed, -1])[places] == codes
        else:
            right &= guesses == classes[codes]
    return float(np.average(right, weights=weights))


def r_squared(predicted: Floats, y: Data, sample_weight: Data) -> float:
    weights = _weights(sample_weight, len(predicted))
    truth = check_values(y, len(predicted)).reshape(len(predicted), -1)
    squares = (truth - _outputs(predicted, truth.shape[1])) ** 2
    if weights is not None:
        squares[weights == 0] = 0  # Such a query may have had no neighbours, and so be NaN.
    return float(explained(np.average(squares, axis=0, weights=weights), truth, weights))


def explained(squared_error: Floats, truth: Floats, weights: Floats | None = None) -> Floats:
    """R² from mean squared errors, averaged over their last axis, which is that of the outputs."""
    if len(truth) < 2:
        warn("R² needs at least two rows, and is NaN for fewer.")
        return np.full(squared_error.shape[:-1], np.nan)
    centred = truth - np.average(truth, axis=0, weights=weights)
    variance = np.average(np.square(centred, out=centred), axis=0, weights=weights)
    # A constant target scores 1 if it is hit exactly, and otherwise 0.
    unexplained = np.divide(squared_error, variance, out=np.sign(squared_error), where=variance > 0)
    score: Floats = (1 - unexplained).mean(axis=-1)
    return score


def _weights(sample_weight: Data, n_rows: int) -> Floats | None:
    if n_rows == 0:
        raise ValueError("X has no rows to score.")
    return check_row_weights("sample_weight", sample_weight, n_rows)


def _outputs(predicted: Array, n_outputs: int) -> Array:
    table = predicted.reshape(len(predicted), -1)
    if table.shape[1] != n_outputs:
        raise ValueError(f"y has {n_outputs} outputs, but the model predicts {table.shape[1]}.")
    return table
