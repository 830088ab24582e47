"""Letting `threadpoolctl.threadpool_limits` cap cknn's threads, as it caps BLAS's and OpenMP's.

A library has to register with threadpoolctl before a limit is set, so cknn does that on import.
"""

import os
import sys
from contextlib import suppress

limit = os.cpu_count() or 1

with suppress(ImportError):  # It is optional, and has had these names since version 3.2.
    from threadpoolctl import LibController, register

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "cknn"
        filename_prefixes = ("cpu.",)  # It finds a library by one of its compiled modules.
        check_symbols = ("cknn_controls_threads",)

        def get_num_threads(self) -> int:
            """Every `with` block ends by setting this again, so it must not reflect other limits,
            such as the CPU affinity of the moment."""
            return limit

        def set_num_threads(self, num_threads: int) -> None:
            global limit
            limit = num_threads

        def get_version(self) -> str:
            return str(sys.modules["cknn"].__version__)

    register(Controller)
