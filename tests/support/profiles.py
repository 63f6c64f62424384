"""Layer profiles for the planner's tests."""

from pathlib import Path

from gpuwatch.analysis.plan_costs import Network
from gpuwatch.analysis.planner import make_plan
from gpuwatch.store.plan_profile import read_profile

HEADER = "layer,op,batch,seq_len,world_size,mean_ms,p50_ms,param_bytes,output_bytes_per_sample\n"
# At 1 GB/s and 100 µs, a million bytes take 1 ms and a message 0.1 ms more.
SLOW_NETWORK = Network(1, 100)
SMALL = HEADER + (
    "embedding,decode,1,128,1,0.01,0.01,1000000,512\n"
    "embedding,forward,1,128,1,1.5,1.4,1000000,250000\n"
    "embedding,forward,4,128,1,6.25,6.1,1000000,250000\n"
    "embedding,backward,1,128,1,2.5,2.4,1000000,250000\n"
    "embedding,backward,4,128,1,9.75,9.6,1000000,250000\n"
    "block.0,forward,1,128,1,1,1,0,500000\n"
    "block.0,forward,4,128,1,3,3,0,500000\n"
    "block.0,backward,1,128,1,2,2,0,500000\n"
    "block.0,backward,4,128,1,6,6,0,500000\n"
    "head,forward,1,128,1,2,2,8000000,4000\n"
    "head,forward,4,128,1,2,2,8000000,4000\n"
    "head,forward,8,128,1,,,8000000,4000\n"
    "head,backward,1,128,1,3,3,8000000,4000\n"
    "head,backward,4,128,1,4,4,8000000,4000\n"
    "head,optimizer,4,128,1,70,70,8000000,\n"
)


def read(content, notes=None, seq_len=None, world_size=None):
    path = Path("profile.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    on_note = ([] if notes is None else notes).append
    return read_profile(path, seq_len=seq_len, world_size=world_size, on_note=on_note)


def small_plan(content=SMALL, gpus=4, batch=4, limit=2):
    return make_plan(read(content), gpus, batch, limit, SLOW_NETWORK)


def deep_profile(layers=200, largest_batch=1024, ops=("forward", "backward")):
    """Every fortieth layer starts a stretch that gains less from more GPUs."""
    rows = [
        f"block.{index},{op},{1 << power},128,1,{ms:.4f},{ms:.4f},4000000,20000\n"
        for index in range(layers)
        for op in ops
        for power in range(largest_batch.bit_length())
        for ms in [0.2 + index % 7 / 50 + (1 << power) / 4 ** (index // 40)]
    ]
    return HEADER + "".join(rows)
