"""Models, their versions and their aliases."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, Response

from chanest.model_file import load_model
from models_store.database import Page
from models_store.names import AliasName
from service.downloads import Download, binary_response
from service.schemas import Listing, ModelView, NameInPath, Paging, RefInPath
from service.services import Shared

router = APIRouter(prefix="/v1/models", tags=["models"])

NPZ = "application/x-npz"


@router.get("")
def list_models(services: Shared, paging: Paging) -> Listing[ModelView]:
    """The newest version of each model."""
    page = services.store.models.page(paging.limit, paging.offset)
    services.models.refresh()
    return paging.listing(page, ModelView.of)


@router.get("/{ref}")
def get_model(ref: RefInPath, services: Shared) -> ModelView:
    version = services.store.models.get(ref)
    services.models.refresh()
    return ModelView.of(version)


@router.delete("/{ref}", status_code=204)
def delete_model(ref: str, services: Shared) -> None:
    """`name@3` deletes that version, unless it has an alias. A bare `name` deletes every version."""
    services.store.models.delete(ref)
    services.models.refresh()


@router.get("/{name}/versions")
def list_versions(name: NameInPath, services: Shared, paging: Paging) -> Listing[ModelView]:
    versions = services.store.models.versions(services.store.models.get(name).name)
    return paging.listing(Page.of(versions, paging.limit, paging.offset), ModelView.of)


@router.put("/{name}/aliases/{alias}")
def set_alias(
    name: NameInPath,
    alias: AliasName,
    version: Annotated[int, Body(embed=True, ge=1, examples=[1])],
    services: Shared,
) -> ModelView:
    """Creates or moves `name@alias`."""
    target = services.store.models.set_alias(name, alias, version)
    services.models.refresh()
    return ModelView.of(target)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: str, alias: AliasName, services: Shared) -> None:
    services.store.models.delete_alias(name, alias)
    services.models.refresh()


@router.get("/{ref}/parameters", **binary_response(NPZ))
def download_parameters(ref: RefInPath, services: Shared) -> Response:
    """For a narrowband GMM: `weights`, `means` and `covariances`, in the data's units and antenna order."""

    def parameters(model_file: Path) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as archive:
            np.savez(archive, allow_pickle=False, **load_model(model_file).parameters())
            archive.seek(0)
            yield from iter(lambda: archive.read(2**20), b"")

    version = services.store.models.get(ref)
    response = Download(services.store.files, version.file, f"{version.ref}-parameters.npz", NPZ, parameters)
    response.headers["Chanest-Model"] = version.ref
    return response


@router.get("/{ref}/file", **binary_response(NPZ))
def download_model(ref: RefInPath, services: Shared) -> Response:
    """The model itself, which `chanest.load_model` opens to estimate without a server."""
    version = services.store.models.get(ref)
    response = Download(services.store.files, version.file, f"{version.ref}.npz", NPZ)
    response.headers["Chanest-Model"] = version.ref
    return response
