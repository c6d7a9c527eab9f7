"""A file that names this machine's GPU and driver. As a test's input, it puts them in the cache key."""

def _gpu_name_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".txt")

    # Bazel writes the status anew for each build. The rest of it names the host and the user, which would split the cache.
    ctx.actions.run_shell(
        inputs = [ctx.info_file],
        outputs = [output],
        command = """grep "^STABLE_GPU_$1 " "$2" >"$3" || { echo "--workspace_status_command must run tools/gpu/describe." >&2; exit 1; }""",
        arguments = [ctx.label.name, ctx.info_file.path, output.path],
        execution_requirements = {"no-cache": "1", "no-remote": "1"},
        mnemonic = "NameGpu",
    )
    return DefaultInfo(files = depset([output]))

gpu_name = rule(
    doc = "Writes `<name>.txt`, the line that tools/gpu/describe prints for the API of that name.",
    implementation = _gpu_name_impl,
)
