"""What a user may choose about a fit. Whatever is left open is chosen on held-out data."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class FitSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    estimator: Literal["gmm", "cnn"] = Field(
        default="gmm", description="A Gaussian mixture, or the CNN baseline."
    )
    covariance: Literal["full", "toeplitz", "circulant"] = Field(
        default="full",
        description="The structure of the covariances, by blocks for a planar array.",
    )
    components: Literal["auto"] | Annotated[int, Field(ge=1, strict=True)] = Field(
        default="auto", description='The number of components K, or "auto" to choose it on held-out data.'
    )
    zero_mean: bool | None = Field(
        default=None, description="Whether the components' means are zero. Left out, held-out data decide."
    )
    forward_backward: bool | None = Field(
        default=None,
        description="Whether full covariances have the mirror symmetry of a calibrated uniform array. "
        "Left out, held-out data decide.",
    )
    oversampling: Literal[2, 4] = Field(
        default=4,
        description="Directions per antenna, along each axis, in the grid of a Toeplitz covariance.",
    )
    max_iterations: int = Field(
        default=100, ge=1, le=10_000, description="The most EM iterations. EM stops sooner once it converges."
    )
    noise_variance: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="σ² per complex entry, in the data's units, if the training data are themselves noisy.",
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed gives the same result.")
