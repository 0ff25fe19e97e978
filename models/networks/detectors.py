"""Object detectors. They say where the regions are; the image encoder describes them."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torchvision.models.detection import maskrcnn_resnet50_fpn
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from feedsift.errors import FeedsiftError

from .hub import pretrained

DETECTOR_SIZE = 320
BOXES = 100
MASK_RCNN = "maskrcnn_resnet50_fpn"


class Detector(nn.Module, ABC):
    @abstractmethod
    def forward(self, pixels: Tensor) -> Tensor:
        """[batch, BOXES, 4] corners as fractions of the image, the surest first."""


class Detr(Detector):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.detr = pretrained(DetrForObjectDetection, name, dtype=torch.float32)

    def forward(self, pixels: Tensor) -> Tensor:
        image = pixels.float() / 255
        image = (image - image.new_tensor([0.485, 0.456, 0.406])) / image.new_tensor(
            [0.229, 0.224, 0.225]
        )
        found = self.detr(pixel_values=image.permute(0, 3, 1, 2))
        logits = found.logits.float()
        # As log-odds against "no object", which unlike probabilities do not tie near 1.
        sureness = logits[..., :-1].amax(-1) - logits[..., -1]
        order = sureness.topk(sureness.shape[1]).indices[..., None].expand(-1, -1, 4)
        boxes = box_convert(found.pred_boxes.float().gather(1, order), "cxcywh", "xyxy")
        return _fill(boxes.clamp(0, 1))


class MaskRcnn(Detector):
    """torchvision's COCO weights, or a state dict from a path. The masks are not needed."""

    def __init__(self, path: str) -> None:
        super().__init__()
        try:
            self.rcnn = maskrcnn_resnet50_fpn(
                weights=None if path else "DEFAULT",
                weights_backbone=None,
                min_size=DETECTOR_SIZE,
                max_size=DETECTOR_SIZE,
                box_score_thresh=0.0,
                box_detections_per_img=BOXES,
                rpn_post_nms_top_n_test=BOXES,
            )
        except OSError as error:
            raise FeedsiftError(
                f"Mask R-CNN's weights cannot be downloaded ({error}). "
                f"Give a file instead, as {MASK_RCNN}:PATH"
            ) from error
        if path:
            self.rcnn.load_state_dict(torch.load(path, map_location="cpu"))
        self.rcnn.roi_heads.mask_roi_pool = None

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.permute(0, 3, 1, 2).float() / 255).unbind(0)
        found = self.rcnn(list(images))
        return torch.cat([_fill(one["boxes"][None].float() / DETECTOR_SIZE) for one in found])


def load_detector(name: str) -> Detector:
    kind, _, path = name.partition(":")
    return MaskRcnn(path) if kind == MASK_RCNN else Detr(name)


def _fill(boxes: Tensor) -> Tensor:
    """Where there are too few boxes, the others are the whole image."""
    whole = boxes.new_tensor([0, 0, 1, 1]).expand(boxes.shape[0], BOXES, 4)
    return torch.cat([boxes, whole], 1)[:, :BOXES]
