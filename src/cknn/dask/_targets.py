"""Labels and targets stay with their rows. Only the classes and their counts reach the client."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import dask
import numpy as np
from numpy.typing import NDArray

from cknn._input.parameters import check_non_negative, check_row_weights
from cknn._input.targets import (
    Labels,
    check_labels,
    check_values,
    class_weight_by_output,
    class_weights,
    join_classes,
    warn_of_column_vector,
    warn_of_many_classes,
)
from cknn._prediction.ballot import Ballot
from cknn._prediction.targets import Classes, ClassWeight, Targets, Values
from cknn._prediction.voting import type_for_both
from cknn._types import Array, Data, Floats
from cknn.dask._blocks import Origin, counted_from, cut_like, spans_of
from cknn.dask._results import PartialResult


class ShardedTargets(NamedTuple):
    # Like the plain estimator's, but of one row, or of one row for each class that has the class's
    # weight. As with a Dask array's meta, it gives the types and shapes of results.
    meta: Targets
    blocks: list[Data]  # for each shard, a list of arrays: its codes or values, and any row weights


def shard_values(y: Data, row_weight: Data, sizes: Sequence[int]) -> ShardedTargets:
    blocks = _checked_blocks(check_values, y, "y", sizes)
    # Every block is computed, so that its errors are raised now.
    first_row, *_ = dask.compute(*(block[:1] for block in blocks))
    return ShardedTargets(Values(first_row), _with_weights(blocks, row_weight, sizes))


def shard_labels(
    class_weight: ClassWeight, y: Data, row_weight: Data, sizes: Sequence[int]
) -> ShardedTargets:
    blocks = _checked_blocks(_labels_of, y, "y", sizes)
    tallies = dask.compute(*map(dask.delayed(_tally), blocks))
    totals = [_add_tallies(output) for output in zip(*tallies, strict=True)]
    classes = [distinct for distinct, _ in totals]
    if np.shape(y)[1:] == (1,):
        warn_of_column_vector()
    choices = class_weight_by_output(class_weight, len(totals))
    meta = []
    for (distinct, counts), choice in zip(totals, choices, strict=True):
        warn_of_many_classes(distinct, sum(sizes))
        weight = None if choice is None else class_weights(choice, distinct, counts)
        meta.append(Labels(distinct, np.empty(0, np.int32), None, weight, counts.astype(np.int64)))
    codes = [dask.delayed(_codes_in)(classes, block) for block in blocks]
    return ShardedTargets(Classes(meta), _with_weights(codes, row_weight, sizes))


def with_room_for_outliers(ballot: Ballot) -> Ballot:
    """All blocks of labels need one type, whether or not they have an outlier."""
    if (chosen := ballot.options.outlier_labels) is None:
        return ballot
    assert isinstance(ballot.targets, Classes)
    outputs = [
        labels._replace(classes=labels.classes.astype(type_for_both(labels.classes, label)))
        for labels, label in zip(ballot.targets.outputs, chosen, strict=True)
    ]
    return ballot._replace(targets=Classes(outputs))


def predict_block(ballot: Ballot, origin: Origin, result: PartialResult) -> list[Data]:
    """Vote as if the only training rows were these neighbours, whose targets came with them."""
    (aggregator, meta, options, _), (table, *weights) = ballot, result.targets
    if len(result.found.offsets) == 1:  # a block of no queries
        return as_list(aggregator(meta, options, 0).result())
    if not len(table):  # No query has a neighbour, but the targets need a row to have a shape.
        table, weights = np.zeros((1, *table.shape[1:]), table.dtype), []
    row_weight = weights[0] if weights else None
    targets: Targets
    if isinstance(meta, Values):
        targets = Values(table, row_weight)
    else:
        assert isinstance(meta, Classes)
        outputs = [
            labels._replace(codes=np.ascontiguousarray(codes), row_weight=row_weight)
            for labels, codes in zip(meta.outputs, table.T, strict=True)
        ]
        targets = Classes(outputs)
    vote = aggregator(targets, options, len(result.found.offsets) - 1, origin.first or 0)
    with counted_from(0, origin):
        return as_list(vote.result_for(result.by_position(), result.verified()))


def as_list(result: Data) -> list[Data]:
    return result if isinstance(result, list) else [result]


def _checked_blocks(
    check: Callable[[Data, int], Data], data: Data, name: str, sizes: Sequence[int]
) -> list[Data]:
    if data is None:
        check(data, sum(sizes))
    parts = zip(cut_like(data, name, sizes), spans_of(sizes), strict=True)
    return list(dask.persist(*(dask.delayed(_check)(check, part, *span) for part, span in parts)))


def _check(check: Callable[[Data, int], Data], block: Data, first: int, last: int) -> Data:
    with counted_from(first):
        return check(block, last - first)


def _labels_of(y: Data, n_rows: int) -> list[Labels]:
    # The warning about a column vector is given once, on the client.
    return check_labels(np.ravel(y) if np.shape(y)[1:] == (1,) else y, n_rows)


def _weights_of(row_weight: Data, n_rows: int) -> Floats:
    return check_non_negative("row_weight", row_weight, n_rows, "row")


def _with_weights(blocks: list[Data], row_weight: Data, sizes: Sequence[int]) -> list[Data]:
    if row_weight is None:
        return [[block] for block in blocks]
    weights = _checked_blocks(_weights_of, row_weight, "row_weight", sizes)
    heaviest = dask.compute(*(block.max() for block in weights))
    check_row_weights("row_weight", heaviest, len(heaviest))  # only some shards may be all zeros
    return [list(pair) for pair in zip(blocks, weights, strict=True)]


def _tally(outputs: list[Labels]) -> list[tuple[Array, Array]]:
    return [(labels.classes, labels.class_counts()) for labels in outputs]


def _add_tallies(tallies: Sequence[Data]) -> tuple[Array, Floats]:
    classes, counts = zip(*tallies, strict=True)
    distinct, codes, *_ = join_classes(classes)
    return distinct, np.bincount(codes, np.concatenate(counts)).astype(np.float64)


def _codes_in(all_classes: list[Array], outputs: list[Labels]) -> NDArray[np.int32]:
    columns = [
        np.searchsorted(everyone, classes).astype(np.int32)[codes]
        for everyone, (classes, codes, *_) in zip(all_classes, outputs, strict=True)
    ]
    return np.column_stack(columns)
