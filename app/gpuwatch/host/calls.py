"""Runs one of our own functions in a host, for work that is no series of steps."""

from __future__ import annotations

import importlib

from gpuwatch.host.api import Worker
from gpuwatch.host.channel import Channel, Message
from gpuwatch.host.failures import refusal


def answer_call(channel: Channel, worker: Worker, message: Message) -> None:
    """The function is a generator that takes the worker. All that it yields must be JSON."""
    module, _, name = message["function"].partition(":")
    try:
        function = getattr(importlib.import_module(module), name)
        for value in function(worker, **message["arguments"]):
            channel.send("yielded", value=value)
    except BaseException as error:
        channel.send("refused", **refusal(error))
    else:
        channel.send("returned")
