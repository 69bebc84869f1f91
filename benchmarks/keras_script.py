"""The baseline for whole commands: about the least that a user of Keras could write.

Usage: python keras_script.py MODEL.keras OUT IMAGE...
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image

model_file, out, *paths = sys.argv[1:]
model = keras.models.load_model(model_file)
card = json.loads(Path(f"{model_file}.json").read_text())
low, high = card["pixel_range"]
for path in map(Path, paths):
    image = Image.open(path)
    if card["task"] == "classify":
        image = image.resize((card["size"], card["size"]))
    pixels = np.atleast_3d(np.asarray(image, np.float32))
    black, span = (pixels.min(), np.ptp(pixels)) if image.mode == "F" else (0, 255)
    if card["task"] == "deblur":
        pixels = np.pad(pixels, [(0, -image.height % 8), (0, -image.width % 8), (0, 0)], "edge")
    output = model.predict(((pixels - black) / span * (high - low) + low)[None], verbose=0)[0]
    if card["task"] == "classify":
        print(path, card["classes"][output[: len(card["classes"])].argmax()])
        continue
    output = (output - low) / (high - low) * span + black
    if card["task"] == "deblur":
        output = output[: image.height, : image.width]
    if image.mode == "F":
        Image.fromarray(output[..., 0]).save(Path(out, f"{path.stem}.tiff"))
    else:
        result = Image.fromarray(output.round().clip(0, 255).astype(np.uint8))
        result.save(Path(out, f"{path.stem}.png"), compress_level=1)
