import tempfile

import pytest

from tests.execution.rig import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def undisturbed_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    project.run("--checkpoint-every", 3600)
    return project


@pytest.fixture(scope="session")
def undisturbed(undisturbed_project):
    results = undisturbed_project.results()
    assert len(results) == 4
    return results


@pytest.fixture
def ray_folder(project):
    """Ray's files, under a name short enough for its sockets."""
    with tempfile.TemporaryDirectory() as folder:
        project.env |= {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": "a" * 64}
        yield folder
