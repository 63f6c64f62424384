import pytest

from gpuwatch.records.readings import GpuReading
from gpuwatch.sensors.gpus import find_gpu, first_visible

GPUS = (
    GpuReading(0, "GPU-aa11-00"),
    GpuReading(1, "GPU-aa22-00"),
    GpuReading(2, "MIG-cc33-00"),
    GpuReading(3, None, status="lost"),
)


@pytest.mark.parametrize(
    ("uuid", "index"),
    [
        ("aa22-00", 1),
        ("AA22-00", 1),
        ("GPU-aa22-00", 1),
        ("cc33-00", 2),
        ("aa22", None),
        ("", None),
    ],
)
def test_find_gpu(uuid, index):
    assert find_gpu(GPUS, uuid) == (None if index is None else GPUS[index])


@pytest.mark.parametrize(
    ("setting", "index"),
    [
        (None, 0),
        ("1", 1),
        (" 1 , 0", 1),
        ("1,", 1),
        ("1gpu", 1),
        ("1,-1,1", 1),
        ("GPU-aa22-00,GPU-aa11-00", 1),
        ("GPU-AA2", 1),
        ("MIG-cc33-00", 2),
        ("MIG-GPU-aa22-00/1/0", 1),
        ("", None),
        ("-1", None),
        ("-1,0", None),
        ("9,0", None),
        (",0", None),
        ("0,1,0", None),
        ("NoDevFiles", None),
        ("GPU-aa", None),
        ("GPU-ff", None),
        ("MIG-ffff", None),
    ],
)
def test_first_visible(setting, index):
    environ = {} if setting is None else {"CUDA_VISIBLE_DEVICES": setting}
    assert first_visible(GPUS, environ) == (None if index is None else GPUS[index])


def test_an_instance_belongs_to_the_only_card():
    assert first_visible(GPUS[:1], {"CUDA_VISIBLE_DEVICES": "MIG-ffff"}) == GPUS[0]


def test_no_cards():
    assert first_visible((), {}) is None
