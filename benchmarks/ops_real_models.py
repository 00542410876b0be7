"""Models with random weights, each with a function that runs it on a fixed batch.

A library is imported only for its own model, so the recognisers need nothing but torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import doccheck_ops

Built = tuple[nn.Module, Callable[[nn.Module], Tensor]]


class Recogniser(nn.Module):
    """Reads a line of text: two convolutions, an LSTM, and the CTC loss."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        )
        self.lstm = nn.LSTM(32 * 8, 48, bidirectional=True)
        self.head, self.loss = nn.Linear(96, classes), nn.CTCLoss()
        self.loss_takes_logits = False

    def forward(self, images: Tensor, *labels: Tensor) -> Tensor:
        columns = self.features(images).flatten(1, 2).permute(2, 0, 1)
        logits = self.head(self.lstm(columns)[0])
        if self.loss_takes_logits:
            return doccheck_ops.ctc_loss(logits, *labels)
        return self.loss(logits.log_softmax(2), *labels)


def recogniser(batch: int, classes: int = 6625) -> Built:
    """Eight lines of 32 by 320 pixels for each unit of the batch, with 25 characters each."""
    lines = 8 * batch
    images, targets = torch.randn(lines, 1, 32, 320), torch.randint(1, classes, (lines, 25))
    lengths = torch.full((lines,), 80), torch.full((lines,), 25)
    return Recogniser(classes), lambda model: model(images, targets, *lengths)


def thin_unet(batch: int, layout: torch.memory_format = torch.contiguous_format) -> Built:
    """MONAI's 2D DynUNet with 8 to 64 filters."""
    from monai.networks.nets import DynUNet

    images = torch.randn(batch, 1, 256, 256)
    model = DynUNet(2, 1, 2, [3] * 4, [1, 2, 2, 2], [2] * 3, filters=[8, 16, 32, 64])
    return model.to(memory_format=layout), lambda model: model(images)


def timm_swin(batch: int, side: int = 224, **options: object) -> Built:
    import timm

    images = torch.randn(batch, 3, side, side)
    model = timm.create_model("swin_tiny_patch4_window7_224", img_size=side, **options)
    return model, lambda model: model(images)


def torchvision_swin(batch: int, side: int = 224) -> Built:
    import torchvision

    images = torch.randn(batch, 3, side, side)
    return torchvision.models.swin_t(), lambda model: model(images)


def transformers_swin(batch: int, side: int = 224) -> Built:
    import transformers

    images = torch.randn(batch, 3, side, side)
    model = transformers.SwinForImageClassification(transformers.SwinConfig(image_size=side))
    return model, lambda model: model(images).logits


def monai_unet(
    batch: int, side: int = 64, layout: torch.memory_format = torch.contiguous_format
) -> Built:
    import monai

    volumes = torch.randn(batch, 1, side, side, side)
    model = monai.networks.nets.UNet(
        3, 1, 2, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2
    )
    return model.to(memory_format=layout), lambda model: model(volumes)


def wav2vec2(batch: int, **options: object) -> Built:
    """Two seconds of sound each. All but the first sample are padded, as are their labels."""
    import transformers

    sound, mask, labels = (
        torch.randn(batch, 32000),
        torch.ones(batch, 32000).long(),
        torch.randint(1, 32, (batch, 20)),
    )
    mask[1:, 24000:], labels[1:, 13:] = 0, -100
    # These two draw from NumPy's generator or skip layers, so no two calls would do the same work.
    config = transformers.Wav2Vec2Config(mask_time_prob=0.0, layerdrop=0.0, **options)
    model = transformers.Wav2Vec2ForCTC(config)
    return model, lambda model: model(sound, attention_mask=mask, labels=labels).loss


def _accelerate(model: nn.Module) -> int:
    return sum(doccheck_ops.accelerate(model).values())


def _keep_channels_last(model: nn.Module) -> int:
    model.to(memory_format=torch.channels_last)
    return sum(doccheck_ops.accelerate(model, keep_layout=True).values())


def _loss_on_logits(model: nn.Module) -> int:
    model.loss_takes_logits = True
    return 1


@dataclass(frozen=True)
class Contest:
    """A model, and the change that brings the ops into it and returns how many it brought."""

    build: Callable[[int], Built]
    change: Callable[[nn.Module], int] = _accelerate


MODELS = {
    "recogniser": Contest(recogniser),
    "recogniser-on-logits": Contest(recogniser, _loss_on_logits),
    "thin-unet": Contest(thin_unet),
    "thin-unet-keep-layout": Contest(thin_unet, _keep_channels_last),
    "thin-unet-channels-last": Contest(partial(thin_unet, layout=torch.channels_last)),
    "monai-unet": Contest(monai_unet),
    "monai-unet-channels-last": Contest(partial(monai_unet, layout=torch.channels_last_3d)),
    "timm-swin-t": Contest(timm_swin),
    "torchvision-swin-t": Contest(torchvision_swin),
    "transformers-swin-t": Contest(transformers_swin),
    "wav2vec2-base": Contest(wav2vec2),
}
