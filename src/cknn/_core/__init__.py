"""The compiled core, and the choice among its builds for different instruction sets."""

import importlib
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cknn._core import cpu

USABLE_ISAS = [isa for isa in cpu.SETS if find_spec(f"cknn._core.isa.{isa}")]
if not USABLE_ISAS:
    raise ImportError("cknn was not built for this CPU: install it again, without CKNN_BUILD")
ISA = os.environ.get("CKNN_ISA") or USABLE_ISAS[0]
if ISA not in USABLE_ISAS:
    advice = f". This CPU has {ISA}: install with CKNN_BUILD=all" if ISA in cpu.SETS else ""
    raise ImportError(
        f"CKNN_ISA is {ISA!r}, but the builds that can run are: {', '.join(USABLE_ISAS)}{advice}"
    )

if TYPE_CHECKING:
    from cknn._core.isa import baseline as kernels
else:
    kernels = importlib.import_module(f"cknn._core.isa.{ISA}")

Norm = kernels.Norm

__all__ = ["ISA", "USABLE_ISAS", "Norm", "kernels"]
