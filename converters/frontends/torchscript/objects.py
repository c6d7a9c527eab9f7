"""Constants, attributes, methods, and the questions that a program asks about its values' types."""

from __future__ import annotations

from typing import Any

from atenforge.converters.engine.control.memory import own_places
from atenforge.converters.engine.control.values import UNINITIALIZED, Instance, Raised, scalar_kind
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript import internals, numbers
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.handlers import handles
from atenforge.converters.frontends.torchscript.ir import Member, Node
from atenforge.converters.frontends.torchscript.values import is_instance
from atenforge.ops import UnsupportedError

_WITHOUT_EFFECT = (".grad_mode.no_grad", ".profiler.record_function")


@handles("prim::Constant")
def constant(ev: Evaluator, node: Node) -> Any:
    if "value" not in node.attributes:
        raise UnsupportedError(f"constants of type {node.output_types()[0].text} are not supported")
    return ev.storage.load(node.attributes["value"])


@handles("prim::Uninitialized")
def uninitialized(ev: Evaluator, node: Node) -> Any:
    return UNINITIALIZED


@handles("prim::GetAttr")
def get_attribute(ev: Evaluator, node: Node, owner: Instance) -> Any:
    return ev.storage.get(owner, node.attributes["name"], node.attributes["type"])


@handles("prim::SetAttr")
def set_attribute(ev: Evaluator, node: Node, owner: Instance, value: Any) -> None:
    if not internals.has_identity(owner.stored):
        raise UnsupportedError(f"it changes {owner.path}, an object that the module keeps between calls")
    ev.storage.set(owner, node.attributes["name"], node.attributes["type"], value)


@handles("prim::ModuleContainerIndex.*")
def submodule(ev: Evaluator, node: Node, owner: Instance, key: int | str) -> Any:
    names = internals.submodule_names(owner.stored)
    return ev.storage.get(owner, key if isinstance(key, str) else names[key])


@handles("prim::CreateObject")
def create_object(ev: Evaluator, node: Node) -> Instance:
    return Instance("")


@handles("prim::CallMethod")
def call_method(ev: Evaluator, node: Node, owner: Instance, *args: Any) -> Any:
    """Only calls through an interface are left after inlining."""
    script = internals.method(owner.stored, node.attributes["name"])
    if script is None:
        raise UnsupportedError(f"the method {node.attributes['name']} is not TorchScript code of a module")
    return ev.invoke(script.body, [owner, *args])[0]


@handles("prim::fork")
def fork(ev: Evaluator, node: Node, *args: Any) -> Any:
    """A future is its result."""
    return ev.invoke(node.attributes["Subgraph"], args)[0]


@handles("prim::Enter prim::Exit")
def context(ev: Evaluator, node: Node, manager: Instance) -> None:
    name = node.input_types()[0].text
    if not internals.without_mangling(name).endswith(_WITHOUT_EFFECT):
        raise UnsupportedError(f"`with {name.rpartition('.')[2]}` blocks are not supported")


@handles("aten::warn prim::Print aten::set_grad_enabled")
def ignored(ev: Evaluator, node: Node, *inputs: Any) -> None:
    return None


@handles("aten::is_grad_enabled aten::is_autocast_enabled aten::is_autocast_cpu_enabled")
def mode(ev: Evaluator, node: Node) -> bool:
    return False


@handles("prim::unchecked_cast prim::unchecked_unwrap_optional aten::wait")
def same_value(ev: Evaluator, node: Node, value: Any) -> Any:
    return value


@handles("aten::_unwrap_optional")
def unwrap(ev: Evaluator, node: Node, value: Any) -> Any:
    if value is None:
        raise Raised("a value that must not be None is None", node.origin.source)
    return value


@handles("prim::EnumValue.*")
def enum_value(ev: Evaluator, node: Node, member: Member) -> Any:
    return member.value


@handles("prim::EnumName")
def enum_name(ev: Evaluator, node: Node, member: Member) -> Any:
    return member.name


@handles("aten::eq.enum aten::ne.enum")
def compare_members(ev: Evaluator, node: Node, a: Member, b: Member) -> bool:
    return (a.value == b.value) == (node.kind == "aten::eq")


@handles("prim::isinstance")
def isinstance_(ev: Evaluator, node: Node, value: Any) -> bool:
    (declared,), options = node.input_types(), node.attributes["types"]
    if isinstance(value, list | dict) and not value:  # Only its declared type says what it is empty of.
        kind = "List" if isinstance(value, list) else "Dict"
        own = [x for x in (declared, *declared.contained) if x.kind == kind][: 1 if declared.kind == kind else None]
        if len(own) != 1:
            raise UnsupportedError(f"can't tell the type of an empty {kind.lower()} in a {declared.text}")
        return any(option.text == own[0].text or option.kind == f"Any{kind}" for option in options)
    return any(is_instance(value, option) for option in options)


@handles("aten::__is__")
def is_(ev: Evaluator, node: Node, a: Any, b: Any) -> Any:
    if scalar_kind(a) is bool and scalar_kind(b) is bool:
        return a == b
    if a is None or b is None or isinstance(a, Instance):
        return a is b
    if not isinstance(a, Variable | list | dict):
        raise UnsupportedError("`is` is supported for None, bools, tensors and containers")
    ours, theirs = own_places(a), own_places(b)
    passed_on = any(key not in ours for key in ev.memory.with_partners(ours).keys() & theirs.keys())
    # `contiguous` and its like may have returned their argument.
    returned = isinstance(a, Variable) and not ours.keys().isdisjoint(theirs) and a.read() is b.read()
    if a is not b and (passed_on or returned):
        raise UnsupportedError("can't tell whether these two are one object")
    return a is b


@handles("aten::__isnot__")
def is_not(ev: Evaluator, node: Node, a: Any, b: Any) -> Any:
    return numbers.negation(is_(ev, node, a, b))
