"""Trying a model on one stored channel or received slot, and downloading the request that the trial made."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from chanest.errors import InvalidInputError, concerning
from chanest.estimation.cost import Cost, answer_cost
from chanest.estimation.model import Model
from chanest.evaluation.samples import antenna_order, require_a_whole_grid
from chanest.generic_calls import ARRAY_OPTIONS
from chanest.geometry import ArrayLayout, Geometry
from chanest.previews.scenes import Scene, check_trial, received_scene, simulated_scene
from chanest.previews.trial import Trial
from models_store.database import Page
from models_store.tables import Dataset, ModelVersion
from service.answers import TrialResult
from service.bodies import FORMATS
from service.compute import Steps
from service.downloads import attachment, binary_response
from service.estimating import channel_model
from service.generic_models import GENERIC
from service.previewing import as_json, rows_from
from service.schemas import DatasetView, Listing, Paging, RefInPath
from service.services import Services, Shared, services_of
from service.trial_query import TrialQuery

router = APIRouter(prefix="/v1", tags=["previews"])

Asked = Annotated[TrialQuery, Query()]
RequestFile = Literal["request.npz", "y.npy"]
_MEDIA_TYPES = {"request.npz": "application/x-npz", "y.npy": "application/x-npy"}
_SCENE_COPIES = 16
"""The memory that making a request takes, over that of the stored rows."""


@router.get("/models/{ref}/datasets")
def list_usable_datasets(
    ref: RefInPath, services: Shared, paging: Paging, kind: Literal["channels", "slots"] = "channels"
) -> Listing[DatasetView]:
    """The stored channels that the model can be tried, swept or checked on, or the slots to try it on."""
    version, usable = services.store.models.get(ref), []
    for dataset in services.store.datasets.page(kind, 2**31 - 1, 0).items:
        with suppress(InvalidInputError):
            _check(version.ref, version.info, dataset)
            usable.append(dataset)
    page = Page.of(usable, paging.limit, paging.offset)
    return paging.listing(page, partial(DatasetView.of, links=services.store.links(*page.items)))


@router.get("/models/{ref}/trial", response_model=TrialResult)
async def try_estimate(ref: RefInPath, query: Asked, request: Request) -> Response:
    """Sends pilots through one stored channel, adds noise, and estimates it with each of the model's methods.

    The pilots, data and interference have the fields of a sweep. Write a list as `2,11`, and an object as
    JSON: `dmrs={"ports":[0,1]}`. Without them, every value of the channel is observed. Of a wideband channel,
    a narrowband model gets one `subcarrier`.

    A row of received slots is estimated as it was received. Its true channel is unknown, so it has no errors.
    """
    return await _tried(request, ref, query, _result)


@router.get("/trial", response_model=TrialResult)
async def try_estimate_without_a_model(query: Asked, request: Request) -> Response:
    """As a model's trial, with the generic model for the dataset's array."""
    return await _tried(request, None, query, _result)


@router.get("/models/{ref}/trial/{file}", **binary_response(*_MEDIA_TYPES.values()))
async def download_trial_request(
    ref: RefInPath, file: RequestFile, query: Asked, request: Request
) -> Response:
    """The body that gives this trial's estimate, if it is posted to the model's estimate route.

    `request.npz` holds `y` and all options, such as `pilots`. `y.npy` holds `y` alone.
    """
    return await _tried(request, ref, query, partial(_download, file))


@router.get("/trial/{file}", **binary_response(*_MEDIA_TYPES.values()))
async def download_trial_request_without_a_model(
    file: RequestFile, query: Asked, request: Request
) -> Response:
    """The body that gives the generic model's trial estimate, if it is posted to `/v1/estimate`."""
    return await _tried(request, None, query, partial(_download, file))


class _Setup(NamedTuple):
    model: Model
    scene: Scene
    body: dict[str, Any]
    """The scene's y and options. For the generic model, it also describes the array."""
    origin: dict[str, Any]
    """The model's name, and whether it was trained on the dataset."""
    layer: int


async def _tried(
    request: Request, ref: str | None, query: TrialQuery, respond: Callable[[_Setup], Steps[Response]]
) -> Response:
    services = services_of(request)
    stored = await channel_model(services, ref) if ref else None
    dataset = await run_in_threadpool(_dataset, services, query, stored and stored[0])
    is_received, geometry = dataset.kind == "slots", dataset.geometry
    rows = await run_in_threadpool(
        rows_from, services, dataset, query.row, 1 if is_received else query.layers
    )

    def work(_: bytes) -> Steps[Response]:
        array = {} if stored else _array_options(geometry)
        model = stored[1] if stored else (yield from services.generic_models.take(rows, dict(array)))
        yield Cost(_SCENE_COPIES * rows.nbytes)
        order = antenna_order(model.layout, geometry.layout)
        if is_received:
            scene = received_scene(model, rows["y"][0, order], rows["pilots"][0], geometry, query)
        else:
            scene = simulated_scene(model, rows[:, order], geometry, query)
        origin = {
            "model": stored[0].ref if stored else GENERIC,
            "is_training_data": stored is not None and stored[0].was_trained_on(dataset),
        }
        array.pop("antennas", None)  # y has them all, and so gives their number
        body = {"y": scene.y} | scene.options | array
        return (yield from respond(_Setup(model, scene, body, origin, query.layer)))

    return await services.compute.run(request, work)


def _dataset(services: Services, query: TrialQuery, version: ModelVersion | None) -> Dataset:
    """The query's dataset, if it suits the model. Without a `version`, that is the generic one."""
    with concerning("dataset"):
        dataset = services.store.datasets.get(query.dataset)
        if dataset.kind not in ("channels", "slots"):
            raise InvalidInputError(
                f"The dataset {dataset.name!r} holds {dataset.kind}. Choose one of channels or slots."
            )
        if version:
            _check(version.ref, version.info, dataset)
        else:
            generic = _array_options(dataset.geometry) | {"methods": ["gmm"], "subcarriers": None}
            _check("The generic model", generic, dataset)
    if dataset.kind == "channels":
        require_a_whole_grid(dataset.shape[0], query.layers)
    return dataset


def _check(subject: str, model: dict[str, Any], dataset: Dataset) -> None:
    check_trial(subject, model, tuple(dataset.shape), dataset.geometry, dataset.kind == "slots")


def _array_options(geometry: Geometry) -> dict[str, Any]:
    """What asks /v1/estimate for the generic model of this array. Usual values are left out."""
    layout = geometry.layout
    fields = replace(geometry, whole_layout=None, antenna_indices=None).to_fields()
    usual = Geometry(ArrayLayout(1, layout.antennas)).to_fields()
    own = {name: value for name, value in fields.items() if name in ARRAY_OPTIONS and value != usual[name]}
    return {"antennas": layout.antennas, "array": str(layout)} | own


def _result(setup: _Setup) -> Steps[Response]:
    trial = Trial(setup.model, setup.scene)
    yield sum((answer_cost(setup.model, each, method) for method, each in trial.requests.items()), Cost())
    sent = {
        "arrays": {name: value.shape for name, value in setup.body.items() if np.ndim(value)},
        "options": {name: value for name, value in setup.body.items() if not np.ndim(value)},
    }
    result = setup.origin | trial.result(setup.layer) | {"request": sent}
    return Response(as_json(result), media_type="application/json")


def _download(file: str, setup: _Setup) -> Steps[Response]:
    body_format = FORMATS[_MEDIA_TYPES[file]]
    yield Cost(_SCENE_COPIES * setup.scene.y.nbytes)
    body = body_format.encode(setup.body)
    return Response(body, headers=attachment(file), media_type=body_format.media_type)
