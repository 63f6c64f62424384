"""What can be known with no Ray running: options, files, clocks, and simulated nodes."""

import itertools
import random
import socket
import sys
import threading
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.analysis.clocks import ClockOffset
from gpuwatch.engine import gateway_link
from gpuwatch.engine.catalog import find_workload
from gpuwatch.engine.request import read_request
from gpuwatch.engine.shipment import Shipment
from gpuwatch.records.events import Second
from gpuwatch.render.lines import plain
from gpuwatch.render.nodes import nodes_page
from gpuwatch.report.repeat import repeating_commands
from gpuwatch.store.overview import read_overview
from tests.support.dashboard import read_csv, run_piped
from tests.support.on_simulated_nodes import GATEWAY, ROOT
from tests.support.sessions import Running, recorded


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ray": "local"}, "cannot read the address"),
        ({"ray": ""}, "cannot read the address"),
        ({"ray": "http://127.0.0.1:8265"}, "cannot read the address"),
        ({"ray": "127.0.0.1:99999"}, "cannot read the address"),
        ({"ray": "auto", "mode": "thread"}, "Threads cannot span nodes"),
        ({"ray": "auto", "load": "rounds"}, "across the network for each step"),
        ({"ray": "auto", "device": "cuda:1"}, "Ray chooses the cards"),
        ({"ray": "auto", "mode": "rank", "ray_gpus": 0.5}, "a whole GPU"),
        ({"ray": "auto", "ray_gpus": 1.5}, "--ray-gpus cannot be 1.5"),
        ({"ray": "auto", "ray_cpus": 0}, "--ray-cpus cannot be 0"),
        ({"ray": "auto", "ray_gpus": 1, "device": "cpu"}, "does not go with"),
        ({"ray_gpus": 1}, "Add --ray ADDRESS"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(options, message):
    with pytest.raises(gpuwatch.UsageError, match=message):
        read_request("pyloop", **options)


def test_a_closed_port_is_explained_and_leaves_no_session():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        done = run_piped("sweep", "pyloop", "--ray", address, "--session", "s")

    assert done.returncode == 2
    assert f"cannot reach {address} (Connection refused)" in done.stderr
    assert not Path("s").exists()


def test_another_kind_of_server_is_explained():
    def answer():
        with server.accept()[0] as connection:
            connection.recv(99)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(gpuwatch.UsageError, match="what listens there is not Ray"):
            gpuwatch.sweep("pyloop", ray=f"127.0.0.1:{server.getsockname()[1]}")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(gpuwatch.UsageError, match=r"pip install '\.\[ray\]'"):
        gpuwatch.sweep("pyloop", ray="auto")


def test_a_file_travels_with_its_package_and_small_neighbours_alone():
    travelling = ["pkg/__init__.py", "pkg/job.py", "pkg/rules.toml", "tools/a.py", "labels.txt"]
    for name in (*travelling, ".env", ".venv/x.py", "data/1.jpg", "old.gpuwatch", "big.bin"):
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).touch()
    with Path("root/big.bin").open("wb") as file:
        file.truncate(11 << 20)
    Path("plan.json").touch()
    recipe = read_request("root/pkg/job.py:step", params=["plan=other.json,plan.json"]).recipes[0]

    shipment = Shipment(recipe)

    assert set(map(str, shipment.files)) == {*travelling, "plan.json"}
    assert shipment.too_large == ["big.bin"]
    assert shipment.on_a_node(recipe.target).source == "pkg/job.py"
    with pytest.raises(gpuwatch.UsageError, match="did not travel"):
        shipment.on_a_node(find_workload("root/.venv/x.py:step"))


def test_the_offset_follows_a_drifting_clock_through_uneven_delays_without_jumps():
    chance, clock, offsets = random.Random(0), ClockOffset(), []

    def theirs(ours_ns):
        return int(ours_ns * (1 + 50e-6)) - 7_000_000_000

    for now_ns in range(0, 600_000_000_000, 250_000_000):
        there_ns, back_ns = (200_000 + int(chance.expovariate(1 / 5e6)) for _ in range(2))
        arrived_ns = theirs(now_ns + there_ns)
        clock.add(
            now_ns, arrived_ns, arrived_ns + 9_000_000, now_ns + there_ns + back_ns + 9_000_000
        )
        if now_ns >= 2e9:
            offsets.append(clock.at(now_ns))
            assert abs(offsets[-1] - (theirs(now_ns) - now_ns)) < 3_000_000

    assert max(abs(b - a) for a, b in itertools.pairwise(offsets)) <= 125_000


def test_simulated_nodes_add_up_and_are_named_on_screen_and_in_the_exports(monkeypatch):
    monkeypatch.setattr(gateway_link, "GATEWAY_MODULE", GATEWAY)
    monkeypatch.setenv("PYTHONPATH", ROOT)
    with Running("pyloop", 20, csv=Path("rows.csv"), ray="auto") as run:
        point = run.until_point(20)
        now = run.until(lambda now: now.current.points[0].gpu_power_w)

    assert point.steps_per_s == pytest.approx(20 * 50, rel=1e-6)
    assert now.current.points[0].gpu_power_w == 20 * 300
    page = "\n".join(map(plain, nodes_page(now, 2, 120, 36)))
    assert "Node 3 of 3" in page
    assert "node-2        4" in page
    names = {f"node-{number}" for number in range(3)}
    rows = [row for row in read_csv("rows.csv") if row["state"] == "running"]
    assert {(row["node"], row["gpu_power_w"]) for row in rows} == {(n, "300.0") for n in names}
    assert {node.name for each in recorded(run.path, Second) for node in each.nodes} == names
    assert "--ray ADDRESS" in repeating_commands(read_overview(run.path))[0]
    for table in ("steps", "devices"):
        assert run_piped("export", run.path, "--table", table, "-o", table).returncode == 0
        assert {row["node"] for row in read_csv(table)} - {""} == names
