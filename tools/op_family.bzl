"""The macro that makes an op family."""

load(":python.bzl", "py_library", "py_test")

_METADATA = ["**/*cases.py", "**/*samples.py"]

# The families that autograd writes most of its formulas with.
_FOR_GRADIENTS = [
    "//ops/creation",
    "//ops/elementwise",
    "//ops/indexing",
    "//ops/matmul",
    "//ops/nn/activation",
    "//ops/nn/pad",
    "//ops/reduction",
    "//ops/shape",
]

def op_family(name, deps = [], test_deps = [], shard_count = 1):
    """Makes `:<name>` (the lowerings), `:<name>_cases` (their metadata) and `:<name>_test`, with `:<x>_test` for each `<x>_test.py`.

    The tests see no other lowerings than those named here and those that gradients need, so an edit reruns few families.

    Args:
        name: The folder's name.
        deps: Families whose helpers, expansions or lowerings these lowerings need.
        test_deps: Families that only the samples need.
        shard_count: For the generated test. Each shard spends about 5 s importing torch.
    """

    # Visibility goes by folder, so what the metadata may see is open to the lowerings too.
    for dep in deps:
        if dep.startswith(("//converters", "//conformance")):
            fail("lowerings can't depend on %s: imports run from conformance to converters to ops" % dep)
    py_library(
        name = name,
        srcs = native.glob(["**/*.py"], exclude = _METADATA + ["**/*_test.py"]),
        data = native.glob(["**/*.json"], allow_empty = True),
        visibility = ["//visibility:public"],
        deps = ["//ops"] + deps,
    )
    py_library(
        name = name + "_cases",
        srcs = native.glob(_METADATA, allow_empty = True),
        visibility = ["//visibility:public"],
        deps = [
            name,
            "//conformance:exporting",
            "//conformance:for_families",
            "//conformance/spec",
            "//converters/engine",
            "//ops",
        ] + test_deps,
    )
    py_test(
        name = name + "_test",
        size = "medium",
        timeout = "long",
        srcs = ["//conformance:family_suite.py"],
        args = ["--family=" + native.package_name().removeprefix("ops/")],
        shard_count = shard_count,
        tags = ["conformance"],
        deps = [name + "_cases"] + _FOR_GRADIENTS,
    )
    for test in native.glob(["*_test.py"], allow_empty = True):
        stem = test.removesuffix("_test.py")
        py_test(name = stem + ("_unit_test" if stem == name else "_test"), srcs = [test], deps = [name + "_cases"])

# buildifier: disable=unnamed-macro
def families_below(suffix = ""):
    """The libraries, or with a suffix the metadata, of every family in and below this package."""
    folders = native.subpackages(include = ["**"], exclude = ["core", "runtimes"])
    return ["//%s/%s:%s%s" % (native.package_name(), folder, folder.split("/")[-1], suffix) for folder in folders]
