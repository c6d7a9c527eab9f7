"""Python rules over the pinned runtime. The runfiles tree of the workspace is the package `atenforge`."""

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

def _launcher(ctx, module, arguments):
    # Not the target's own name, which a folder of the package may have.
    launcher = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        is_executable = True,
        substitutions = {
            "%ARGUMENTS%": _quoted(arguments),
            "%MARKERS%": _quoted([marker.short_path for marker in ctx.files.pins]),
            "%MODULE%": _quoted([module]),
        },
    )
    runfiles = ctx.runfiles(ctx.files.srcs + ctx.files.data + ctx.files.pins + getattr(ctx.files, "_main", []))
    return DefaultInfo(executable = launcher, runfiles = _with_deps(ctx, runfiles))

_RUNNABLE = _SOURCES | {
    "pins": attr.label_list(allow_files = True, default = RUNTIME, doc = "The first with a Python runs it."),
    "_launcher": attr.label(allow_single_file = True, default = "//tools:launcher.sh.tpl"),
}

def _binary_impl(ctx):
    return _launcher(ctx, ctx.attr.module, [])

py_binary = rule(
    implementation = _binary_impl,
    attrs = _RUNNABLE | {"module": attr.string(mandatory = True, doc = "What `python -m` runs.")},
    executable = True,
)

def _test_impl(ctx):
    return _launcher(ctx, "atenforge.tools.pytest_main", [src.short_path for src in ctx.files.srcs])

py_test = rule(
    doc = "Runs `srcs` under pytest. `args` are absl flags.",
    implementation = _test_impl,
    attrs = _RUNNABLE | {"_main": attr.label(allow_files = True, default = "//tools:pytest_main.py")},
    test = True,
)
