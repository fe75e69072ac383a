"""From an uploaded model file to a stored version."""

import shutil

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from chanest.errors import concerning
from models_store.names import Description, Name
from models_store.store import Store
from models_store.tables import ModelVersion
from service.compute import Steps
from service.upload_reader import read_file_apart


class ModelUpload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile = Field(description="The .npz that `Model.save` wrote, or that a server gave.")
    name: Name = Field(description="The model's name. One in use gains a version.", examples=["site"])
    description: Description = ""
    allow_new_shape: bool = Field(
        default=False,
        description="Add the version even if its antennas, symbols or subcarriers differ from the last.",
    )


def store_model(store: Store, upload: ModelUpload) -> Steps[ModelVersion]:
    """The file is stored as it came, once another process has loaded it and estimated with it."""
    with store.scratch.folder() as folder:
        file = folder / "model.npz"
        with upload.file.file as received, file.open("wb") as copy:
            shutil.copyfileobj(received, copy, 2**20)
        found = yield from read_file_apart("model", {}, file, file, store.settings)
        version = ModelVersion(name=upload.name, description=upload.description, **found)
        with concerning("name"):
            return store.models.add_file(version, file, upload.allow_new_shape)
