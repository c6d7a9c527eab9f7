"""`atenforge.parse_ir`: TorchScript IR as `print(graph)` writes it, and as people paste it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from atenforge.converters.errors import ExportError, first_line
from atenforge.converters.frontends.torchscript import internals
from atenforge.converters.frontends.torchscript.ir import MAX_BLOCK_DEPTH, Block, Node, Script

MAX_CHARACTERS = 16 * 2**20
MAX_LINE_CHARACTERS = 2**20
MAX_BRACKET_DEPTH = 32

# A string that is not closed matches too. Otherwise each quote in it would start another search to the line's end.
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_CLOSED_STRING = re.compile(_STRING.removesuffix("?"))
_REMARK = re.compile(rf"({_STRING})|#.*|,\s*scope:.*")
_DEEP_TYPE = re.compile(rf"(?:\[\s*\]\s*|\?\s*){{{MAX_BRACKET_DEPTH}}}")
_TENSOR_TYPE = re.compile(
    rf"({_STRING})|(?<![\w.%])(?<!::)(Byte|Char|Short|Int|Long|Half|BFloat16|Float|Double|Complex[A-Z]\w+|Bool|Tensor)"
    r"\(((?:[^()]|\([^()]*\))*)\)"
)
_SMALL_TENSOR = re.compile(r"value\s*=\s*\{")
_SELF = re.compile(r"(graph\s*\(\s*)(%[\w.]+)\s*:\s*__torch__[\w.]*\s*,?")
_LINE_MARK = re.compile(r"# line (\d+)$")


def parse_ir(text: str) -> Script:
    """Reads one TorchScript graph. `export` takes the result, and calling it runs TorchScript's interpreter.

    Raises:
        ExportError: with the line and the cause, if the text is malformed or past the limits on size and nesting.
    """
    if not isinstance(text, str):
        raise ExportError(f"parse_ir takes the IR as a str, not a {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise ExportError(f"the IR has {len(text)} characters, and the limit is {MAX_CHARACTERS}")
    lines = _without_self(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))).split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise _malformed(_quote(number, line), f"a line has more than {MAX_LINE_CHARACTERS} characters")
    laid_out, sources = [], []
    for number, indent, line, is_node in _laid_out(map(_cleaned, lines)):
        # torch prints a node without results as ` = op(...)`, but reads it only without the sign.
        # Its messages quote a line, so each gets its number.
        laid_out.append(f"{' ' * indent}{line.removeprefix('=').lstrip() if is_node else line} # line {number}\n")
        sources += [_quote(number, line)] * is_node
    try:
        script = internals.script_of_graph(internals.parse_graph("".join(laid_out)), sources)
    except (RuntimeError, ValueError, IndexError) as error:
        mark = _LINE_MARK.search(internals.highlighted_line(str(error)))
        place = _quote(int(mark[1]), _cleaned(lines[int(mark[1]) - 1])) if mark else ""
        raise _malformed(place, _cause(error)) from None
    _check(script.body, set(), "the return")
    return script


def _cleaned(line: str) -> str:
    return _with_plain_types(_with_plain_spaces(_REMARK.sub(r"\1", line))).strip()


def _with_plain_spaces(line: str) -> str:
    """Web pages indent with no-break spaces."""
    return line if line.isascii() else re.sub(rf"({_STRING})|\s", lambda match: match[1] or " ", line)


def _with_plain_types(line: str) -> str:
    """Annotated shapes are those of one past run. Only a constant needs its type."""
    is_constant = _SMALL_TENSOR.search(line)

    def plain(match: re.Match[str]) -> str:
        if match[1] or not is_constant:
            return match[1] or "Tensor"
        sizes = [size for size in match[3].partition("=")[0].split(",") if size.strip().isdigit()]
        return f"{match[2]}({', '.join(['1'] * len(sizes) + ['requires_grad=0', 'device=cpu'])})"

    return _TENSOR_TYPE.sub(plain, line)


def _without_self(text: str) -> str:
    """A module's graph starts with the module, whose class only its process knew. Unused, it can go."""
    match = _SELF.search(text)
    if match and not re.search(rf"{re.escape(match[2])}(?![\w.])", text[match.end() :]):
        text = text[: match.start()] + match[1] + "\n" * match[0][len(match[1]) :].count("\n") + text[match.end() :]
    return text


