"""Numbers for the console to draw: a dataset at a glance, and a model's components."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from chanest.errors import InvalidInputError
from chanest.estimation.cost import spectra_cost
from chanest.patterns import Pattern
from chanest.previews.datasets import (
    channels_preview,
    paths_preview,
    responses_preview,
    slots_preview,
    snapshot_preview,
)
from chanest.previews.models import components_preview
from chanest.previews.patterns import pattern_preview
from chanest.previews.pictures import Preview
from service.answers import DatasetPreview, ModelSpectra, SnapshotPaths
from service.compute import Steps
from service.estimating import channel_model
from service.previewing import opened, remembered
from service.schemas import NameInPath, RefInPath
from service.services import Shared

router = APIRouter(prefix="/v1", tags=["previews"])


@router.get("/datasets/{name}/preview", response_model=DatasetPreview)
def preview_dataset(name: NameInPath, services: Shared) -> Response:
    """From a bounded sample: channels' angular spectrum and power, paths, or impulse responses' power."""
    dataset = services.store.datasets.get(name)
    geometry = dataset.geometry if dataset.kind in ("channels", "slots") else None

    def preview() -> Preview:
        with opened(services, dataset) as data:
            if geometry:
                return (
                    slots_preview(data, geometry)
                    if dataset.kind == "slots"
                    else channels_preview(data, geometry)
                )
            if dataset.kind == "pattern":
                return pattern_preview(Pattern.of(dataset.info | {"response": data}))
            return paths_preview(data) if dataset.kind == "paths" else responses_preview(data)

    return remembered((dataset.file["sha256"], geometry, dataset.id), preview)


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
        with opened(services, dataset) as paths:
            return snapshot_preview(paths, number)

    return remembered((dataset.file["sha256"], "snapshot", number), preview)


@router.get("/models/{ref}/spectra", response_model=ModelSpectra)
async def preview_components(ref: RefInPath, services: Shared, request: Request) -> Response:
    """The angular spectra of the heaviest components, over spatial frequency in cycles per element.

    A wideband model adds its `delay_profile`, and one that learned from slots `doppler_weights` over
    `doppler_spreads`, in cycles per symbol.
    """
    version, model = await channel_model(services, ref)

    def work(_: bytes) -> Steps[Response]:
        yield spectra_cost(model)
        return remembered(version.file["sha256"], lambda: components_preview(model))

    return await services.compute.run(request, work)
