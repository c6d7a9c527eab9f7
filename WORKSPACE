workspace(name = "atenforge")

load("//third_party:repositories.bzl", "pinned_repositories")

pinned_repositories()
