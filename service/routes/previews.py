"""Numbers for the console to draw: a dataset at a glance, a model's components, and a trial estimate."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from chanest.cache import Cache
from chanest.errors import InvalidInputError
from chanest.estimation.cost import Cost, answer_cost, spectra_cost
from chanest.evaluation.samples import antenna_order, check_model
from chanest.patterns import Pattern
from chanest.previews.datasets import (
    channels_preview,
    paths_preview,
    responses_preview,
    slots_preview,
    snapshot_preview,
)
from chanest.previews.models import components_preview, trial
from chanest.previews.patterns import pattern_preview
from chanest.previews.pictures import Preview
from chanest.types import Array
from models_store.database import Page
from models_store.names import Name
from models_store.tables import Dataset
from service.answers import DatasetPreview, ModelSpectra, SnapshotPaths, Trial
from service.compute import Steps
from service.estimating import channel_model
from service.schemas import DatasetView, Listing, NameInPath, Paging, RefInPath
from service.services import Services, Shared

router = APIRouter(prefix="/v1", tags=["previews"])

BLOCK_ENTRIES = 2**18

# Opening a stored file checks all of it. So that never happens on the threads that estimate, and what was
# read is kept, under the hash of the file's content.
_cache = Cache(64 * 2**20)
_readers = threading.BoundedSemaphore(2)


@router.get("/datasets/{name}/preview", response_model=DatasetPreview)
def preview_dataset(name: NameInPath, services: Shared) -> Response:
    """From a bounded sample: channels' angular spectrum and power, paths, or impulse responses' power."""
    dataset = services.store.datasets.get(name)
    geometry = dataset.geometry if dataset.kind in ("channels", "slots") else None

    def preview() -> Preview:
        with _opened(services, dataset) as data:
            if geometry:
                return (
                    slots_preview(data, geometry)
                    if dataset.kind == "slots"
                    else channels_preview(data, geometry)
                )
            if dataset.kind == "pattern":
                return pattern_preview(Pattern.of(dataset.info | {"response": data}))
            return paths_preview(data) if dataset.kind == "paths" else responses_preview(data)

    return _remembered((dataset.file["sha256"], geometry, dataset.id), preview)


@router.get("/datasets/{name}/snapshot", response_model=SnapshotPaths)
def preview_snapshot(
    name: NameInPath,
    services: Shared,
    number: Annotated[int | None, Query(ge=-(2**53), le=2**53, description="By default, the first.")] = None,
) -> Response:
    """The paths of one snapshot of a path set. If it has none, those of the next that has."""
    dataset = services.store.datasets.get(name)
    if dataset.kind != "paths":
        raise InvalidInputError(f"The dataset {name!r} holds {dataset.kind}. Choose one of paths.")

    def preview() -> Preview:
        with _opened(services, dataset) as paths:
            return snapshot_preview(paths, number)

    return _remembered((dataset.file["sha256"], "snapshot", number), preview)


@router.get("/models/{ref}/spectra", response_model=ModelSpectra)
async def preview_components(ref: RefInPath, services: Shared, request: Request) -> Response:
    """The angular spectra of the heaviest components, over spatial frequency in cycles per element.

    A wideband model adds its `delay_profile`, and one of slots `doppler_weights` over
    `doppler_spreads`, in cycles per symbol.
    """
    version, model = await channel_model(services, ref)

    def work(_: bytes) -> Steps[Response]:
        yield spectra_cost(model)
        return _remembered(version.file["sha256"], lambda: components_preview(model))

    return await services.compute.run(request, work)


@router.get("/models/{ref}/datasets")
def list_usable_datasets(ref: RefInPath, services: Shared, paging: Paging) -> Listing[DatasetView]:
    """The stored channels that the model can be tried, swept or checked on."""
    version, usable = services.store.models.get(ref), []
    for dataset in services.store.datasets.page("channels", 2**31 - 1, 0).items:
        with suppress(InvalidInputError):
            check_model(version.ref, version.info, tuple(dataset.shape), dataset.layout)
            usable.append(dataset)
    page = Page.of(usable, paging.limit, paging.offset)
    return paging.listing(page, partial(DatasetView.of, links=services.store.links(*page.items)))


@router.get("/models/{ref}/trial", response_model=Trial)
async def try_estimate(
    ref: RefInPath,
    dataset: Annotated[Name, Query(description="Channels to take the row from.", examples=["demo-test"])],
    services: Shared,
    request: Request,
    row: Annotated[int, Query(ge=0, description="Counted from 0.")] = 0,
    snr_db: Annotated[float, Query(ge=-100, le=100, description="Relative to the training power.")] = 10,
    seed: Annotated[int, Query(ge=0, lt=2**63, description="Of the noise.")] = 0,
) -> Response:
    """Adds noise to one stored channel, and estimates it with each of the model's methods.

    Of a wideband channel, a narrowband model gets the middle `subcarrier` of the first symbol.
    """
    version, model = await channel_model(services, ref)
    channels = await run_in_threadpool(services.store.datasets.get, dataset)
    if channels.kind != "channels":
        raise InvalidInputError(f"The dataset {dataset!r} holds {channels.kind}. Choose one of channels.")
    check_model(version.ref, version.info, tuple(channels.shape), channels.layout)
    channel = await run_in_threadpool(_row, services, channels, row)
    channel = channel[antenna_order(model.layout, channels.layout)]
    origin: Preview = {"model": version.ref, "is_training_data": version.was_trained_on(channels)}
    if channel.ndim > 1 and len(model.channel_shape) == 1:
        origin["subcarrier"] = channel.shape[-1] // 2
        channel = channel.reshape(len(channel), -1)[:, origin["subcarrier"]]

    def work(_: bytes) -> Steps[Response]:
        observed = model.read(channel[None], {"snr_db": snr_db})
        yield sum((answer_cost(model, observed, method) for method in model.methods), Cost())
        result = trial(model, channel, snr_db, seed)
        return Response(bytes(_as_json(origin | result)), media_type="application/json")

    return await services.compute.run(request, work)


def _row(services: Services, dataset: Dataset, row: int) -> Array:
    if row >= dataset.shape[0]:
        raise InvalidInputError(
            f"row must be from 0 to {dataset.shape[0] - 1:,} in {dataset.name!r}.", fields=["row"]
        )
    block_rows = max(BLOCK_ENTRIES // int(np.prod(dataset.shape[1:])), 1)
    start = row - row % block_rows

    def read() -> Array:
        with _opened(services, dataset) as data:
            return np.array(data[start : start + block_rows])

    channel: Array = _cache.get((dataset.file["sha256"], start), read)[row - start]
    return channel


@contextmanager
def _opened(services: Services, dataset: Dataset) -> Iterator[Array]:
    with _readers, services.store.files.local(dataset.file, f"the dataset {dataset.name!r}") as path:
        yield np.load(path, mmap_mode="r")


def _remembered(key: object, preview: Callable[[], Preview]) -> Response:
    return Response(_cache.get(key, lambda: _as_json(preview())), media_type="application/json")


def _as_json(preview: Preview) -> memoryview:
    return memoryview(orjson.dumps(preview, option=orjson.OPT_SERIALIZE_NUMPY))
