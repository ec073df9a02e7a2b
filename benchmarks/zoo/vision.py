"""Small networks for images, with random weights."""

from typing import Any

import torch
import transformers
from torchvision import models, ops
from torchvision.models import detection

from benchmarks.zoo.program import Program, enliven, tokens

IMAGES = {"image": {0: "batch", 2: "height", 3: "width"}}
BATCH = {"image": {0: "batch"}}


def on_images(network: Any, size: int, dynamic: dict[str, dict[int, str]], opset: int) -> Program:
    """For a network that takes images, and whose first result is wanted."""
    network = enliven(network, torch.randn(8, 3, size, size))

    def call(image: Any) -> Any:
        result = network(image)
        return result if isinstance(result, torch.Tensor) else result[0]

    inputs = {"image": torch.randn(2, 3, size, size)}
    return Program(network, call, inputs, ["result"], dynamic, opset)


def detector(network: Any, size: int, outputs: list[str]) -> Program:
    """One of torchvision's, with its resizing before and its suppression of boxes after."""
    network = enliven(network, list(torch.randn(4, 3, size, size)))

    def call(image: Any) -> Any:
        found = network([image])[0]
        return tuple(found[name] for name in outputs)

    dynamic = {"image": {1: "height", 2: "width"}}
    return Program(network, call, {"image": torch.randn(3, size, size)}, outputs, dynamic, 17)


def ssdlite() -> Program:
    network = detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, topk_candidates=40, detections_per_img=10
    )
    return detector(network, 160, ["boxes", "scores", "labels"])


def region_detector(kind: Any, outputs: list[str], **heads: Any) -> Program:
    stages = torch.nn.Sequential(
        ops.Conv2dNormActivation(3, 8, 7, stride=4),
        ops.Conv2dNormActivation(8, 16, stride=2),
        ops.Conv2dNormActivation(16, 16, stride=2),
    )
    pyramid = detection.backbone_utils.BackboneWithFPN(stages, {"1": "0", "2": "1"}, [16, 16], 16)
    anchors = detection.anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((0.5, 1, 2),) * 3)
    network = kind(
        pyramid,
        min_size=96,
        max_size=160,
        rpn_anchor_generator=anchors,
        rpn_pre_nms_top_n_test=40,
        rpn_post_nms_top_n_test=20,
        box_roi_pool=ops.MultiScaleRoIAlign(["0", "1"], 7, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(16 * 49, 32),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(32, 3),
        box_detections_per_img=5,
        **heads,
    )
    return detector(network, 96, outputs)


def mask_rcnn() -> Program:
    return region_detector(
        detection.MaskRCNN,
        ["boxes", "scores", "labels", "masks"],
        mask_roi_pool=ops.MultiScaleRoIAlign(["0", "1"], 14, 2),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(16, (16,), 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(16, 16, 3),
    )


def detr() -> Program:
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32, 32], depths=[1, 1, 1], out_features=["stage3"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        num_queries=10,
    )
    network = enliven(transformers.DetrForObjectDetection(config))

    def call(image: Any) -> Any:
        found = network(image)
        return found.logits, found.pred_boxes

    inputs = {"image": torch.randn(2, 3, 64, 96)}
    return Program(network, call, inputs, ["logits", "boxes"], IMAGES, opset=17)


def diffusion_unet() -> Program:
    from diffusers import UNet2DConditionModel

    network = UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(32, 64),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=24,
    )
    network = enliven(network)
    return Program(
        network,
        lambda latent, step, text: network(latent, step, text).sample,
        {"latent": torch.randn(2, 4, 8, 8), "step": tokens(1), "text": torch.randn(2, 7, 24)},
        ["noise"],
        {"latent": IMAGES["image"], "text": {0: "batch", 1: "tokens"}},
        opset=14,
    )


def mobilenet() -> Program:
    stages = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 2]]
    return on_images(models.MobileNetV2(10, inverted_residual_setting=stages), 64, BATCH, 13)


def swin() -> Program:
    config = transformers.SwinConfig(
        image_size=32, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4
    )
    return on_images(transformers.SwinForImageClassification(config), 32, BATCH, 17)


def segformer() -> Program:
    config = transformers.SegformerConfig(
        hidden_sizes=[8, 16, 32, 32],
        depths=[1] * 4,
        num_attention_heads=[1, 2, 4, 4],
        decoder_hidden_size=16,
    )
    return on_images(transformers.SegformerForSemanticSegmentation(config), 64, IMAGES, 14)


