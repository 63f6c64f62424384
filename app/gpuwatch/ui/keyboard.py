"""Textual reads keys as strict UTF-8, so an é from a Latin-1 terminal would end the program."""

from __future__ import annotations

import codecs
import locale
from functools import partial

from textual.drivers import linux_driver


def read_keys_in_the_locale() -> None:
    encoding = codecs.lookup(locale.getencoding()).name
    # The C locale says nothing of the terminal, which most likely sends UTF-8.
    decoder = codecs.getincrementaldecoder("utf-8" if encoding == "ascii" else encoding)
    vars(linux_driver)["getincrementaldecoder"] = lambda _: partial(decoder, errors="replace")
