from __future__ import annotations

from atenforge.conformance import OpCase, no_lowering
from atenforge.conformance.spec.subjects import op_db

_CANNOT_RUN = {
    "a file has no sparse inputs or outputs; the family `sparse` tests it inside one": [
        "sparse.sampled_addmm",
        "sparse.mm",
        "to_sparse",
    ],
    "it compiles CUDA source text": [name for name in op_db() if name.startswith("jiterator_")],
    "it is plain Python, with no tensors": ["broadcast_shapes"],
}

CASES = [OpCase(name, no_lowering).skip(reason=reason) for reason, names in _CANNOT_RUN.items() for name in names]