def _laid_out(lines: Iterable[str]) -> Iterator[tuple[int, int, str, bool]]:
    """Each line's number, the indent that torch's parser needs, its text, and whether it starts a node."""
    blocks = brackets = 0
    started = ended = False
    last = ""
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        code, starts_statement = re.sub(_STRING, _emptied, line), brackets == 0
        if starts_statement and ended:
            raise _malformed(_quote(number, line), "the graph has ended; give one graph, and nothing after it")
        if not (started or re.match(r"graph\b", code)):
            raise _malformed(_quote(number, line), "it should start with graph(...):")
        if brackets and re.match(r"return\b|->|block\d|(%.*)?=\s*\w+::", code):
            raise _malformed(_quote(number, line), "a bracket before this line is not closed")
        for bracket in re.findall(r"[][(){}]", code):
            brackets += 1 if bracket in "[({" else -1
            if not 0 <= brackets <= MAX_BRACKET_DEPTH:
                too_deep = f"brackets nest more than {MAX_BRACKET_DEPTH} deep"
                raise _malformed(_quote(number, line), too_deep if brackets > 0 else f"{bracket} closes nothing")
        opens = starts_statement and bool(re.match(r"block\d*\s*\(", code))
        indent = 4 * blocks + (4 if opens else 2) if started else 0
        blocks += opens - (starts_statement and code.startswith("->"))
        is_node = started and starts_statement and not (opens or re.match(r"return\b|->", code))
        started, ended = True, ended or bool(re.match(r"return\b", code))
        if cause := _fault(code, blocks, ended):
            raise _malformed(_quote(number, line), cause)
        last = _quote(number, line)
        yield number, indent, line, is_node
    if not started:
        raise ExportError("the IR is empty")
    if brackets or not ended:
        raise _malformed(last, "the text stops before the graph's return (...) is complete")


def _emptied(string: re.Match[str]) -> str:
    return '""' if _CLOSED_STRING.fullmatch(string[0]) else '"'


def _fault(code: str, blocks: int, ended: bool) -> str | None:
    if blocks > MAX_BLOCK_DEPTH:
        return f"blocks nest more than {MAX_BLOCK_DEPTH} deep"
    if blocks < 0 or (blocks and ended):
        return "each block must end with one -> (...)"
    if _DEEP_TYPE.search(code):
        return f"a type nests {MAX_BRACKET_DEPTH} deep or more"
    # torch would make up values for the tensors that its printer leaves out.
    value = re.search(r"value\s*=\s*(.*)", code)
    if value and re.search(r"^<|\[\s*\w+Type\{", value[1]):
        return "printed IR does not keep the values of this tensor; export the module or its archive"
    if _SMALL_TENSOR.search(code) and re.search(r":\s*Tensor\b", code):
        return "a tensor constant needs a type that names its dtype, such as Long() or Float(1)"
    if '"' in code.replace('""', ""):
        return "a quote is not closed"
    if re.search(r":\s*Function\b", code):
        return "the function that this names is not in the text; print `inlined_graph` in place of `graph`"
    if "__torch__" in code:
        return "printed IR has neither a module's class nor its weights; export the module or its archive"
    return None


def _check(block: Block, visible: set[int], end: str) -> None:
    """What torch's parser lets through, and its interpreter would crash on."""
    defined = [*block.inputs]
    visible.update(defined)
    for node in block.nodes:
        if not visible.issuperset(node.inputs):
            raise _malformed(node.origin.source, "it uses a value from inside a block that has ended")
        if cause := _wrong_arity(node):
            raise _malformed(node.origin.source, cause)
        for inner in node.blocks:
            _check(inner, visible, f"a block of {node.origin.source}")
        visible.update(node.outputs)
        defined += node.outputs
    if not visible.issuperset(block.outputs):
        raise _malformed(end, "it gives a value from inside a block that has ended")
    visible.difference_update(defined)


def _wrong_arity(node: Node) -> str | None:
    count = len(node.outputs)
    found = (len(node.inputs), [(len(block.inputs), len(block.outputs)) for block in node.blocks])
    if node.kind == "prim::If" and found != (1, [(0, count)] * 2):
        return f"prim::If takes a condition, and has two blocks that each give its {count} results"
    if node.kind == "prim::Loop" and found != (count + 2, [(count + 1, count + 1)]):
        return (
            f"this prim::Loop should take a count, a condition and {count} values, and have one block that takes "
            "the index and the values, and gives a condition and the values"
        )
    return None


def _cause(error: Exception) -> str:
    cause = first_line(error).partition(". Common valid")[0].removesuffix(":").removesuffix(" here")
    return cause[:1].lower() + cause[1:]


def _quote(number: int, line: str) -> str:
    return f"line {number}: {line if len(line) <= 120 else line[:117] + '...'}"


def _malformed(place: str, cause: str) -> ExportError:
    return ExportError(f"malformed IR: {cause}" + (f"\n  at {place}" if place else ""))
