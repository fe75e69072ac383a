"""Models, their versions and their aliases."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from starlette.responses import StreamingResponse

from models_store.database import Page
from models_store.names import AliasName
from service.audit import audit
from service.compute import Steps
from service.downloads import Download, attachment, binary_response
from service.parameters import parameters_cost, parameters_npz
from service.schemas import Listing, ModelView, NameInPath, Paging, RefInPath
from service.services import Shared

router = APIRouter(prefix="/v1/models", tags=["models"])

NPZ = "application/x-npz"


@router.get("")
def list_models(services: Shared, paging: Paging) -> Listing[ModelView]:
    """The newest version of each model."""
    page = services.store.models.page(paging.limit, paging.offset)
    services.models.refresh()
    return paging.listing(page, partial(ModelView.of, links=services.store.links(*page.items)))


@router.get("/{ref}")
def get_model(ref: RefInPath, services: Shared) -> ModelView:
    version = services.store.models.get(ref)
    services.models.refresh()
    return ModelView.of(version, services.store.links(version))


@router.delete("/{ref}", status_code=204)
def delete_model(
    ref: str,
    request: Request,
    services: Shared,
    force: Annotated[bool, Query(description="Delete the aliases that point to it too.")] = False,
    all_versions: Annotated[bool, Query(description="With a bare name: delete every version.")] = False,
) -> None:
    """`name@3` deletes that version. A bare `name` that has several needs `all_versions`."""
    for version in services.store.models.delete(ref, force, all_versions):
        aliases = "".join(f" and its alias {each.alias}" for each in version.aliases)
        audit(request, f"Deleted the model {version.ref}{aliases}")
    services.models.refresh()


@router.get("/{name}/versions")
def list_versions(name: NameInPath, services: Shared, paging: Paging) -> Listing[ModelView]:
    versions = services.store.models.versions(services.store.models.get(name).name)
    page = Page.of(versions, paging.limit, paging.offset)
    return paging.listing(page, partial(ModelView.of, links=services.store.links(*page.items)))


@router.put("/{name}/aliases/{alias}")
def set_alias(
    name: NameInPath,
    alias: AliasName,
    version: Annotated[int, Body(embed=True, ge=1, examples=[1])],
    request: Request,
    services: Shared,
) -> ModelView:
    """Creates or moves `name@alias`."""
    target, former = services.store.models.set_alias(name, alias, version)
    audit(request, f"Pointed {name}@{alias} to {target.ref}" + (f", from {name}@{former}" if former else ""))
    services.models.refresh()
    return ModelView.of(target, services.store.links(target))


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(
    name: str,
    alias: AliasName,
    request: Request,
    services: Shared,
    version: Annotated[int | None, Query(ge=1, description="Delete it only if it points here.")] = None,
) -> None:
    target = services.store.models.delete_alias(name, alias, version)
    audit(request, f"Deleted the alias {name}@{alias} of {target.ref}")
    services.models.refresh()


@router.get("/{ref}/parameters", **binary_response(NPZ))
async def download_parameters(ref: RefInPath, request: Request, services: Shared) -> Response:
    """For a narrowband GMM: `weights`, `means` and `covariances`, in the data's units and antenna order."""
    version, model = await services.models.get(ref)

    def work(_: bytes) -> Steps[Response]:
        yield parameters_cost(model)
        headers = attachment(f"{version.ref}-parameters.npz") | {"Chanest-Model": version.ref}
        return StreamingResponse(parameters_npz(model), headers=headers, media_type=NPZ)

    return await services.compute.run(request, work)


@router.get("/{ref}/file", **binary_response(NPZ))
def download_model(ref: RefInPath, services: Shared) -> Response:
    """The model itself, which `chanest.load_model` opens to estimate without a server."""
    version = services.store.models.get(ref)
    response = Download(services.store.files, version.file, f"{version.ref}.npz", NPZ)
    response.headers["Chanest-Model"] = version.ref
    return response
