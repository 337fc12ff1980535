"""Define the config's `state` key: a SQLite file, or a PostgreSQL server that replicas share."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote, unquote

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from streamdrift.config.fields import File

_URL = re.compile(
    r"postgres(?:ql)?(?:\+psycopg)?://(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?"
    r"(?P<place>[\w.:,%\[\]-]*/[\w.%-]+)(?P<query>\?[^@]*)?"
)


@dataclass(frozen=True)
class PostgresAddress:
    """The address of a PostgreSQL database. Printing it shows no password."""

    name: str
    url: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a URL. A password from the environment is not escaped, so it runs to the last @."""
        if not (parts := _URL.fullmatch(text)):
            raise ValueError("must be a file's path, or postgresql://USER:PASSWORD@HOST/DATABASE")
        login = (parts[key] for key in ("user", "password") if parts[key] is not None)
        escaped = ":".join(quote(unquote(each), safe="") for each in login)
        where = parts["place"] + (parts["query"] or "")
        return cls(f"postgresql://{parts['place']}", f"postgresql://{escaped}@{where}")

    def __str__(self) -> str:
        return self.name


Location = Path | PostgresAddress


def _file_or_server(value: object, as_file: ValidatorFunctionWrapHandler) -> Any:
    """Take anything that may hold a password for a URL, so that it never becomes a file's name."""
    is_url = isinstance(value, str) and re.search(r"://|password=", value)
    return PostgresAddress.parse(str(value)) if is_url else as_file(value)


State = Annotated[File, WrapValidator(_file_or_server)]
