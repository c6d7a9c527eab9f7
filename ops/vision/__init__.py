"""torchvision's operators. They are registered by name, so exporting never imports torchvision."""
