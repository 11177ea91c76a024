# Does CPerb's gain hold on other networks? Each has its own default recipe, which its two rows share.
# 40 runs a seed.
title: ERM and CPerb on five backbones
note: The backbones differ in their pretraining and recipe too, so compare the two rows of each.
benchmark: pacs
rows:
  ResNet-50: {method: erm, backbone: resnet50}
  ResNet-50 + CPerb: {method: cperb, backbone: resnet50}
  ConvNeXt-T: {method: erm, backbone: {name: timm, model: convnext_tiny.fb_in1k}}
  ConvNeXt-T + CPerb: {method: cperb, backbone: {name: timm, model: convnext_tiny.fb_in1k}}
  ViT-S: {method: erm, backbone: {name: timm, model: vit_small_patch16_224.augreg_in1k}}
  ViT-S + CPerb: {method: cperb, backbone: {name: timm, model: vit_small_patch16_224.augreg_in1k}}
  Swin-T: {method: erm, backbone: {name: timm, model: swin_tiny_patch4_window7_224.ms_in1k}}
  Swin-T + CPerb: {method: cperb, backbone: {name: timm, model: swin_tiny_patch4_window7_224.ms_in1k}}
  DINOv2-S: {method: erm, backbone: {name: timm, model: vit_small_patch14_dinov2.lvd142m}}
  DINOv2-S + CPerb: {method: cperb, backbone: {name: timm, model: vit_small_patch14_dinov2.lvd142m}}
