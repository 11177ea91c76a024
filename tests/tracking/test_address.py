from pathlib import Path

import pytest
from sqlalchemy import make_url

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.tracking.mlflow.address import Address
from tests.support import free_port


@pytest.mark.parametrize(
    ("typed", "public"),
    [
        ("postgresql://me:s3cret@db:5432/runs", "postgresql://me@db:5432/runs"),
        (" Postgres://me:s3cret%40@db/runs\r\n", "postgresql://me@db/runs"),
        ("postgresql://db/runs?sslmode=require&password=s3cret", "postgresql://db/runs?sslmode=require"),
        ("mysql+pymysql://me:s3cret@[::1]/runs", "mysql+pymysql://me@[::1]/runs"),
        ("https://me:s3cret@lab.test/mlflow/", "https://lab.test/mlflow"),
    ],
)
def test_the_public_form_has_no_password_and_is_stable(typed, public):
    address = Address.parse(typed)
    assert address.public == Address.parse(public).public == public
    assert "s3cret" not in repr(address) + address.scrub(f"could not reach {typed} or {address.private}")


@pytest.mark.parametrize(
    "typed", ["me:s3cret@db", "postgresql://me:s3cret@x@db/runs", "http://me:s3cret/x@db", "http://me:s3cret#x@db"]
)
def test_an_ambiguous_uri_is_refused_without_quoting_it(typed):
    with pytest.raises(InputError) as refusal:
        Address.parse(typed)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_server_that_is_away_stops_a_launch_before_it_makes_a_store(command, tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    done = command("run", "demo", "--tracking-uri", f"{scheme}://me:s3cret@127.0.0.1:{free_port()}/runs")
    assert (done.returncode, "Connection refused" in done.stderr, "s3cret" in done.stderr) == (2, True, False)
    assert not list(tmp_path.iterdir())


def test_a_files_address_is_read_back_by_sqlalchemy():
    path = Path("/a b/100%/what?#+é/mlflow.db")
    assert make_url(Address.of_file(path).private).database == str(path)


@pytest.mark.parametrize(
    ("typed", "service"),
    [
        ("databricks", "Databricks"),
        ("databricks://profile", "Databricks"),
        ("azureml://region.test/mlflow/v1.0/x", "Azure ML"),
        ("arn:aws:sagemaker:region:1:mlflow-tracking-server/x", "SageMaker"),
    ],
)
def test_a_managed_service_is_refused_by_its_name(typed, service):
    with pytest.raises(InputError, match=f"names {service}, whose own kind of address is not supported"):
        Address.parse(typed)
