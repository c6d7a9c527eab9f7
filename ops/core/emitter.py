"""The builder's lowest layer: every node passes through `emit`, which folds, merges and legalizes it."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import onnx
import torch

from atenforge.ops.core.backports import backport
from atenforge.ops.core.complex_values import emit_complex
from atenforge.ops.core.dtypes import FLOAT8S, ONNX_TYPES, complex_of, dtype_name
from atenforge.ops.core.errors import DtypeTooNewError, UnsupportedError
from atenforge.ops.core.folding import FOLD_LIMIT, fold
from atenforge.ops.core.inference import infer, op_set
from atenforge.ops.core.legalizer import legalize
from atenforge.ops.core.numbers import SCALAR_TYPES, scalar_dtype
from atenforge.ops.core.sizes import Sizes
from atenforge.ops.core.targets import NATIVE_OPSET, Target, attribute_names, specified_signature
from atenforge.ops.core.tensor import Graph, Like, Node, Origin, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

RANDOM_OPS = op_set("Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
_FIRST_OPSETS = {torch.bfloat16: 13, **dict.fromkeys(FLOAT8S, 19)}


class Ops:
    """`g.op.Relu(x)`, `g.op.Conv(x, w, strides=[2], out=Like(x.dtype, shape))`: one ONNX op, as the spec has it.

    Scalars and lists of sizes become tensors, and attributes of None are left out. Elementwise ops infer `out`;
    a list of `Like`s gives a sequence of results.
    """

    def __init__(self, g: Builder) -> None:
        self._g = g

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op.startswith("_"):
            raise AttributeError(op)
        return functools.partial(self._emit, op)

    def _emit(self, op: str, *inputs: Any, out: Like | Sequence[Like] | None = None, **attributes: Any) -> Any:
        tensors = [
            x if x is None or isinstance(x, Tensor) else self._coerce(op, inputs, i) for i, x in enumerate(inputs)
        ]
        attributes = {name: value for name, value in attributes.items() if value is not None}
        results = self._g.emit(op, tensors, attributes, [out] if isinstance(out, Like) else out)
        return results[0] if out is None or isinstance(out, Like) else results

    def _coerce(self, op: str, inputs: Sequence[Any], position: int) -> Tensor:
        value = inputs[position]
        if not isinstance(value, SCALAR_TYPES):
            return self._g.vector(value)
        parameter = specified_signature(op, max(self._g.opset, NATIVE_OPSET)).input
        peers = [x for i, x in enumerate(inputs) if isinstance(x, Tensor) and parameter(i) == parameter(position)]
        return self._g.tensor(value, peers[0].dtype if peers else scalar_dtype(value))


class Emitter:
    def __init__(self, target: Target, *, legalized: bool = True, optimized: bool = True) -> None:
        self._g = cast("Builder", self)
        self.target, self.opset, self._legalized = target, target.opset, legalized
        self._optimized = optimized  # Off only to tell whether folding or merging causes a mismatch.
        self.op = Ops(self._g)
        self.sizes = Sizes(self._g)
        self.main = self.graph = Graph()
        self._origin = Origin()
        self.domains = dict(target.domains)  # The version of each other domain, if it is not 1.
        self.functions: list[onnx.FunctionProto] = []  # Written out in place of the nodes that call them.
        self.replaceable: dict[Tensor, torch.Tensor] = {}  # What the file stores for these.
        self.expanding: set[object] = set()
        # What each analysis has found out about values.
        self.facts: dict[object, dict[Tensor, Any]] = collections.defaultdict(dict)
        self._constants: dict[object, Tensor] = {}

    @contextlib.contextmanager
    def attributed_to(self, origin: Origin) -> Iterator[None]:
        """The nodes built inside say that they come from this call in the user's model."""
        outer, self._origin = self._origin, origin
        try:
            yield
        finally:
            self._origin = outer

    @property
    def origin(self) -> Origin:
        return self._origin

    def runs(self, op: str, dtype: torch.dtype, *attributes: str) -> bool:
        """Whether the target has `op`, with these attributes, for a first input of `dtype` and with no widening."""
        avoided = self.target.avoided
        if avoided and (op in avoided or any(f"{op}.{name}" in avoided for name in (dtype_name(dtype), *attributes))):
            return False
        try:
            signature = self.target.signature(op)
        except UnsupportedError:
            return False
        takes_dtype = dtype in signature.dtypes[signature.input(1 if op == "Where" else 0)]
        return takes_dtype and attribute_names(op, self.opset).issuperset(attributes)

    def emit(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        attributes: dict[str, Any] | None = None,
        outs: Sequence[Like] | None = None,
    ) -> Sequence[Tensor]:
        attributes = {name: _attribute(value) for name, value in attributes.items()} if attributes else {}
        key = (op, *map(id, inputs), repr(attributes), outs and len(outs))
        if (remembered := self.graph.recall(key)) is not None:
            return cast("Sequence[Tensor]", remembered[0])
        present = [x for x in inputs if x is not None]
        outs = outs or [infer(op, present, attributes)]
        results: Sequence[Tensor] | None = None
        if any(x.parts for x in present):
            results = emit_complex(self._g, op, inputs, attributes, outs)
        elif self._optimized and len(outs) == 1 and (value := fold(op, inputs, attributes, outs[0])) is not None:
            results = [self.constant(value)]
        elif self._legalized:
            results = legalize(self._g, op, inputs, attributes, outs)
        results = results or self.append(op, inputs, attributes, outs)
        if self._optimized and op not in RANDOM_OPS:
            self.graph.memo[key] = (results, inputs)  # Holding the inputs keeps their ids theirs.
        return results

    def append(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        attributes: dict[str, Any],
        outs: Sequence[Like],
        label: str = "",
    ) -> Sequence[Tensor]:
        """Adds a node exactly as given, unless the opset is too old for it."""
        if "::" not in op and (backported := backport(self._g, op, inputs, attributes, outs)):
            return backported
        if self.opset < 16 and op in ("If", "Loop") and any(out.dtype == torch.bfloat16 for out in outs):
            raise DtypeTooNewError(f"ONNX's {op} gives no bfloat16 at opset {self.opset}")
        node = Node(op, inputs, attributes, self._origin, label=label)
        node.outputs = [self.value(out, node) for out in outs]
        self.graph.nodes.append(node)
        return node.outputs

    def require_dtype(self, dtype: torch.dtype) -> None:
        _check_dtype(dtype)
        if self.opset < _FIRST_OPSETS.get(dtype, 0):
            raise DtypeTooNewError(f"tensors of {dtype_name(dtype)} need opset {_FIRST_OPSETS[dtype]} or later")

    def value(self, like: Like, node: Node | None = None) -> Tensor:
        self.require_dtype(like.dtype)
        tensor = Tensor(self._g, like.dtype, (), node)
        tensor.shape = tuple(
            self.sizes.read(tensor, i, f"dim {i} of a result of {self._origin.op}") if size is None else size
            for i, size in enumerate(like.shape)
        )
        return tensor

    def constant(self, value: torch.Tensor, name: str | None = None) -> Tensor:
        """A stored tensor. Small ones without a name are shared by their bytes, so 0.0 and -0.0 stay apart."""
        value = value.detach().resolve_conj().resolve_neg().cpu()
        is_replaceable = name is not None and name in self.target.replaceable_weights
        if value.is_complex():
            if value.numel() > FOLD_LIMIT or is_replaceable:
                return self._g.unpack(self.constant(torch.view_as_real(value), name))
            return self.complex(self.constant(value.real), self.constant(value.imag))
        self.require_dtype(value.dtype)
        content: object = (value.data_ptr(), value.stride())
        if name is None and value.numel() <= FOLD_LIMIT:
            value = value.clone(memory_format=torch.contiguous_format)
            content = value.numel() and value.as_strided([value.numel()], [1]).view(torch.uint8).numpy().tobytes()
        key = (value.dtype, value.shape, content)
        if key not in self._constants:
            tensor = self._constants[key] = Tensor(self._g, value.dtype, tuple(value.shape))
            tensor.constant, tensor.name = None if is_replaceable else value, name
            if is_replaceable:
                self.replaceable[tensor] = value
        return self._constants[key]

    def complex(self, real: Tensor, imag: Tensor) -> Tensor:
        """The complex tensor with these parts, which have one dtype and one shape."""
        if real.dtype != imag.dtype or real.rank != imag.rank:
            raise TypeError(f"the parts of a complex tensor differ: {real} and {imag}")
        dtype = complex_of(real.dtype)
        tensor = Tensor(self._g, dtype, real.shape)
        tensor.parts = (real.to(dtype.to_real()), imag.to(dtype.to_real()))
        return tensor


def _check_dtype(dtype: torch.dtype) -> None:
    if dtype not in ONNX_TYPES:
        raise UnsupportedError(f"tensors of {dtype_name(dtype)} are not supported")


def _attribute(value: Any) -> Any:
    """Attributes are fixed in the file, so a runtime size here refuses the op."""
    if isinstance(value, list | tuple):
        return [_attribute(item) for item in value]
    if isinstance(value, torch.dtype):
        _check_dtype(value)
        return ONNX_TYPES[value]
    if isinstance(value, str | float):
        return value
    return int(value) if hasattr(value, "__index__") else float(value)
