import pytest

from gpuwatch.engine import headroom
from gpuwatch.records.results import Point


@pytest.mark.parametrize(
    ("sharing", "used", "free_ram_mib", "free_gpu_mib", "most"),
    [
        (False, {1: (400, None)}, 1000, None, 6),
        (False, {4: (700, None), 1: (400, None)}, 1000, None, 12),
        (False, {1: (400, 500), 4: (700, 2000)}, 1000, 1000, 5),
        (False, {1: (400, None), 4: (None, None)}, 100, 1000, 4),
        (False, {1: (400, 500)}, None, None, None),
        (False, {}, 1000, 1000, None),
        (True, {1: (400, 500)}, 1000, 1000, None),
        (True, {1: (400, None), 4: (430, None)}, 1000, None, 84),
        (True, {1: (400, None), 4: (399, None)}, 1000, None, None),
    ],
)
def test_room_beside_four_workers(monkeypatch, sharing, used, free_ram_mib, free_gpu_mib, most):
    monkeypatch.setattr(headroom, "free_ram_mib", lambda: free_ram_mib)
    points = [Point(workers=n, memory_mib=ram, gpu_mem_mib=gpu) for n, (ram, gpu) in used.items()]
    assert headroom.most_workers(points, 4, free_gpu_mib, sharing=sharing) == most
