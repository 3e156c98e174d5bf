"""A real PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.kit import free_port, listening, required, wait_for
from tests.servers.processes import TOOLS, started

USER = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root


class Postgres:
    def __init__(self, home):
        self.home = home
        self.port = free_port()
        self.programs = _within_reach(
            Path(required(TOOLS / "postgres/bin/initdb", "postgresql")).resolve().parent, home
        )
        self.process = None
        self.numbers = count()
        command = [self.programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([*command, "--no-sync"], user=USER, cwd=home, check=True, stdout=subprocess.DEVNULL)

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen([*command, "-N", "200"], user=USER, cwd=self.home, stdout=log, stderr=log)
        wait_for(self._answers)

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def stop(self):
        """As a crash would."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def sql(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def database(self):
        """Yields the URL of an empty one."""
        name = f"test{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        yield self.url(name)
        self.sql(f"DROP DATABASE {name} WITH (FORCE)")


def _within_reach(programs, home):
    """A checkout in root's home is closed to the user that the server runs as."""
    with suppress(PermissionError):
        if subprocess.run([programs / "initdb", "--version"], user=USER, cwd=home, capture_output=True).returncode == 0:
            return programs
    # A copy would still look for its files in the first place.
    install = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*install, "--prefix", home / "programs", "postgresql"], check=True)
    return home / "programs" / "bin"


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as home:
        if USER:
            shutil.chown(home, USER)
        server = Postgres(Path(home))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def pgbouncer(url):
    """PgBouncer in transaction mode, with two sessions of this database to lend. Yields its own URL for it."""
    program = required(shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"), "pgbouncer")
    server = conninfo_to_dict(url)
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\npooled = host=127.0.0.1 port={server['port']} dbname={server['dbname']} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        os.chmod(folder, 0o755)
        with started([program, "--quiet", settings], user=USER):
            wait_for(lambda: listening(port))
            yield f"postgresql://test@127.0.0.1:{port}/pooled"
