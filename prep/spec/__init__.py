"""The frozen description of a front end, and the presets."""

from prep.spec.files import preset_models, preset_name, preset_names
from prep.spec.model import Spec

__all__ = ["Spec", "preset_models", "preset_name", "preset_names"]
