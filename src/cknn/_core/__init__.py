"""The compiled core, and the choice among its builds for different instruction sets."""

import importlib
import os
from typing import TYPE_CHECKING

from cknn._core import cpu

USABLE_ISAS = cpu.usable()
ISA = os.environ.get("CKNN_ISA") or USABLE_ISAS[0]
if ISA not in USABLE_ISAS:
    raise ImportError(f"CKNN_ISA is {ISA!r}, but this CPU can run only: {', '.join(USABLE_ISAS)}")

if TYPE_CHECKING:
    from cknn._core.isa import baseline as kernels
else:
    kernels = importlib.import_module(f"cknn._core.isa.{ISA}")

Norm = kernels.Norm

__all__ = ["ISA", "USABLE_ISAS", "Norm", "kernels"]
