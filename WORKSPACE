workspace(name = "atenforge")

load("//third_party:pins.bzl", "PINS")
load("//third_party:repositories.bzl", "pinned_repositories")

pinned_repositories(PINS)
