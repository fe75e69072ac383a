"""What /docs says of the answers that routes write themselves, straight from arrays.

These classes only describe. A test holds them against the real answers.
"""

from collections.abc import Callable
from typing import Any

from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from service.openapi import inline_schema
from service.tensors import InferenceRequest, InputTensor, Parameters

Numbers = list[float]


class AngularSpectrum(BaseModel):
    vertical: Numbers = Field(description="Spatial frequencies in cycles per element, the sky first.")
    horizontal: Numbers = Field(description="Spatial frequencies in cycles per element.")
    power_db: list[Numbers] = Field(description="(vertical, horizontal), over the mean power.")


class DatasetPreview(BaseModel):
    """Channels have the first three pictures, a path set has `paths`, and impulse responses `responses`."""

    rows_used: int = Field(description="The samples, paths or snapshots that the pictures are made from.")
    angular_spectrum: AngularSpectrum | None = None
    power_histogram: dict[str, Numbers] | None = Field(
        None, description="The samples' mean power: the bins' `edges_db`, and the `share` in each bin."
    )
    delay_profile: dict[str, Any] | None = Field(None, description="Power over delay, of wideband channels.")
    paths: dict[str, Numbers] | None = Field(
        None, description="Columns, weakest path first: `snapshot`, `delay_s`, `power_db` and the angles."
    )
    responses: dict[str, list[Any]] | None = Field(
        None, description="The first antenna's `power_db` over (`snapshot`, `tap`), and its `mean_power_db`."
    )
    pattern: dict[str, Any] | None = Field(
        None, description="A pattern's `gain_db` over (`antenna`, `azimuth_deg`), at one `elevation_deg`."
    )


class SnapshotPaths(BaseModel):
    number: int
    previous: int | None = Field(description="The number of the last snapshot before it that has paths.")
    next: int | None
    total: int = Field(description="All of its paths.")
    paths: list[dict[str, float]] = Field(
        description="The 500 strongest: `delay_s`, `power_db` and the angles."
    )


class ModelSpectra(BaseModel):
    count: int = Field(description="All of the model's components.")
    index: list[int] = Field(description="Those that are shown, heaviest first.")
    weight: Numbers
    vertical: Numbers = Field(description="Spatial frequencies in cycles per element, the sky first.")
    horizontal: Numbers
    power_db: list[list[Numbers]] = Field(description="(component, vertical, horizontal).")
    delay_profile: dict[str, Any] | None = Field(None, description="Power over delay, of a wideband model.")
    doppler_spreads: Numbers | None = Field(None, description="In cycles per symbol.")
    doppler_weights: Numbers | None = Field(None, description="The share of links with each spread.")


class Picture(BaseModel):
    """The first antenna over (symbol, subcarrier). Of more than 32 by 256, evenly spaced ones are taken."""

    gain_db: list[Numbers]
    phase_deg: list[Numbers]
    error_db: list[Numbers] | None = Field(None, description="|ĥ − h|², in the same units as the gain.")


class Curves(BaseModel):
    gain_db: Numbers
    phase_deg: Numbers


class Observed(Curves):
    """The least-squares estimate at the pilots."""

    index: list[int] = Field(description="Where the pilots lie along the curves' axis.")


class Drawn(Curves):
    picture: Picture | None = Field(None, description="Of a slot.")


class Points(BaseModel):
    real: Numbers
    imag: Numbers


class MethodResult(Drawn):
    method: str
    nmse_db: float | None = Field(description="Over all layers, antennas, symbols and subcarriers.")
    constellation: Points | None = Field(
        None,
        description="With modulation, for the default method: the layer's data symbols after a linear MMSE "
        "equaliser, which has that method's estimate and the noise and interference that it found.",
    )
    evm_percent: float | None = Field(None, description="The RMS error of those symbols, in all layers.")


class TrialRequest(BaseModel):
    """What the trial's request.npz holds."""

    arrays: dict[str, list[int]] = Field(description="The shape of each.")
    options: dict[str, float | str]


class TrialResult(BaseModel):
    """A trial on a received slot lacks the truth, the errors and the SNR."""

    model: str
    is_training_data: bool
    pilots: str = Field(description="In words, as are `modulation` and `interference`.")
    modulation: str | None = None
    interference: str | None = None
    axis: str = Field(description="What the curves run over: antenna, symbol or subcarrier.")
    symbols: int = Field(description="How many were estimated. Likewise `subcarriers` and `layers`.")
    subcarriers: int
    layers: int
    layer: int = Field(description="The one that is drawn.")
    symbol: int = Field(description="The one that curves over subcarriers show.")
    empty_symbols: list[int] = Field([], description="The channel is zero in these. No error counts them.")
    subcarrier: int | None = Field(None, description="The one that a narrowband model was given.")
    noise_variance: float | None = None
    snr_refers_to: str | None = Field(None, description="The power of the `training` or of this `channel`.")
    channel_snr_db: float | None = Field(None, description="Relative to this channel's own power.")
    unexplained_share: float | None
    truth: Drawn | None
    observation: Observed
    estimates: list[MethodResult]
    measurements: list[dict[str, float]] | None = Field(
        None,
        description="Of each layer of a slot, as an estimate gives them. Those in seconds and hertz need a "
        "subcarrier spacing.",
    )
    noise_db: Numbers | None = Field(
        None, description="The noise and interference that were found at one antenna, in each resource block."
    )
    alphabet: Points | None = Field(None, description="The modulation's own points.")
    request: TrialRequest


class Prediction(BaseModel):
    """Each quantity is (snapshot, cluster), strongest first. The angles are those that the model learned."""

    model: str
    delay_s: list[Numbers]
    aod_deg: list[Numbers] | None = None
    eod_deg: list[Numbers] | None = None
    aoa_deg: list[Numbers] | None = None
    eoa_deg: list[Numbers] | None = None


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelReady(BaseModel):
    name: str
    ready: bool


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int] = Field(description="−1 where a call chooses. The last axis is (real, imaginary).")


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class InferenceAnswer(BaseModel):
    model_name: str
    model_version: str
    id: str | None = Field(None, description="The request's.")
    parameters: Parameters = Field({}, description="The estimate's single numbers, such as `noise_variance`.")
    outputs: list[InputTensor]


class InferenceError(BaseModel):
    error: str


_INFERENCE_EXAMPLE = {
    "inputs": [{"name": "y", "datatype": "FP32", "shape": [1, 64, 2], "data": [1, 0] * 64}],
    "parameters": {"snr_db": 10},
}
_PATH_EXAMPLES = {"name": "demo", "version": "1"}


class InferenceRoute(APIRoute):
    """Describes a route of the Open Inference Protocol, whose function reads the request by itself."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        answers = {"v2": ServerMetadata, "ready": ModelReady, "infer": InferenceAnswer}
        answer = answers.get(path.rpartition("/")[2], ModelMetadata)
        extra: dict[str, Any] = {
            "parameters": [
                {
                    "name": name,
                    "in": "path",
                    "required": True,
                    "schema": {"type": "string"},
                    "example": example,
                }
                for name, example in _PATH_EXAMPLES.items()
                if f"{{{name}}}" in path
            ]
        }
        if answer is InferenceAnswer:
            body = {"schema": inline_schema(InferenceRequest), "example": _INFERENCE_EXAMPLE}
            extra["requestBody"] = {"required": True, "content": {"application/json": body}}
        responses = {200: {"model": answer}, "4XX": {"model": InferenceError, "description": "Refused."}}
        own: dict[str, Any] = {"response_model": None, "responses": responses, "openapi_extra": extra}
        super().__init__(path, endpoint, **options | own)
