"""The engines for any rows. The first that serves them answers their first search. The later ones
that serve them are offers to the planner. If the first is a specialist, only its subclasses are."""

from cknn._engines.base import Engine
from cknn._engines.bit_parts import PartsEngine
from cknn._engines.bits import BitEngine
from cknn._engines.brute import BruteEngine
from cknn._engines.envelopes import EnvelopeEngine
from cknn._engines.few_rows import FewRowsEngine
from cknn._engines.function import FunctionEngine
from cknn._engines.inverted import DenseCopyEngine, InvertedEngine
from cknn._engines.kd_tree import KdTreeEngine
from cknn._engines.precomputed import PairwiseEngine, PrecomputedEngine
from cknn._engines.projected_scan import ProjectedEngine
from cknn._engines.quantized_scan import ScanEngine

ENGINES: tuple[type[Engine], ...] = (
    PrecomputedEngine,
    FunctionEngine,
    PairwiseEngine,
    DenseCopyEngine,
    InvertedEngine,
    BitEngine,
    PartsEngine,
    EnvelopeEngine,
    BruteEngine,
    FewRowsEngine,
    KdTreeEngine,
    ScanEngine,
    ProjectedEngine,
)
