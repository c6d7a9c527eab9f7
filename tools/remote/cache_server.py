"""Serves a Bazel remote cache on loopback with nginx, until it is interrupted."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Paths are relative to nginx's prefix, so the folder's name never enters the configuration.
_CONFIGURATION = """
{user}
daemon off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path incoming;
    proxy_temp_path incoming;
    fastcgi_temp_path incoming;
    uwsgi_temp_path incoming;
    scgi_temp_path incoming;
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 404; }}
        location ~ "^/(ac|cas)/[0-9a-f]{{64}}$" {{
            root store;
            dav_methods PUT;
            create_full_put_path on;
            client_max_body_size 0;
            log_not_found off;
        }}
    }}
}}
"""


def find_nginx() -> str:
    """The system's, or else Debian's package unpacked into the user's cache. conda-forge's build can't take uploads."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "atenforge", "nginx")
    for candidate in filter(None, (shutil.which("nginx"), shutil.which(home / "usr/sbin/nginx"))):
        if "http_dav_module" in subprocess.run([candidate, "-V"], capture_output=True, text=True).stderr:
            return str(candidate)
    if not shutil.which("apt-get"):
        sys.exit("The cache server needs nginx with its DAV module: install it with your system's package manager.")
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # With package lists of its own, apt needs no root and changes nothing on the system.
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        for action in (["update"], ["download", "nginx"]):
            subprocess.run([*apt, *action], cwd=scratch, check=True, stdout=sys.stderr)
        subprocess.run(["dpkg-deb", "--extract", *Path(scratch).glob("nginx_*.deb"), home], check=True)
    return str(home / "usr/sbin/nginx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the cache is kept")
    parser.add_argument("--port", type=int, default=9090)
    options = parser.parse_args()
    folder = options.folder.absolute()
    (folder / "store").mkdir(parents=True, exist_ok=True)
    # Started by root, nginx would hand its workers to a user who can't write here.
    user = "user root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(user=user, port=options.port))
    nginx = find_nginx()
    print(f"export ATENFORGE_REMOTE_CACHE=http://127.0.0.1:{options.port}", flush=True)
    os.execv(nginx, [nginx, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"])


if __name__ == "__main__":
    main()
