"""The simulator's presets."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from chanest.simulation.presets import DESCRIPTIONS, PRESETS
from models_store.database import Page
from service.schemas import Listing, Paging

router = APIRouter(prefix="/v1/presets", tags=["jobs"])


class Preset(BaseModel):
    name: str
    description: str
    settings: dict[str, Any] = Field(description="A simulate job may override any of these.")

    @classmethod
    def named(cls, name: str) -> "Preset":
        return cls(name=name, description=DESCRIPTIONS[name], settings=PRESETS[name].model_dump(mode="json"))


@router.get("")
def list_presets(paging: Paging) -> Listing[Preset]:
    return paging.listing(Page.of(list(PRESETS), paging.limit, paging.offset), Preset.named)
