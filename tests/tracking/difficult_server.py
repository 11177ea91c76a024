"""A real MLflow server on loopback, behind the refusals that shared servers make. Takes a port and two URIs."""

import os
import sys
from collections import Counter

port, database, artifacts = sys.argv[1:]
os.environ |= {
    "_MLFLOW_SERVER_FILE_STORE": database,
    "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
    "_MLFLOW_SERVER_ARTIFACT_DESTINATION": artifacts,
    "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
}

from mlflow.server import app  # noqa: E402
from werkzeug.serving import make_server  # noqa: E402
from werkzeug.wrappers import Request, Response  # noqa: E402

seen = Counter()


@Request.application
def difficult(request):
    call = request.path.partition("mlflow/")[2]
    seen[call] += 1
    if request.args.get("experiment_name") == "demo" or request.method == "DELETE":
        return Response("Permission denied", 403)
    if call in ("experiments/search", "runs/create") and seen[call] == 1:
        return Response("Too many requests", 429)
    return Response.from_app(app, request.environ, buffered=True)


make_server("127.0.0.1", int(port), difficult, threaded=True).serve_forever()
