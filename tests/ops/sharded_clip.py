"""One of two gloo ranks that clip DTensor gradients, and compare with torch on whole ones."""

import copy
import datetime
import sys
from unittest import mock

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from doccheck_ops import ClipGradByGlobalNorm, clip_grad_norm_

theirs = nn.utils.clip_grad_norm_


def assert_agree(sharded, whole, max_norm, served_by_us=True):
    expected = theirs(whole, max_norm)
    with mock.patch.object(nn.utils, "clip_grad_norm_", wraps=theirs) as fallback:
        norm = clip_grad_norm_(sharded, max_norm)
    assert fallback.called != served_by_us
    torch.testing.assert_close(norm.full_tensor(), expected)
    # torch 2.11 itself scales partial gradients wrongly.
    if served_by_us or torch.__version__ >= "2.13":
        torch.testing.assert_close([p.grad.full_tensor() for p in sharded], [p.grad for p in whole])


def check_fsdp(mesh, max_norm):
    """The first layer is split unevenly, and the second has an empty shard on one rank."""
    whole = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 1))
    sharded, x = fully_shard(copy.deepcopy(whole), mesh=mesh), torch.randn(3, 4)
    for model in (sharded, whole):
        model(x).square().sum().backward()
    assert_agree(list(sharded.parameters()), list(whole.parameters()), max_norm)
    norm = ClipGradByGlobalNorm(max_norm / 2)(sharded.parameters())
    torch.testing.assert_close(norm.full_tensor(), theirs(whole.parameters(), max_norm / 2))
    torch.testing.assert_close(
        [p.grad.full_tensor() for p in sharded.parameters()], [p.grad for p in whole.parameters()]
    )


def check_placements(mesh, placements):
    sharded, whole = [], []
    for placement in placements:
        grad = torch.randn(5, 3)
        whole.append(nn.Parameter(torch.zeros(5, 3)))
        sharded.append(nn.Parameter(distribute_tensor(torch.zeros(5, 3), mesh, [Replicate()])))
        whole[-1].grad = grad.clone()
        if placement.is_partial():
            sharded[-1].grad = DTensor.from_local(grad / 2, mesh, [placement])
        else:
            sharded[-1].grad = distribute_tensor(grad, mesh, [placement])
    assert_agree(sharded, whole, 0.5, served_by_us=not placements[0].is_partial())


def main(rendezvous, rank):
    options = {"rank": int(rank), "world_size": 2, "timeout": datetime.timedelta(minutes=2)}
    distributed.init_process_group("gloo", f"file://{rendezvous}", **options)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    line = init_device_mesh("cpu", (2,))
    check_fsdp(line, 0.1)
    check_fsdp(line, 1e3)
    check_fsdp(init_device_mesh("cpu", (2, 1), mesh_dim_names=("replicate", "shard")), 0.1)
    check_placements(line, [Shard(0), Replicate(), Shard(1)])
    check_placements(line, [Partial()])
    distributed.destroy_process_group()
    print("agreed")


if __name__ == "__main__":
    main(*sys.argv[1:])
