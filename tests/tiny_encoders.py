"""Small, untrained models of each kind that `extract` takes."""

import torch

_TINY = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
_VISION = _TINY | {"image_size": 32, "intermediate_size": 48}
_TEXT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
_MIT = {"num_frames": 4, "mit_hidden_size": 16, "mit_intermediate_size": 16}
_TRANSFORMERS = {
    "VideoMAE": _VISION | {"num_frames": 4},
    "VJEPA2": _VISION | {"crop_size": 32, "pred_num_hidden_layers": 1, "pred_hidden_size": 48},
    "XCLIP": {"vision_config": _VISION | _MIT, "text_config": _TEXT, "projection_dim": 16},
    "ViT": _VISION,
}


def save_encoder(kind, folder, seed=0):
    """`kind` is a timm architecture, or the start of the name of a transformers class."""
    torch.manual_seed(seed)
    if kind in _TRANSFORMERS:
        import transformers

        config = getattr(transformers, f"{kind}Config")(**_TRANSFORMERS[kind])
        getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    else:
        import timm

        options = {"zero_init_last": False} if "resnet" in kind else {}
        timm.models._hub.save_for_hf(timm.create_model(kind, **options), folder, safe_serialization=True)
    return str(folder)
