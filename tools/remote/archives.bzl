"""Packs pins for remote workers, which lack the files that a marker stands for.

A pin travels as one archive, beside a file with its digest, by which the worker keeps it unpacked (see `unpack`).
Packing runs where the pin is installed. An archive holds that machine's paths and times, but the action's key holds
only the marker: so every checkout takes the first one's archive from the cache, and their tests' keys agree.
"""

load("//third_party:pins.bzl", "PINS")
load("//third_party:repositories.bzl", "repository_name")

_WHERE_PINS_ARE = {"no-remote-exec": "1", "no-sandbox": "1"}

_PACK = """
set -euo pipefail
pin=$(dirname "$(readlink -f "$1")") zstd=$2 archive=$3 digest=$4
tar --create --directory="$pin" --anchored --exclude=./env/include --exclude=./env/conda-meta . |
  "$zstd" -1 --threads=0 --stdout | tee "$archive" | sha256sum | cut -c 1-32 >"$digest"
"""

def _archives_impl(ctx):
    outputs = []
    for marker in ctx.files.markers:
        stem = "archives/%s/%s" % (ctx.label.name, marker.owner.workspace_name)
        archive, digest = [ctx.actions.declare_file(stem + suffix) for suffix in (".tar.zst", ".digest")]
        ctx.actions.run_shell(
            inputs = [marker] + ctx.files._zstd,
            outputs = [archive, digest],
            command = _PACK,
            arguments = [marker.path, ctx.files._zstd[0].path, archive.path, digest.path],
            execution_requirements = _WHERE_PINS_ARE,
            mnemonic = "PackPin",
            progress_message = "Packing %s for remote workers" % marker.owner.workspace_name,
            use_default_shell_env = True,
        )
        outputs += [archive, digest]
    return DefaultInfo(files = depset(outputs + ctx.files._zstd + ctx.files._unpack))

_archives = rule(
    implementation = _archives_impl,
    attrs = {
        "markers": attr.label(allow_files = True),
        "_unpack": attr.label(allow_files = True, default = ":unpack"),
        "_zstd": attr.label(default = ":pinned_zstd"),
    },
)

def _name(pin_label):
    """`pin_libraries` for `@pin_libraries//:marker`, and `torch_marker` for `//third_party:torch_marker`."""
    label = Label(pin_label)
    return label.workspace_name or label.name

def archives_of(pins):
    return ["//tools/remote:" + _name(pin) for pin in pins]

# buildifier: disable=unnamed-macro
def declare_archives():
    """Makes a target for each label that a test may have among its `pins`."""
    chosen = ["//third_party:%s_marker" % choice for choice in ("torch", "ort", "device")]
    for label in chosen + ["@%s//:marker" % repository_name(pin) for pin in PINS]:
        _archives(name = _name(label), markers = label, tags = ["manual"], visibility = ["//visibility:public"])

    # A worker need not have zstd. The program comes first.
    parts = ["bin/zstd", "lib/libzstd.so.1", "lib/libz.so.1"]
    native.genrule(
        name = "pinned_zstd",
        srcs = ["@pin_build_tools//:marker"],
        outs = ["zstd/" + part for part in parts],
        cmd = 'for part in %s; do cp "$$(dirname "$$(readlink -f $<)")/env/$$part" $(RULEDIR)/zstd/$$part; done' % " ".join(parts),
        tags = ["manual"] + list(_WHERE_PINS_ARE),
    )
