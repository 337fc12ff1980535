"""Work out the settings for PostgreSQL: the user's own, and safe defaults for the rest."""

import configparser
import ipaddress
import os
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# Without these, a server that has vanished is waited for during a quarter of an hour.
_CLIENT_DEFAULTS = {
    "application_name": "streamdrift",
    "connect_timeout": "8",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "service": "PGSERVICE",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}

TLS_ADVICE = (
    "A server on another machine must have a trusted certificate for its host name. Add "
    "`?sslrootcert=FILE` to `state` to trust your own authority. To do without the check, add "
    "`?sslmode=require` (encrypted) or `?sslmode=disable` (not encrypted)."
)


@dataclass(frozen=True, repr=False)  # they may hold a password
class LibpqSettings:
    """What the user has chosen, found as libpq will: in the URL, a service or the environment.

    The defaults are passed as if they stood in the URL, where they would override the other two.
    """

    in_url: Mapping[str, str]
    chosen: Mapping[str, str]  # from all three places
    hosts_known: bool

    @classmethod
    def read(cls, in_url: Mapping[str, str]) -> Self:
        """Add the environment's settings and the service file's to the URL's."""
        variables = {key: os.environ[name] for key, name in _VARIABLES.items() if os.getenv(name)}
        service = in_url.get("service") or variables.get("service")
        in_service = _read_service(service) if service else {}
        chosen = {**variables, **(in_service or {}), **in_url}
        # A service may be in a folder that only libpq knows. Its hosts must not pass for local.
        return cls(in_url, chosen, hosts_known=in_service is not None or "host" in in_url)

    @property
    def verifies_by_default(self) -> bool:
        """Whether the certificate is checked because a host is remote and `sslmode` is not set."""
        hosts = f"{self.chosen.get('host', '')},{self.chosen.get('hostaddr', '')}".split(",")
        local = self.hosts_known and all(map(_is_local, hosts))
        return not local and not self.chosen.get("sslmode")

    def for_reading(self) -> dict[str, str]:
        """Return the settings to connect to any of the hosts, even a standby."""
        settings = {**_CLIENT_DEFAULTS, **self.in_url}
        if self.verifies_by_default:
            settings["sslmode"] = "verify-full"
        verifies = self.verifies_by_default or self.chosen.get("sslmode") == "verify-full"
        has_root = self.chosen.get("sslrootcert") or os.access(_user_folder() / "root.crt", os.F_OK)
        if verifies and not has_root:
            # The OpenSSL inside psycopg's wheel may not know where this system keeps its file.
            settings["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
        return settings

    def for_writing(self) -> dict[str, str]:
        """Return the settings to connect only to the primary, so that a failover is followed."""
        wanted = self.chosen.get("target_session_attrs") or "read-write"
        return self.for_reading() | {"target_session_attrs": wanted}


def _is_local(host: str) -> bool:
    """Tell by its name whether a host is this machine, since a DNS answer could be forged."""
    if not host or host.startswith(("/", "@")):  # a Unix socket
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _user_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.getenv("APPDATA", ""), "postgresql")
    # Path.expanduser would raise for a user who has no home, as in many containers.
    return Path(os.path.expanduser("~/.postgresql"))  # noqa: PTH111


def _read_service(name: str) -> dict[str, str] | None:
    """Return a service's settings from the user's file or the system's, if either has them."""
    home = _user_folder() if sys.platform == "win32" else _user_folder().parent
    files = [os.getenv("PGSERVICEFILE") or home / ".pg_service.conf"]
    if system_folder := os.getenv("PGSYSCONFDIR"):
        files.append(Path(system_folder, "pg_service.conf"))
    for file in files:
        services = configparser.ConfigParser(interpolation=None, strict=False, default_section="")
        try:
            lines = Path(file).read_text("utf-8", "replace").splitlines()
            services.read_file(line.strip() for line in lines)
        except (OSError, configparser.Error):  # libpq reports what is wrong with the file
            continue
        if services.has_section(name):
            return dict(services[name])
    return None
