"""Python rules over the pinned runtime. The runfiles tree of the workspace is the package `atenforge`."""

load("//tools/remote:archives.bzl", "archives_of")

RUNTIME = [
    "//third_party:torch_marker",
    "//third_party:ort_marker",
    "//third_party:device_marker",
    "@pin_libraries//:marker",
]

_SOURCES = {
    "data": attr.label_list(allow_files = True),
    "deps": attr.label_list(),
    "srcs": attr.label_list(allow_files = [".py"]),
}

def _with_deps(ctx, runfiles):
    return runfiles.merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps])

def _library_impl(ctx):
    files = ctx.files.srcs + ctx.files.data
    if ctx.attr.strip_prefix:
        runfiles = ctx.runfiles(symlinks = {f.short_path.removeprefix(ctx.attr.strip_prefix): f for f in files})
    else:
        runfiles = ctx.runfiles(files)
    return DefaultInfo(files = depset(files), runfiles = _with_deps(ctx, runfiles))

py_library = rule(
    implementation = _library_impl,
    attrs = _SOURCES | {"strip_prefix": attr.string(doc = "Left out of the files' paths in the package.")},
)

def _quoted(words):
    return " ".join(["'%s'" % word.replace("'", "'\\''") for word in words])

def _launcher(ctx, module, arguments = [], last_arguments = [], files = []):
    markers = depset(ctx.files.pins).to_list()

    # Not the target's own name, which a folder of the package may have.
    launcher = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        is_executable = True,
        substitutions = {
            "%ARGUMENTS%": _quoted(arguments),
            "%CHOOSE_PYTHON%": "use_pins " + _quoted([marker.short_path for marker in markers]) if markers else "use_own_python",
            "%LAST_ARGUMENTS%": _quoted(last_arguments),
            "%MODULE%": _quoted([module]),
        },
    )
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data + ctx.files._vulkan_driver + markers + files)
    return DefaultInfo(executable = launcher, runfiles = _with_deps(ctx, runfiles))

_RUNNABLE = _SOURCES | {
    "pins": attr.label_list(allow_files = True, doc = "The first with a Python runs it. With none, the user's own does."),
    "_launcher": attr.label(allow_single_file = True, default = "//tools:launcher.sh.tpl"),
    "_vulkan_driver": attr.label(allow_files = True, default = "//third_party:lavapipe.json"),
}

def _unless_own_python(pins):
    return select({"//third_party:with_own_python": [], "//conditions:default": pins})

def _binary_impl(ctx):
    return _launcher(ctx, ctx.attr.module)

_py_binary = rule(
    implementation = _binary_impl,
    attrs = _RUNNABLE | {"module": attr.string(mandatory = True, doc = "What `python -m` runs.")},
    executable = True,
)

def py_binary(name, pins = RUNTIME, **attributes):
    """Runs `module` on `pins`."""
    _py_binary(name = name, pins = _unless_own_python(pins), **attributes)

def _test_impl(ctx):
    return _launcher(
        ctx,
        "atenforge.tools.pytest_main",
        arguments = [src.short_path for src in ctx.files.srcs],
        last_arguments = ctx.attr.fixed_args,
        files = ctx.files._main + ctx.files._gpus + ctx.files.archives,
    )

_py_test = rule(
    implementation = _test_impl,
    attrs = _RUNNABLE | {
        "archives": attr.label_list(allow_files = True),
        "fixed_args": attr.string_list(),
        "_gpus": attr.label(default = "//tools/gpu:in_use"),
        "_main": attr.label(allow_files = True, default = "//tools:pytest_main.py"),
    },
    test = True,
)

def py_test(name, pins = RUNTIME, **attributes):
    """Runs `srcs` under pytest, on `pins`. `args` are absl flags, and so are `fixed_args`, which outrank --test_arg."""
    _py_test(
        name = name,
        pins = _unless_own_python(pins),
        archives = select({"//tools/remote:on_workers": archives_of(pins), "//conditions:default": []}),
        **attributes
    )
