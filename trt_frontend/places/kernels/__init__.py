"""Loop closure's compiled code. Each file loads at its first use, as Numba takes a while to."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["areas", "matching", "retrieval", "signatures", "sketches"]

if TYPE_CHECKING:
    from trt_frontend.places.kernels import areas, matching, retrieval, signatures, sketches
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{name}")
