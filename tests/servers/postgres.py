"""A throwaway PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.servers.process import free_port, wait_for

DEBIAN_FOLDERS = [str(folder) for folder in Path("/usr/lib/postgresql").glob("*/bin")]
PASSWORD = "SECRET@pg/#?:"


def find_programs():
    path = os.pathsep.join([os.environ["PATH"], *DEBIAN_FOLDERS])
    return Path(shutil.which("initdb", path=path)).resolve().parent


class Postgres:
    def __init__(self, folder, programs):
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.how = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        (folder / "password").write_text(PASSWORD)
        login = ["-U", "test", "-A", "scram-sha-256", "--pwfile", "password"]
        initdb = [self.programs / "initdb", "-D", "data", *login, "-E", "UTF8", "-N"]
        subprocess.run(initdb, check=True, **self.how)

    def start(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port)]
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-F", *where]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.how)
        ready = [self.programs / "pg_isready", "-U", "test", *where]
        wait_for(lambda: subprocess.run(ready, **self.how).returncode == 0)

    def stop(self):
        """With no checkpoint, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def execute(self, statement):
        where = {"host": "127.0.0.1", "port": self.port, "dbname": "postgres"}
        with psycopg.connect(**where, user="test", password=PASSWORD, autocommit=True) as session:
            session.execute(statement)

    def new_database(self):
        """Its URL, as a user would give it for `state`."""
        name = f"db{uuid.uuid4().hex[:8]}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{name}"


@contextlib.contextmanager
def running_postgres(programs=None):
    with tempfile.TemporaryDirectory(prefix="streamdrift-postgres-") as folder:
        server = Postgres(Path(folder), programs or find_programs())
        try:
            server.start()
            yield server
        finally:
            server.stop()
