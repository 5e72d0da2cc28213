"""Switches off the usage reports that the model libraries send by default. Call before importing them."""

import os


def disable_onnxruntime_telemetry() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    # The variable comes too late if the application has already loaded the library.
    onnxruntime.disable_telemetry_events()


def disable_hub_telemetry() -> None:
    from huggingface_hub import constants

    # The library reads its variable once, on import, which may be long past.
    constants.HF_HUB_DISABLE_TELEMETRY = True
