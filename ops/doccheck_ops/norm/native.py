"""Instance norm by the native kernels. The rare double backward is left to torch calls."""

from doccheck_ops.native import extension
from doccheck_ops.norm import torch_calls

instance_norm = extension.module().instance_norm
instance_norm_grad = extension.module().instance_norm_grad
instance_norm_double_grad = torch_calls.instance_norm_double_grad
