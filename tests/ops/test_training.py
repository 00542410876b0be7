"""A small line reader that uses all four ops trains as it does with plain torch."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import doccheck_ops


class Reader(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.ours = ours
        self.conv, self.branch, self.head = (
            nn.Conv2d(1, 8, 3, padding=1, bias=False),
            nn.Linear(8, 8),
            nn.Linear(32, 5),
        )
        self.norm = doccheck_ops.InstanceNorm(8) if ours else nn.InstanceNorm2d(8, affine=True)
        fused = doccheck_ops.PreLNLayerNormShiftPartition(
            8, resolution=(4, 6), window_size=2, shift_size=1
        )
        self.start = fused if ours else nn.LayerNorm(8)
        self.loss = (
            doccheck_ops.CTCLoss()
            if ours
            else lambda logits, *labels: F.ctc_loss(logits.log_softmax(2), *labels)
        )

    def forward(self, images, *labels):
        tokens = self.norm(self.conv(images)).tanh_().flatten(2).mT
        if self.ours:
            summed, windows = self.start(tokens, self.branch(tokens))
        else:
            summed = tokens + self.branch(tokens)
            image = self.start(summed).view(-1, 4, 6, 8).roll((-1, -1), (1, 2))
            windows = image.view(-1, 2, 2, 3, 2, 8).transpose(2, 3)
        logits = self.head(windows.reshape(-1, 6, 32) + summed.reshape(-1, 6, 32))
        return self.loss(logits.transpose(0, 1), *labels)


def loss_curve(ours, device, steps, wrap=lambda function: function):
    """Return the loss and the gradient norm of each step."""
    torch.manual_seed(0)
    model = Reader(ours).to(device)
    images, targets = (
        torch.randn(2, 1, 4, 6).to(device),
        torch.tensor([[1, 2, 2], [4, 3, 0]], device=device),
    )
    labels = targets, torch.tensor([6, 5]), torch.tensor([3, 2])
    parameters = list(model.parameters())
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    clip = (
        doccheck_ops.ClipGradByGlobalNorm(1.0)
        if ours
        else lambda listed: nn.utils.clip_grad_norm_(listed, 1.0)
    )
    forward, clip, curve = wrap(model), wrap(clip), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = forward(images, *labels)
        loss.backward()
        curve.append([loss.item(), clip(parameters).item()])
        optimizer.step()
    return torch.tensor(curve)


@pytest.fixture(autouse=True)
def _exact_convolutions():
    with torch.backends.cudnn.flags(enabled=False):
        yield


def test_the_loss_curve_is_that_of_plain_torch(device):
    curve = loss_curve(True, device, 20)
    torch.testing.assert_close(curve, loss_curve(False, device, 20), rtol=1e-4, atol=1e-5)
    (first_loss, first_norm), (last_loss, last_norm) = curve[[0, -1]]
    assert last_loss < first_loss / 4
    assert first_norm > 1 > last_norm, "both sides of the clip should be covered"


@pytest.mark.parametrize(
    ("device", "backend"),
    [("cpu", "aot_eager"), pytest.param("cuda", "inductor", marks=pytest.mark.gpu)],
)
def test_so_is_the_compiled_one(device, backend):
    curve = loss_curve(
        True, device, 5, lambda function: torch.compile(function, fullgraph=True, backend=backend)
    )
    torch.testing.assert_close(curve, loss_curve(False, device, 5), rtol=1e-4, atol=1e-5)
