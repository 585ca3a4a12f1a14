"""Generated recordings and images, in the formats that users bring."""

import edfio
import numpy as np
import pandas as pd
import pydicom
from PIL import Image

from datamodules.eeg import simulator as eeg
from datamodules.images import simulator as images


def write_edf(file, channels, rate, annotations=None, unit="uV", patient=None):
    """`channels` are (label, values) pairs, and `annotations` (onset, duration, text)."""
    is_bdf = file.suffix.lower() == ".bdf"
    whole, signal = (edfio.Bdf, edfio.BdfSignal) if is_bdf else (edfio.Edf, edfio.EdfSignal)
    signals = [signal(v, rate, label=name, physical_dimension=unit) for name, v in channels]
    notes = annotations and [edfio.EdfAnnotation(*each) for each in annotations]
    file.parent.mkdir(parents=True, exist_ok=True)
    whole(signals, annotations=notes, patient=patient and edfio.Patient(code=patient)).write(file)
    return file


def write_dicom(file, values, colours="MONOCHROME2", bits=None, syntax=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, colours, bits or 8 * values.itemsize)
    for key, value in tags.items():
        setattr(data, key, value)
    if syntax:
        data.compress(syntax)
    file.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(file, enforce_file_format=True)
    return file


def write_recordings(folder, seconds=400, seed=0):
    """The simulator's recordings as BIDS, with the channels of each seizure."""
    for each in eeg.simulate(seconds, seed):
        stem = folder / f"sub-{each.name}" / "eeg" / f"sub-{each.name}_task-rest"
        channels = [(name, own.read(0, own.samples)) for name, own in each.signals.items()]
        write_edf(stem.with_name(f"{stem.name}_eeg.edf"), channels, eeg.RATE)
        rows = [(m.onset, m.end - m.onset, "sz_foc", ",".join(m.channels)) for m in each.marks]
        events = pd.DataFrame(rows, columns=["onset", "duration", "eventType", "channels"])
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)
    return folder


def write_images(folder, cases=24, seed=0):
    """A folder for each class with masks beside the images, and the same as a table."""
    rows = []
    for number, (image, mask) in enumerate(zip(*images.simulate(cases, 16, seed), strict=True)):
        label = "lesion" if mask.any() else "clear"
        name = f"{label}/p{number // 2:02d}_{number}"
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{name}.png")
        if mask.any():
            Image.fromarray(mask.astype(np.uint8) * 255).save(folder / f"{name}_mask.png")
        rows.append((f"{name}.png", label, f"{name}_mask.png" if mask.any() else None))
    return pd.DataFrame(rows, columns=["image", "label", "mask"]).sort_values("image")
