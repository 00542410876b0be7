"""Models of other libraries with random weights, each with a function that runs it on a fixed batch."""

from collections.abc import Callable
from functools import partial

import monai
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Built = tuple[nn.Module, Callable[[nn.Module], Tensor]]


def timm_swin(batch: int, side: int = 224, **options: object) -> Built:
    images = torch.randn(batch, 3, side, side)
    return timm.create_model(
        "swin_tiny_patch4_window7_224", img_size=side, **options
    ), lambda model: model(images)


def torchvision_swin(batch: int, side: int = 224) -> Built:
    images = torch.randn(batch, 3, side, side)
    return torchvision.models.swin_t(), lambda model: model(images)


def transformers_swin(batch: int, side: int = 224) -> Built:
    images = torch.randn(batch, 3, side, side)
    model = transformers.SwinForImageClassification(transformers.SwinConfig(image_size=side))
    return model, lambda model: model(images).logits


def monai_unet(
    batch: int, side: int = 64, layout: torch.memory_format = torch.contiguous_format
) -> Built:
    volumes = torch.randn(batch, 1, side, side, side)
    model = monai.networks.nets.UNet(
        3, 1, 2, channels=(16, 32, 64, 128, 256), strides=(2, 2, 2, 2), num_res_units=2
    )
    return model.to(memory_format=layout), lambda model: model(volumes)


def wav2vec2(batch: int, **options: object) -> Built:
    """Two seconds of sound each. All but the first sample are padded, as are their labels."""
    sound, mask, labels = (
        torch.randn(batch, 32000),
        torch.ones(batch, 32000).long(),
        torch.randint(1, 32, (batch, 20)),
    )
    mask[1:, 24000:], labels[1:, 13:] = 0, -100
    # These two draw from NumPy's generator or skip layers, so no two calls would do the same work.
    config = transformers.Wav2Vec2Config(mask_time_prob=0.0, layerdrop=0.0, **options)
    return transformers.Wav2Vec2ForCTC(
        config
    ), lambda model: model(sound, attention_mask=mask, labels=labels).loss


MODELS: dict[str, Callable[[int], Built]] = {
    "timm-swin-t": timm_swin,
    "torchvision-swin-t": torchvision_swin,
    "transformers-swin-t": transformers_swin,
    "monai-unet": monai_unet,
    "monai-unet-channels-last": partial(monai_unet, layout=torch.channels_last_3d),
    "wav2vec2-base": wav2vec2,
}
