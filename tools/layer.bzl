"""The macro that makes a folder of the product a library, with its tests."""

load(":python.bzl", "py_library", "py_test")

def layer(name, visibility, deps = [], data = [], test_deps = ["//converters", "//ops:families"]):
    """Makes `:<name>` of the folder's modules, and `:<x>_test` for each `<x>_test.py`.

    Args:
        name: The folder's name.
        visibility: The packages that may import it.
        deps: What it may import.
        data: Other files that it reads.
        test_deps: What its tests need besides.
    """
    py_library(
        name = name,
        srcs = native.glob(["**/*.py"], exclude = ["**/*_test.py"]),
        data = data,
        visibility = visibility,
        deps = deps,
    )
    for test in native.glob(["**/*_test.py"], allow_empty = True):
        py_test(
            name = test.removesuffix(".py"),
            srcs = [test],
            visibility = ["//visibility:public"],
            deps = [name] + test_deps,
        )
