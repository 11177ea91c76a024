"""Where the runs are kept: an MLflow server or a database. Its password is never printed or stored."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import absolute

_SERVERS = ("http", "https")
_DATABASES = ("postgresql", "mysql", "mssql", "sqlite")
_MANAGED = {"databricks": "Databricks", "azureml": "Azure ML", "arn": "SageMaker"}
_SECRET_KEY = re.compile("pass|pwd|secret|token|odbc_connect", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    public: str
    private: str = field(repr=False)  # what MLflow is given
    login: tuple[str, str] | None = field(default=None, repr=False)  # a server's user and password
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of_file(cls, database: Path) -> "Address":
        """As SQLAlchemy writes it, which `train` and `plan` can do without."""
        uri = f"sqlite:///{quote(str(database), safe=' +/')}"
        return cls(uri, uri)

    @classmethod
    def parse(cls, typed: str) -> "Address":
        """No error quotes `typed`, since a password cannot be found in a URI that makes no sense."""
        scheme, _, rest = typed.strip().partition("://")
        if service := _MANAGED.get(re.split("[:/-]", scheme.lower())[0]):
            raise InputError(
                f"--tracking-uri names {service}, whose own kind of address is not supported. Leave it out to keep "
                "the runs in the store, or give a plain MLflow server as https://..."
            )
        scheme = "postgresql" if scheme.lower() == "postgres" else scheme.lower()
        if not rest or scheme.partition("+")[0] not in (*_SERVERS, *_DATABASES):
            starts = ", ".join(f"{name}://" for name in (*_SERVERS, *_DATABASES))
            raise InputError(f"--tracking-uri must start with one of {starts}")
        if scheme == "sqlite":
            return cls.of_file(absolute(unquote(rest.removeprefix("/"))))
        try:
            url = urlsplit(f"{scheme}://{rest}")
            if rest.count("@") != url.netloc.count("@") or rest.count("@") > 1 or url.fragment or url.port == 0:
                raise ValueError
        except ValueError:
            raise InputError(
                "--tracking-uri is not of the form scheme://user:password@host:port/path. In a password, write "
                "@ as %40, / as %2F, ? as %3F and # as %23."
            ) from None
        host, query = url.netloc.rpartition("@")[2], parse_qsl(url.query)
        secrets = [url.password or "", *(value for key, value in query if _SECRET_KEY.search(key))]
        secrets = [form for secret in secrets for form in (secret, unquote(secret)) if form]
        if scheme in _SERVERS:
            if query:
                raise InputError("--tracking-uri of a server takes no ?query. For a token, set MLFLOW_TRACKING_TOKEN.")
            uri = f"{scheme}://{host}{url.path}".rstrip("/")
            login = (unquote(url.username), unquote(url.password or "")) if url.username else None
            return cls(uri, uri, login, tuple(secrets))
        shown = urlencode([(key, value) for key, value in query if not _SECRET_KEY.search(key)])
        user = f"{url.username}@" if url.username else ""
        public = f"{scheme}://{user}{host}{url.path}" + (f"?{shown}" if shown else "")
        # The `postgres` extra's driver, which is the one that MLflow supports. SQLAlchemy would choose another.
        driver = "postgresql+psycopg2" if scheme == "postgresql" else scheme
        return cls(public, f"{driver}://{rest}", None, tuple(secrets))

    @property
    def is_server(self) -> bool:
        return self.public.startswith(_SERVERS)

    def scrub(self, text: str) -> str:
        """For libraries' messages, which may quote what they were given."""
        text = text.replace(self.private, self.public)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text
