"""A stage of Swin-T in plain torch, written as such models usually are, for the graph pass to work on."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def partition(image: Tensor, window: int) -> Tensor:
    batch, height, width, channels = image.shape
    split = image.view(batch, height // window, window, width // window, window, channels)
    return split.permute(0, 1, 3, 2, 4, 5).contiguous().view(-1, window * window, channels)


class Block(nn.Module):
    """Takes the last block's two branches unadded, so that every block starts with an add."""

    def __init__(self, channels: int, heads: int, side: int, window: int, shift: int) -> None:
        super().__init__()
        self.channels, self.heads, self.side, self.window, self.shift = channels, heads, side, window, shift
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.project = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )
        self.position_bias = nn.Parameter(0.02 * torch.randn((2 * window - 1) ** 2, heads))
        cells = torch.cartesian_prod(torch.arange(window), torch.arange(window))
        offsets = cells[:, None] - cells + window - 1
        self.register_buffer("position_index", offsets[..., 0] * (2 * window - 1) + offsets[..., 1])
        # Tokens that the roll brought in from the far edge must not attend to their new neighbours.
        wrapped = (torch.arange(side) >= side - shift).long()
        regions = partition((2 * wrapped[:, None] + wrapped).view(1, side, side, 1), window)
        self.register_buffer("mask", torch.where(regions == regions.mT, 0.0, -100.0)[:, None])

    def forward(self, x: Tensor, branch: Tensor) -> tuple[Tensor, Tensor]:
        side, window, channels = self.side, self.window, self.channels
        x = x + branch
        image = self.norm(x).view(-1, side, side, channels)
        if self.shift:
            image = torch.roll(image, shifts=(-self.shift, -self.shift), dims=(1, 2))
        windows = self.attend(partition(image, window))
        image = windows.view(-1, side // window, side // window, window, window, channels).transpose(2, 3)
        image = image.reshape(-1, side, side, channels)
        if self.shift:
            image = torch.roll(image, shifts=(self.shift, self.shift), dims=(1, 2))
        x = x + image.flatten(1, 2)
        return x, self.mlp(x)

    def attend(self, windows: Tensor) -> Tensor:
        count, area = (self.side // self.window) ** 2, self.window**2
        qkv = self.qkv(windows).view(-1, count, area, 3, self.heads, self.channels // self.heads)
        query, key, value = qkv.permute(3, 0, 1, 4, 2, 5).unbind()
        scores = (query * (self.channels // self.heads) ** -0.5) @ key.transpose(-2, -1)
        bias = self.position_bias[self.position_index].permute(2, 0, 1)
        weights = F.softmax(scores + (bias + self.mask if self.shift else bias), dim=-1)
        return self.project((weights @ value).transpose(2, 3).reshape(-1, area, self.channels))


class Stage(nn.Module):
    """The defaults are the first stage of Swin-T. The input gets a position embedding, as the first add."""

    def __init__(self, channels: int = 96, heads: int = 3, side: int = 56, window: int = 7) -> None:
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(1, side * side, channels))
        self.blocks = nn.ModuleList(Block(channels, heads, side, window, shift) for shift in (0, window // 2))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.position.expand_as(x)
        for block in self.blocks:
            x, branch = block(x, branch)
        return x + branch
