from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.analysis.secrets import Redactor
from gpuwatch.records.events import Logged
from gpuwatch.render.markdown import scaling_markdown
from gpuwatch.store.dashboard_export import export_csvs
from tests.support.dashboard import run_piped
from tests.support.recordings import command, line_of, steady
from tests.support.sessions import recorded

CARELESS = """
import os, time, gpuwatch

@gpuwatch.workload
def serve(worker, password: str = "", url: str = ""):
    print("signing in with", password, "and", os.environ["HF_TOKEN"], "at", url, flush=True)
    time.sleep(0.7)
    if worker.index:
        raise RuntimeError(f"{password} and {os.environ['HF_TOKEN']} were refused")
    return lambda: time.sleep(0.01)
"""
URL = "https://me:made-up-three@example.org/model"


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        (f"using hf_{'Ab1' * 11}.", "using [hidden]."),
        (f"sk-proj-{'x9' * 15} ghp_{'a1' * 18}", "[hidden] [hidden]"),
        ("Authorization: Bearer abcdef.ghijkl", "Authorization: Bearer [hidden]"),
        ("postgres://me:p@ss@db/x", "postgres://[hidden]@db/x"),
        ("https://a.org/m?x=1&token=abcdefg&y=2", "https://a.org/m?x=1&token=[hidden]&y=2"),
        ("{'MY_API_KEY': 'abcdefg', 'HOME': '/h'}", "{'MY_API_KEY': '[hidden]', 'HOME': '/h'}"),
        ("it is open sesame", "it is [hidden]"),
        ("second-line-of-key", "[hidden]"),
    ],
)
def test_secrets_are_known_by_value_name_or_shape(text, saved):
    redactor = Redactor(
        {"PGPASSWORD": "open sesame", "SSH_PRIVATE_KEY": "first\nsecond-line-of-key"}
    )
    assert redactor.text(text) == saved
    assert redactor.text(saved) == saved


@pytest.mark.parametrize(
    "text",
    ["new_tokens=1000000", "tokenizer=google/gemma-2b", "eos_token=<|endoftext|>", "token=5",
     "sort_key=length", "    token = model.sample(logits)", "/home/me/work is false",
     "hf_hub_download_with_retries_and_more", "http://localhost:8265/a@b", "token_file=/run/token"],
)  # fmt: skip
def test_ordinary_text_is_kept(text):
    environment = {"PWD": "/home/me/work", "TOKEN_DIR": "/home/me", "USE_AUTH": "false"}
    assert Redactor(environment).text(text) == text
    assert " " in text or Redactor(environment).command(["-p", text]) == ("-p", text)


def test_a_secret_parameter_is_hidden_however_short_or_however_typed():
    typed = ["-p", "api-key=a b", "--param=token=xyz", "-ppassword=1"]
    assert Redactor({}).command(typed) == (
        "-p", "api-key=[hidden]", "--param=token=[hidden]", "-ppassword=[hidden]",
    )  # fmt: skip
    series = line_of(steady(1, 9), params={"token": "made-up"})
    other = line_of(steady(1, 9), number=2, params={"token": "made-up-too"})
    assert "made-up" not in scaling_markdown([series, other], None)


@pytest.mark.parametrize("from_a_script", [False, True])
def test_no_file_holds_what_a_careless_workload_shows(monkeypatch, from_a_script):
    monkeypatch.setenv("HF_TOKEN", "made-up-one")
    Path("w.py").write_text(CARELESS)
    if from_a_script:  # with no command line, the parameters are known only after the set-up
        options = {"workers": [1, 2], "seconds": 0.2, "repeats": 1, "session": "s", "csv": "rows"}
        result = gpuwatch.sweep(
            "w.py:serve", params={"password": "made-up-two", "url": URL}, **options
        )
        export_csvs(Path("s"), result.series, Path())
    else:
        options = ["-w", "1,2", "--seconds=0.2", "--repeats=1", "--session=s", "--csv=rows"]
        run_piped("sweep", "w.py:serve", "-p", "password=made-up-two", "-p", f"url={URL}", *options)
        monkeypatch.delenv("HF_TOKEN")
        assert command("report", "s", "-o", "page.html") == 0

    said = "\n".join(each.text for each in recorded("s", Logged))
    assert "signing in with [hidden] and [hidden] at https://[hidden]@example.org/model" in said
    assert "[hidden] and [hidden] were refused" in said
    for path in (path for path in Path().iterdir() if path.is_file() and path.name != "w.py"):
        assert b"made-up" not in path.read_bytes(), path
        assert path.stat().st_mode & 0o777 == 0o600, path
