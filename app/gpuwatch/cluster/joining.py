"""Joins the user's cluster, or says in a sentence why it cannot."""

from __future__ import annotations

import importlib.util
import logging
import re
import sys
from pathlib import Path
from typing import Any

import ray

from gpuwatch.errors import UsageError

_SHIPPED = ("gpuwatch", "gpuwatch_workloads", "pynvml")
_LONGEST_QUOTE = 300


class ClientServerError(UsageError):
    """The head forks a server for each ray:// client, and a race in gRPC now and then kills it."""


def join(address: str, folder: str) -> dict[str, Any]:
    """Gives facts about the cluster."""
    runtime_env: dict[str, Any] = {"py_modules": [_location(name) for name in _SHIPPED]}
    if any(Path(folder).iterdir()):
        runtime_env["working_dir"] = folder
    try:
        ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)
        resources = ray.cluster_resources()
    except Exception as error:
        if explanation := _explain(error, address):
            raise UsageError(explanation) from None
        raise _unexplained(error, address) from None
    return {
        "ray": ray.__version__,
        "nodes": sum(node["Alive"] for node in ray.nodes()),
        "cpus": resources.get("CPU", 0),
        "gpus": resources.get("GPU", 0),
    }


def _location(module: str) -> str:
    spec = importlib.util.find_spec(module)
    assert spec
    assert spec.origin
    return str(Path(spec.origin).parent) if spec.submodule_search_locations else spec.origin


def _explain(error: Exception, address: str) -> str | None:
    text = " ".join(str(error).split())
    if re.search(r"authenticat|token", f"{type(error).__name__} {text}", re.IGNORECASE):
        return (
            "the cluster refused the token, or there is none. Set RAY_AUTH_MODE=token, and "
            "RAY_AUTH_TOKEN to the cluster's token."
        )
    if "mismatch" in text.lower():
        theirs = re.search(r"Ray: (\S+) Python: (\S+)", text)
        there = f"Ray {theirs[1]} on Python {theirs[2]}" if theirs else "other versions"
        here = f"Ray {ray.__version__} on Python {sys.version.split()[0]}"
        return f"the cluster runs {there}, and this is {here}. Install the cluster's versions here."
    if "client connection timeout" in text:
        return (
            "no client server answers there. After ray://, give its port (10001), not the GCS's "
            "(6379)."
        )
    if "Failed to connect to GCS" in str(error.__cause__) and address != "auto":
        return f"no GCS answers there. If that is a client server's port, write ray://{address}."
    return None


def _unexplained(error: Exception, address: str) -> UsageError:
    if address.startswith("ray://"):
        cause = str(error).strip().rpartition("\n")[2]  # it may be the head's whole traceback
        return ClientServerError(
            f"the head's server for this client keeps failing ({cause[:_LONGEST_QUOTE]}). On one "
            "of the nodes, HOST:6379 needs no such server."
        )
    text = " ".join(str(error).split())
    return UsageError(
        f"Ray could not join the cluster ({text[:_LONGEST_QUOTE]}). From a machine that is not "
        "one of its nodes, use ray://HOST:10001."
    )
