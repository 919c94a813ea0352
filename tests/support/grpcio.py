"""Running a test on each of the two gRPC receivers."""

import os

import grpc
import pytest

from driftgate.ingest.grpc_receiver import TESTED_GRPCIO


@pytest.fixture(params=["private", "public"])
def grpc_layer(request, monkeypatch, tmp_path_factory):
    """For the public receiver, grpcio claims another release, here and in any child process."""
    if request.param == "public":
        folder = tmp_path_factory.mktemp("grpcio")
        (folder / "sitecustomize.py").write_text("import grpc\ngrpc.__version__ = '99.0.0'\n")
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        monkeypatch.setattr(grpc, "__version__", "99.0.0")
    elif not grpc.__version__.startswith(TESTED_GRPCIO):
        pytest.skip(f"the private layer of grpcio {grpc.__version__} is not used")
    return request.param


on_both_receivers = pytest.mark.usefixtures("grpc_layer")
