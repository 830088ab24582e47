"""Labels and targets stay with their rows. Only the classes and their counts reach the client."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from numpy.typing import NDArray

from cknn._prediction.voting import Aggregator, VoteOptions
from cknn._types import Floats
from cknn._validation.parameters import check_non_negative
from cknn._validation.targets import (
    Labels,
    RegressionTargets,
    Targets,
    check_labels,
    check_values,
    class_weight_by_output,
    class_weights,
    join_classes,
    warn_of_column_vector,
    warn_of_many_classes,
)
from cknn.dask._blocks import Origin, counted_from, cut_like, spans_of
from cknn.dask._results import PartialResult


class ShardedTargets(NamedTuple):
    # Like the plain estimator's, but of one row, or of one row for each class that has the class's
    # weight. As with a Dask array's meta, it gives the types and shapes of results.
    meta: Targets | None
    blocks: list[Any]  # for each shard, a list of arrays: its codes or values, and any row weights


def shard_values(y: Any, row_weight: Any, sizes: Sequence[int]) -> ShardedTargets:
    blocks = _checked_blocks(_values_of, y, "y", sizes)
    first_row, *_ = dask.compute(*(block[:1] for block in blocks))  # all, to raise their errors
    return ShardedTargets(RegressionTargets(first_row), _with_weights(blocks, row_weight, sizes))


def shard_labels(
    y: Any, row_weight: Any, class_weight: Any, sizes: Sequence[int]
) -> ShardedTargets:
    blocks = _checked_blocks(_labels_of, y, "y", sizes)
    tallies = dask.compute(*map(dask.delayed(_tally), blocks))
    totals = [_add_tallies(output) for output in zip(*tallies, strict=True)]
    classes = [distinct for distinct, _ in totals]
    warn_of_column_vector(len(np.shape(y)), len(totals))
    choices = class_weight_by_output(class_weight, len(totals))
    meta = []
    for (distinct, counts), choice in zip(totals, choices, strict=True):
        warn_of_many_classes(distinct, sum(sizes))
        weight = None if choice is None else class_weights(choice, distinct, counts)
        meta.append(Labels(distinct, np.empty(0, np.int32), class_weight=weight))
    codes = [dask.delayed(_codes_among)(classes, block) for block in blocks]
    return ShardedTargets(meta, _with_weights(codes, row_weight, sizes))


def predict_block(
    aggregator: type[Aggregator],
    meta: Targets,
    options: VoteOptions,
    origin: Origin,
    result: PartialResult,
) -> list[Any]:
    """Vote as if the only training rows were these neighbours, whose targets came with them."""
    table, *weights = result.targets
    row_weight = weights[0] if weights else None
    if not len(table):  # a block of no queries
        return as_list(aggregator(meta, options, 0).result())
    targets: Targets
    if isinstance(meta, RegressionTargets):
        targets = RegressionTargets(table, row_weight)
    else:
        targets = [
            labels._replace(codes=np.ascontiguousarray(codes), row_weight=row_weight)
            for labels, codes in zip(meta, table.T, strict=True)
        ]
    vote = aggregator(targets, options, len(result.found.offsets) - 1, origin.first or 0)
    with counted_from(0, origin):
        return as_list(vote.result_for(result.by_position(), result.verified()))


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
    return check_values(y, n_rows).values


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
    return [(labels.classes, labels.class_counts()) for labels in outputs]


def _add_tallies(tallies: Sequence[Any]) -> tuple[NDArray[Any], Floats]:
    classes, counts = zip(*tallies, strict=True)
    distinct, codes, *_ = join_classes(classes)
    return distinct, np.bincount(codes, np.concatenate(counts)).astype(np.float64)


def _codes_among(all_classes: list[NDArray[Any]], outputs: list[Labels]) -> NDArray[np.int32]:
    columns = [
        np.searchsorted(everyone, classes).astype(np.int32)[codes]
        for everyone, (classes, codes, *_) in zip(all_classes, outputs, strict=True)
    ]
    return np.column_stack(columns)
