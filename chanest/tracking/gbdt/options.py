"""What a user may choose about the trees. Depth and rounds default to the paper's."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from chanest.errors import InvalidInputError

MIN_SNAPSHOTS = 20


class GbdtOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    clusters: int = Field(
        default=3, ge=1, le=20, description="How many of the strongest clusters to predict."
    )
    targets: Literal["auto", "tracking", "truth"] = Field(
        default="auto",
        description="Where the clusters come from: 'tracking', or 'truth' for the true_cluster column. "
        "'auto' takes the truth where there is one.",
    )
    order: Literal["power", "track"] = Field(
        default="power",
        description="'power' ranks the clusters afresh in each snapshot, so a rank jumps between clusters. "
        "With 'track', a cluster keeps its place for as long as it lives, and the strongest come first.",
    )
    directions: bool = Field(
        default=True,
        description="Where responses are complex and have several antennas, the trees also see the phase "
        "steps between them. A prediction then needs the same antennas.",
    )
    bandwidth_hz: float = Field(
        default=200e6,
        ge=1e3,
        le=1e12,
        description="Bandwidth in Hz at which responses are rebuilt from paths.",
    )
    features: Literal["summary", "taps"] = Field(
        default="summary",
        description="What the trees see: a 'summary' of the response (peaks, moments, main components), "
        "or the level of all its 'taps', as in the paper.",
    )
    max_depth: int = Field(default=100, ge=1, le=1000, description="Most levels of a tree.")
    leaves: int = Field(default=31, ge=2, le=1024, description="Most leaves of a tree.")
    rounds: int = Field(default=200, ge=1, le=5000, description="Trees for each predicted value.")
    learning_rate: float = Field(default=0.1, gt=0, le=1, description="The factor on each new tree.")
    test_share: float = Field(
        default=0.2,
        ge=0.05,
        le=0.5,
        description="The share of the snapshots that is held out for each test.",
    )

    def check_sizes(self, snapshots: int, has_truth: bool, responses: int | None) -> None:
        """Refuse what can be known to fail from the sizes alone."""
        if snapshots < MIN_SNAPSHOTS:
            raise InvalidInputError(
                f"The route has {snapshots} snapshots, and training and testing need at least "
                f"{MIN_SNAPSHOTS}. Upload a longer route."
            )
        if self.targets == "truth" and not has_truth:
            raise InvalidInputError(
                "The paths name no true_cluster, so set targets to 'tracking'.", fields=["targets"]
            )
        if responses is not None and responses < snapshots:
            raise response_count_error(responses, snapshots)


def response_count_error(responses: int, snapshots: int) -> InvalidInputError:
    return InvalidInputError(
        f"There are {responses:,} responses for {snapshots:,} snapshots. Give one row for each snapshot, "
        "in the order of their numbers, with the taps on the last axis.",
        fields=["responses"],
    )
