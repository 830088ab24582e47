"""Labels and targets stay with their rows. Only the classes and their counts reach the client."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from numpy.typing import NDArray

from cknn._validation.parameters import check_non_negative
from cknn._validation.targets import (
    Labels,
    RegressionTargets,
    are_comparable,
    check_labels,
    check_values,
    class_weight_by_output,
    class_weights,
    encode,
    warn_of_column_vector,
    warn_of_many_classes,
)
from cknn._prediction.weights import Rule
from cknn._types import Floats
from cknn.dask._answers import PartialResult
from cknn.dask._blocks import cut_like, spans_of
from cknn.dask._numbering import Origin, counted_from


class ShardedTargets(NamedTuple):
    """Checked targets."""

    target_meta: Any  # as the plain estimator's, but of one row, or one for each class
    blocks: list[Any]  # for each shard, a list of arrays: its codes or values, and any row weights


def spread_values(y: Any, row_weight: Any, sizes: Sequence[int]) -> ShardedTargets:
    blocks = _checked_blocks(_values_of, y, "y", sizes)
    first_row, *_ = dask.compute(*(block[:1] for block in blocks))  # all, to raise their errors
    return ShardedTargets(RegressionTargets(first_row), _with_weights(blocks, row_weight, sizes))


def spread_labels(y: Any, row_weight: Any, class_weight: Any, sizes: Sequence[int]) -> ShardedTargets:
    blocks = _checked_blocks(_labels_of, y, "y", sizes)
    tallies = dask.compute(*map(dask.delayed(_tally), blocks))
    totals = [_add_tallies(output) for output in zip(*tallies, strict=True)]
    classes = [distinct for distinct, _ in totals]
    warn_of_column_vector(len(np.shape(y)), len(totals))
    choices = class_weight_by_output(class_weight, len(totals))
    target_meta = []
    for (distinct, counts), choice in zip(totals, choices, strict=True):
        warn_of_many_classes(distinct, sum(sizes))
        weight = None if choice is None else class_weights(choice, distinct, counts)
        target_meta.append(Labels(distinct, np.arange(len(distinct), dtype=np.int32), weight))
    codes = [dask.delayed(_codes_among)(classes, block) for block in blocks]
    return ShardedTargets(target_meta, _with_weights(codes, row_weight, sizes))


def decide(
    make_rule: Callable[[Any], Rule], target_meta: Any, origin: Origin, answer: PartialResult
) -> list[Any]:
    """Apply a rule to a model whose only rows are these neighbours."""
    table, *weights = answer.targets
    row_weight = weights[0] if weights else None
    if not len(table):  # a block of no queries
        rule = make_rule(target_meta)
        return as_list(rule.finish(rule.allocate(0)))
    if isinstance(target_meta, RegressionTargets):
        targets: Any = RegressionTargets(table, row_weight)
    else:
        targets = []
        for (classes, _, class_weight), codes in zip(target_meta, table.T, strict=True):
            weight = row_weight
            if class_weight is not None:
                weight = class_weight[codes] * (1 if row_weight is None else row_weight)
            targets.append(Labels(classes, np.ascontiguousarray(codes), weight))
    with counted_from(0, origin):
        return as_list(make_rule(targets)(answer.by_position(), answer.passed()))


def as_list(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


def _checked_blocks(
    check: Callable[[Any, int], Any], data: Any, name: str, sizes: Sequence[int]
) -> list[Any]:
    if data is None:
        check(data, sum(sizes))
    parts = zip(cut_like(data, name, sizes), spans_of(sizes), strict=True)
    return list(dask.persist(*(dask.delayed(_check)(check, part, *span) for part, span in parts)))


def _check(check: Callable[[Any, int], Any], block: Any, first: int, last: int) -> Any:
    with counted_from(first):
        return check(block, last - first)


def _values_of(y: Any, n_rows: int) -> Floats:
    return check_values(y, n_rows).targets


def _labels_of(y: Any, n_rows: int) -> list[Labels]:
    # The warning about a column vector is given once, on the client.
    return check_labels(np.ravel(y) if np.shape(y)[1:] == (1,) else y, n_rows)


def _weights_of(row_weight: Any, n_rows: int) -> Floats:
    return check_non_negative("row_weight", row_weight, n_rows, "row")


def _with_weights(blocks: list[Any], row_weight: Any, sizes: Sequence[int]) -> list[Any]:
    if row_weight is None:
        return [[block] for block in blocks]
    weights = _checked_blocks(_weights_of, row_weight, "row_weight", sizes)
    heaviest = dask.compute(*(block.max() for block in weights))
    check_values(heaviest, len(heaviest), heaviest)  # one shard may be all zeros, but not all
    return [list(pair) for pair in zip(blocks, weights, strict=True)]


def _tally(outputs: list[Labels]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    return [(classes, np.bincount(codes)) for classes, codes, _ in outputs]


def _add_tallies(tallies: Sequence[Any]) -> tuple[NDArray[Any], Floats]:
    classes, counts = zip(*tallies, strict=True)
    is_mixed = not all(are_comparable(part[0], classes[0][0]) for part in classes)
    distinct, codes, _ = encode(np.concatenate(classes, dtype=object if is_mixed else None))
    return distinct, np.bincount(codes, np.concatenate(counts)).astype(np.float64)


def _codes_among(all_classes: list[NDArray[Any]], outputs: list[Labels]) -> NDArray[np.int32]:
    columns = [
        np.searchsorted(everyone, classes).astype(np.int32)[codes]
        for everyone, (classes, codes, _) in zip(all_classes, outputs, strict=True)
    ]
    return np.column_stack(columns)