def convnext() -> Program:
    config = transformers.ConvNextV2Config(num_stages=2, hidden_sizes=[16, 32], depths=[1, 2])
    return on_images(transformers.ConvNextV2ForImageClassification(config), 32, IMAGES, 20)


def clip() -> Program:
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
    }
    config = transformers.CLIPConfig(
        text_config=sizes | {"vocab_size": 1000, "bos_token_id": 0, "eos_token_id": 2},
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
    )
    network = enliven(transformers.CLIPModel(config))
    return Program(
        network,
        lambda ids, image: network(ids, image).logits_per_image,
        {"input_ids": tokens(3, 7), "image": torch.randn(2, 3, 32, 32)},
        ["similarity"],
        {"input_ids": {0: "texts", 1: "tokens"}, **BATCH},
    )


def raft() -> Program:
    """Optical flow, refined twice."""
    network = enliven(models.optical_flow.raft_small())
    inputs = {name: torch.randn(1, 3, 128, 128) for name in ("before", "after")}
    return Program(network, lambda a, b: network(a, b, 2)[-1], inputs, ["flow"], opset=16)


def depth_anything() -> Program:
    """Its position embeddings are resized to the image, bicubically."""
    backbone = transformers.Dinov2Config(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=4,
        mlp_ratio=1,
        image_size=48,
        patch_size=16,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        patch_size=16,
        reassemble_hidden_size=32,
        neck_hidden_sizes=[8, 8, 16, 16],
        fusion_hidden_size=8,
        head_hidden_size=8,
        depth_estimation_type="metric",
    )
    return on_images(transformers.DepthAnythingForDepthEstimation(config), 64, IMAGES, 17)


def rt_detr() -> Program:
    """Deformable attention, from the best of many proposals."""
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[16] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16] * 3,
        decoder_in_channels=[16] * 3,
        encoder_hidden_dim=16,
        d_model=16,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        decoder_layers=2,
        num_queries=10,
    )
    return on_images(transformers.RTDetrForObjectDetection(config), 64, BATCH, 17)


def mobilevit() -> Program:
    config = transformers.MobileViTConfig(
        hidden_sizes=[16, 16, 16], neck_hidden_sizes=[8, 8, 8, 16, 16, 16, 32], image_size=64
    )
    return on_images(transformers.MobileViTForImageClassification(config), 64, IMAGES, 17)


def super_resolution() -> Program:
    config = transformers.Swin2SRConfig(
        image_size=16, embed_dim=12, depths=[2], num_heads=[2], window_size=4
    )
    return on_images(transformers.Swin2SRForImageSuperResolution(config), 16, IMAGES, 17)


def video() -> Program:
    """Convolutions over time and space, down and up again."""
    nn = torch.nn
    network = nn.Sequential(
        ops.Conv3dNormActivation(3, 8, (1, 5, 5), (1, 2, 2), (0, 2, 2)),
        nn.MaxPool3d(2, ceil_mode=True),
        ops.Conv3dNormActivation(8, 16, norm_layer=nn.InstanceNorm3d, activation_layer=nn.Mish),
        nn.ConvTranspose3d(16, 8, 3, stride=2, output_padding=1),
        nn.Upsample(scale_factor=(1.0, 1.5, 1.5), mode="trilinear"),
        nn.AvgPool3d(3, 2, 1),
    )
    clips = torch.randn(2, 3, 4, 16, 16)
    dynamic = {"clip": {0: "batch", 2: "frames", 3: "height", 4: "width"}}
    return Program(enliven(network, clips), network, {"clip": clips}, ["features"], dynamic)


def keypoints() -> Program:
    return region_detector(
        detection.KeypointRCNN,
        ["boxes", "keypoints", "keypoints_scores"],
        keypoint_roi_pool=ops.MultiScaleRoIAlign(["0", "1"], 7, 2),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(16, (16,)),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(16, 4),
    )


def retinanet() -> Program:
    """With the usual thousand candidates for each level."""
    backbone = torch.nn.Sequential(ops.Conv2dNormActivation(3, 16, 9, stride=8))
    backbone.out_channels = 16
    anchors = detection.anchor_utils.AnchorGenerator(((16, 32, 64),), ((0.5, 1, 2),))
    network = detection.RetinaNet(
        backbone, 3, 128, 256, anchor_generator=anchors, detections_per_img=20
    )
    with torch.no_grad():
        network.head.classification_head.cls_logits.bias.zero_()
    return detector(network, 128, ["boxes", "scores", "labels"])
