import json
import subprocess
import sys
from importlib import metadata

from gpuwatch.records.readings import GpuReading, GpuReport
from gpuwatch.sensors.environment import describe_environment

KEPT_FOR_GOOD = {
    "gpuwatch_version", "torch_version", "transformers_version", "numpy_version",
    "python_version", "python_gil", "platform", "cpu_model", "cpu_cores", "cpu_cores_usable",
    "cpu_quota_cores", "ram_total_mib", "gpu_driver_version", "gpu_count",
}  # fmt: skip


def test_it_is_flat_json_with_lasting_keys():
    card = GpuReading(1, "GPU-ab", "H100", mem_total_mib=81559.4, util_pct=50)
    facts = describe_environment(GpuReport((card,), driver="570.1"))
    assert json.loads(json.dumps(facts)) == facts
    assert not any(isinstance(value, dict | list) for value in facts.values())
    assert facts.keys() >= KEPT_FOR_GOOD
    assert facts["numpy_version"] == metadata.version("numpy")
    assert {key: value for key, value in facts.items() if key.startswith(("gpu_", "gpu1_"))} == {
        "gpu_driver_version": "570.1",
        "gpu_count": 1,
        "gpu1_name": "H100",
        "gpu1_uuid": "GPU-ab",
        "gpu1_memory_mib": 81559,
        "gpu1_power_limit_w": None,
    }


def test_cards_that_could_not_be_counted_are_not_zero():
    assert describe_environment(None)["gpu_count"] is None
    assert describe_environment(GpuReport(problem="not answering"))["gpu_count"] is None
    assert describe_environment(GpuReport(problem="no GPU", driver="570.1"))["gpu_count"] == 0


def test_only_listed_variables_are_kept(monkeypatch):
    for name in ["HF_TOKEN", "USER", "HOSTNAME", "CUDA_HOME", "OMP_TOOL_LIBRARIES"]:
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    facts = describe_environment(None)
    assert (facts["env_OMP_NUM_THREADS"], facts["env_CUDA_VISIBLE_DEVICES"]) == ("3", "")
    assert "private" not in json.dumps(facts)
    assert sys.prefix not in json.dumps(facts)


def test_versions_are_read_without_importing_the_packages():
    program = (
        "import sys; from gpuwatch.sensors.environment import describe_environment as describe;"
        "describe(None); print({'torch', 'transformers', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
