"""Where models come from. Each entry of `config.init.MODEL_SOURCES` has a module here, with `read` and `build`."""
