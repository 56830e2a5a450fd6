"""Small detectors of transformers, with random weights."""

import torch
import transformers

# At this size, another rounding would move samples to the other side of their pixels.
IMAGE = 2, 3, 160, 224
# Norms have 32 groups. With one channel in each, the biases' gradients would be only rounding.
_WIDTH = 64
_DETR = dict(d_model=_WIDTH, encoder_layers=1, decoder_layers=2, num_queries=7, num_labels=3)
_DETR.update(encoder_ffn_dim=16, decoder_ffn_dim=16)
_DETR.update(encoder_attention_heads=2, decoder_attention_heads=2)
_RT = dict(_DETR, d_model=32, encoder_hidden_dim=32, num_denoising=0)
_RT.update(encoder_in_channels=[16, 24, 32], decoder_in_channels=[32] * 3)


def _resnet(kind="ResNetConfig"):
    sizes = dict(embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4)
    return getattr(transformers, kind)(**sizes, out_features=["stage2", "stage3", "stage4"])


def _swin(*stages):
    sizes = dict(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2)
    return transformers.SwinConfig(**sizes, out_features=[f"stage{i}" for i in stages])


def deformable_detr():
    # Before release 5, it would ask for a trained backbone.
    older = dict(use_timm_backbone=False, use_pretrained_backbone=False, backbone=None)
    config = transformers.DeformableDetrConfig(
        backbone_config=_resnet(), **_DETR, **older if transformers.__version__ < "5" else {}
    )
    return transformers.DeformableDetrForObjectDetection(config), {}


def rt_detr():
    config = transformers.RTDetrConfig(backbone_config=_resnet("RTDetrResNetConfig"), **_RT)
    return transformers.RTDetrForObjectDetection(config), {}


def rt_detr_v2():
    config = transformers.RTDetrV2Config(backbone_config=_resnet("RTDetrResNetConfig"), **_RT)
    return transformers.RTDetrV2ForObjectDetection(config), {}


def d_fine():
    backbone = _resnet("RTDetrResNetConfig")
    config = transformers.DFineConfig(backbone_config=backbone, decoder_n_points=[3, 6, 2], **_RT)
    return transformers.DFineForObjectDetection(config), {}


def grounding_dino():
    text = dict(model_type="bert", hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    text.update(intermediate_size=16, vocab_size=1100)
    config = transformers.GroundingDinoConfig(
        backbone_config=_swin(2, 3, 4), text_config=text, **dict(_DETR, encoder_ffn_dim=32)
    )
    words = torch.tensor([[101, 5, 1012, 7, 8, 1012, 102]] * IMAGE[0])
    return transformers.GroundingDinoForObjectDetection(config), dict(input_ids=words)


def mask2former():
    sizes = dict(feature_size=_WIDTH, mask_feature_size=32, hidden_dim=32, num_attention_heads=2)
    sizes.update(encoder_feedforward_dim=16, dim_feedforward=16, encoder_layers=2, decoder_layers=2)
    config = transformers.Mask2FormerConfig(backbone_config=_swin(1, 2, 3, 4), **sizes)
    return transformers.Mask2FormerForUniversalSegmentation(config), {}
