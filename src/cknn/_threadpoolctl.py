"""Letting `threadpoolctl.threadpool_limits` cap cknn's threads, as it caps BLAS's and OpenMP's.

A library has to register with threadpoolctl before the limit is set. cknn does not depend on it, so
it registers when the user's program imports it, whether that comes before or after cknn.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

limit = sys.maxsize


def register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # it came with version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "cknn"
        filename_prefixes = ("cpu.",)  # it finds a library by one of its compiled modules
        check_symbols = ("cknn_controls_threads",)

        def get_num_threads(self) -> int:
            from cknn._cpus import usable_cores

            return usable_cores()

        def set_num_threads(self, num_threads: int) -> None:
            global limit
            limit = num_threads

        def get_version(self) -> str:
            return str(sys.modules["cknn"].__version__)

    threadpoolctl.register(Controller)


class RegisterOnImport:
    """An import finder that changes nothing, but calls `register` once threadpoolctl has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "threadpoolctl" else None
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                register(module)

            loader.exec_module = load_and_register
        return spec


if "threadpoolctl" in sys.modules:
    register(sys.modules["threadpoolctl"])
else:
    sys.meta_path.insert(0, RegisterOnImport())
