"""What a user may choose about tracking. The defaults learn everything from the route."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from chanest.errors import InvalidInputError


class TrackingOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kalman: Literal["scaled", "identity", "off"] = Field(
        default="scaled",
        description="How the Kalman filter's noise is set. 'scaled' follows the clusters' spreads and "
        "speeds, and 'identity' is the cluster paper's Q = R = I. 'off' runs K-power means without a filter, "
        "and chooses the number of clusters by validity indices.",
    )
    delay_weight: float | None = Field(
        default=None,
        ge=1e-3,
        le=1e6,
        description="The weight η of the delay in the cluster paper's multipath component distance, in which "
        "all angles count alike. Left out, the delay and each angle are weighted by the spread that the "
        "route's clusters have in them.",
    )
    max_gap: int = Field(
        default=5, ge=0, le=1000, description="For how many snapshots a track may go unseen and still go on."
    )
    align_delays: Literal["auto", "on", "off"] = Field(
        default="auto",
        description="Whether to take out a clock error that moves all delays of a snapshot alike. 'auto' "
        "does so if they jitter by more than a cluster's delay spread, or sometimes jump by several spreads.",
    )


class ReportOptions(TrackingOptions):
    """The tracker's options, and those of its report."""

    compare: bool = Field(
        default=False, description="Also run K-power means alone, and show both sets of lifetimes."
    )
    step_m: float | None = Field(
        default=None,
        ge=1e-9,
        le=1e9,
        description="Metres from one snapshot number to the next. Left out, the paths' distance_m gives "
        "them. Compared routes keep their own distances.",
    )
    ranges_m: list[Annotated[float, Field(gt=0, le=1e9)]] = Field(
        default=[],
        max_length=10**6,
        description="Metres from the transmitter to the receiver in each snapshot, for a fit of the path "
        "loss.",
    )
    absolute_delays: bool = Field(
        default=False,
        description="In place of ranges_m: the delays are times of flight, so each snapshot's first path "
        "gives its range.",
    )

    @model_validator(mode="after")
    def _has_a_filter_to_compare(self) -> Self:
        if self.compare and self.kalman == "off":
            raise InvalidInputError(
                "compare adds a run without the filter, so kalman cannot be 'off' too.", fields=["compare"]
            )
        if self.ranges_m and self.absolute_delays:
            raise InvalidInputError(
                "ranges_m and absolute_delays each give the ranges. Give one.",
                fields=["ranges_m", "absolute_delays"],
            )
        return self
