"""Uploading, listing, downloading and deleting datasets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from models_store.tables import DatasetKind
from service.audit import audit
from service.downloads import Download, binary_response
from service.errors import declare_body
from service.schemas import DatasetView, Listing, NameInPath, Paging
from service.services import Shared
from service.uploads import Upload, is_large, store_upload

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.post("", status_code=201)
async def upload_dataset(
    upload: Annotated[Upload, Form(media_type="multipart/form-data")],
    services: Shared,
    request: Request,
    response: Response,
) -> DatasetView:
    declare_body(request, upload)
    dataset = await services.uploads.run(request, store_upload(services.store, upload), is_large(upload))
    response.headers["Location"] = f"/v1/datasets/{dataset.name}"
    return DatasetView.of(dataset, await run_in_threadpool(services.store.links, dataset))


@router.get("")
def list_datasets(services: Shared, paging: Paging, kind: DatasetKind | None = None) -> Listing[DatasetView]:
    page = services.store.datasets.page(kind, paging.limit, paging.offset)
    return paging.listing(page, partial(DatasetView.of, links=services.store.links(*page.items)))


@router.get("/{name}")
def get_dataset(name: NameInPath, services: Shared) -> DatasetView:
    dataset = services.store.datasets.get(name)
    return DatasetView.of(dataset, services.store.links(dataset))


@router.get("/{name}/data", **binary_response("application/x-npy", "text/csv"))
def download_dataset(name: NameInPath, services: Shared) -> Response:
    """Channels as .npy, in the order of `stored_axes`; impulse responses as .npy; paths as CSV.

    Slots are an .npy of records, so that `np.load(file)["y"]` and `["pilots"]` give the two arrays.
    """
    dataset = services.store.datasets.get(name)
    if dataset.kind == "paths":
        return Download(services.store.files, dataset.file, f"{name}.csv", "text/csv", _paths_as_csv)
    return Download(services.store.files, dataset.file, f"{name}.npy", "application/x-npy")


@router.delete("/{name}", status_code=204)
def delete_dataset(
    name: str,
    request: Request,
    services: Shared,
    sha256: Annotated[str | None, Query(description="Delete it only if it has this content.")] = None,
) -> None:
    """Refused while a job needs it. Models that were fitted on it stay."""
    services.store.datasets.delete(name, sha256)
    audit(request, f"Deleted the dataset {name}")


def _paths_as_csv(path: Path) -> Iterator[bytes]:
    from chanest.formats.paths import paths_csv

    return paths_csv(np.load(path, mmap_mode="r"))
