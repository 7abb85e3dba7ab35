"""Registers tadkit's own detectors, backbones and loss."""

from .bma import BMAConfig
from .detectors import ActionFormerConfig, AFSDConfig, FCOSConfig, TransformerConfig, TriDetConfig
from .registry import deferred, register_backbone, register_detector, register_loss

_DETECTORS = "tadkit.modeling.detectors"

register_detector("LocPointTransformer", ActionFormerConfig)(deferred(f"{_DETECTORS}.actionformer", "ActionFormer"))
register_detector("FCOS", FCOSConfig)(deferred(f"{_DETECTORS}.fcos", "FCOS"))
register_detector("AFSD", AFSDConfig)(deferred(f"{_DETECTORS}.afsd.model", "AFSD"))
register_detector("TriDet", TriDetConfig)(deferred(f"{_DETECTORS}.tridet.model", "TriDet"))

register_backbone("convTransformer", TransformerConfig)(deferred("tadkit.modeling.backbones", "TransformerBackbone"))
register_backbone("conv")(deferred("tadkit.modeling.backbones", "ConvBackbone"))

register_loss("bma", BMAConfig)(deferred("tadkit.modeling.bma_term", "BMATerm"))
