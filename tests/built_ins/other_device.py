"""A device written in Python that, like CUDA, refuses to mix its tensors with the CPU's.

Importing it changes torch for good, so only a subprocess may.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("other")
DEVICE = torch.device("other:0")
_COPIES = (torch.ops.aten._to_copy, torch.ops.aten.to, torch.ops.aten.copy_)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        # A view of a weight must not be an inference tensor, even in inference mode.
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
            )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class InUse(TorchDispatchMode):
    """Also catches the operations that make a tensor on the device out of none."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _run(operation, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
    ours = {id(each.values_on_cpu): each for each in tensors if isinstance(each, OnDevice)}
    # CUDA too lets a tensor of no dimensions pass as a number.
    strays = [each for each in tensors if not isinstance(each, OnDevice) and each.dim()]
    if ours and strays and operation.overloadpacket not in _COPIES:
        raise RuntimeError(f"{operation} got a tensor that was left on the CPU")
    named = [each for each in leaves if isinstance(each, torch.device)]
    call = tree_map_only(OnDevice, lambda each: each.values_on_cpu, (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), call)
    result = operation(*args, **kwargs)
    if not (named[0].type == DEVICE.type if named else ours):
        return result
    return tree_map_only(
        torch.Tensor, lambda each: ours[id(each)] if id(each) in ours else OnDevice(each), result
    )
