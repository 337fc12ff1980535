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
    def __init__(self, folder, programs, primary=None):
        """Given a primary, it is a streaming standby of that one."""
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.how = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        if primary:
            source = ["-h", "127.0.0.1", "-p", str(primary.port), "-U", "test"]
            copy = [programs / "pg_basebackup", "-D", "data", "-R", "-N", "-c", "fast", *source]
            subprocess.run(copy, check=True, env=os.environ | {"PGPASSWORD": PASSWORD}, **self.how)
            return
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
            cursor = session.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def configure(self, setting, value):
        self.execute(f"ALTER SYSTEM SET {setting} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        wait_for(lambda: self.execute(f"SHOW {setting}") == value)

    def catch_up_with(self, primary):
        written = primary.execute("SELECT pg_current_wal_insert_lsn()")
        primary.execute("CHECKPOINT")  # sends what has been written without a commit
        wait_for(lambda: self.execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

    def stop_streaming(self):
        """As a standby, miss whatever the primary commits from now on."""
        self.configure("primary_conninfo", "")
        wait_for(lambda: self.execute("SELECT count(*) FROM pg_stat_wal_receiver") == 0)

    def promote(self):
        assert self.execute("SELECT pg_promote()")

    def serve_tls(self, certificate):
        """Present a certificate that trustme has issued."""
        file = self.folder / "server.pem"
        certificate.private_key_and_cert_chain_pem.write_to_path(file)
        file.chmod(0o600)
        if self.how["user"]:
            shutil.chown(file, self.how["user"])
        for setting, value in {"ssl_cert_file": file, "ssl_key_file": file, "ssl": "on"}.items():
            self.configure(setting, str(value))

    def new_database(self):
        """Its URL, as a user would give it for `state`."""
        name = f"db{uuid.uuid4().hex[:8]}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{name}"


@contextlib.contextmanager
def running_postgres(programs=None, primary=None):
    with tempfile.TemporaryDirectory(prefix="streamdrift-postgres-") as folder:
        server = Postgres(Path(folder), programs or find_programs(), primary)
        try:
            server.start()
            yield server
        finally:
            server.stop()
