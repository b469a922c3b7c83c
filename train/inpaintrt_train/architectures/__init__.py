"""The built-in architectures. Each subpackage lists its `ArchitectureSpec`s in `presets.ARCHITECTURES`."""
