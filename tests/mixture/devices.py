"""Devices that need no GPU. NumPy cannot read an array on any of them."""

from functools import cache

import array_api_strict as strict
import numpy as np
import pytest


class Strict:
    """It has only what the standard has, and refuses to mix devices."""

    def __init__(self, name):
        self.place = strict.Device(name)

    def put(self, values):
        return strict.asarray(np.array(values), device=self.place)

    def get(self, array):
        assert array.device == self.place
        return np.from_dlpack(array)


class Torch:
    """CPU tensors that refuse conversion as a GPU's do, and ask for a gradient."""

    def __init__(self):
        self.torch = pytest.importorskip("torch")

        class Remote(self.torch.Tensor):
            def __array__(self, *arguments, **options):
                raise TypeError("This tensor is not in host memory.")

        self.kind = Remote

    def put(self, values):
        tensor = self.torch.asarray(np.array(values)).as_subclass(self.kind)
        return tensor.requires_grad_(tensor.is_floating_point())

    def get(self, tensor):
        assert isinstance(tensor, self.torch.Tensor)
        assert not tensor.requires_grad
        return tensor.numpy()


@cache
def named(name):
    return Torch() if name == "torch" else Strict(name)
