"""Describes the Python libraries below some targets, for the test of their imports."""

_LibrariesInfo = provider("The libraries at and below a target.", fields = ["entries"])

def _name(label):
    return "//%s:%s" % (label.package, label.name)

def _collect_impl(target, ctx):
    prefix = ctx.rule.attr.strip_prefix
    entry = struct(
        label = _name(target.label),
        srcs = tuple([src.short_path.removeprefix(prefix) for src in ctx.rule.files.srcs]),
        deps = tuple([_name(dep.label) for dep in ctx.rule.attr.deps]),
    )
    return _LibrariesInfo(entries = depset([entry], transitive = [dep[_LibrariesInfo].entries for dep in ctx.rule.attr.deps]))

_collect = aspect(implementation = _collect_impl, attr_aspects = ["deps"])

def _library_list_impl(ctx):
    entries = depset(transitive = [root[_LibrariesInfo].entries for root in ctx.attr.roots])
    output = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(output, json.encode(entries.to_list()))
    return DefaultInfo(files = depset([output]))

library_list = rule(
    doc = "Writes `<name>.json`: the label, sources and deps of each py_library at or below `roots`.",
    implementation = _library_list_impl,
    attrs = {"roots": attr.label_list(aspects = [_collect])},
)
