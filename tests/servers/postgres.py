"""A throwaway PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

from tests.servers.process import free_port, wait_for

DEBIAN_FOLDERS = [str(folder) for folder in Path("/usr/lib/postgresql").glob("*/bin")]


@contextlib.contextmanager
def running_postgres(programs):
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="streamdrift-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        how = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = [
            programs / "initdb",
            "-D",
            folder,
            "-A",
            "trust",
            "-U",
            "test",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run(initdb, check=True, **how)
        where = ["-h", "127.0.0.1", "-p", str(port)]
        command = [programs / "postgres", "-D", folder, "-k", folder, "-F", *where]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **how) as server:
            try:
                ready = [programs / "pg_isready", "-U", "test", *where]
                wait_for(lambda: subprocess.run(ready, **how).returncode == 0)
                yield sa.make_url(f"postgresql+psycopg://test@127.0.0.1:{port}/postgres")
            finally:
                server.send_signal(signal.SIGINT)
