"""The links' coefficients solved together, where the precision of the evidence is uneven.

Interference, spurs, holes among the pilots, cover codes and cyclic shifts all tie the coefficients of the
modes to each other. With each link's modes B and variances Λ, their posterior mean solves

    (Λ⁻¹ + Bᴴ Xᴴ Q⁻¹ X B) c = Bᴴ Xᴴ Q⁻¹ y.

In white noise on even pilots the matrix is Λ⁻¹ + I, which makes that a good preconditioner for conjugate
gradients in every other case.
"""

from dataclasses import dataclass, replace

from chanest.array_library import library_of, of_samples, real_parts
from chanest.estimation.receiver.link import Link
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import LinkGrid
from chanest.types import Channels, Indices, Reals

MOST_STEPS, TOLERANCE = 200, 1e-4
"""The steps end once the preconditioned residual is this small for each coefficient, over the noise. Five are
usual. Layers under cover codes at 60 dB SNR need a hundred, and with 30 they are worse than least squares."""


@dataclass(frozen=True, eq=False)
class Received:
    """y = Σₗ hₗ xₗ + n on the symbols that carry evidence, with the windows of the band laid end to end.

    Attributes:
        y: (sample, antenna, symbol, subcarrier). Zero where no layer has evidence.
        sent: Each layer's x on its grid, (sample or 1, 1, symbol, window, tone). Of data, the mean.
        grids: Each layer's.
        is_used: 1 where any layer has evidence, (sample or 1, symbol, subcarrier).
        is_full: Whether each layer has pilots of one power on all of its grid.
        is_shared: Whether layers have pilots on the same elements.
        pulls: For data, the likelihood is taken as quadratic around the last estimate. `y` is then what that
            estimate predicts, and these are Q times the likelihood's gradient for each layer, shaped like y.
    """

    y: Channels
    sent: list[Channels]
    grids: list[LinkGrid]
    is_used: Reals
    is_full: bool
    is_shared: bool
    pulls: list[Channels] | None = None

    def of(self, samples: Indices) -> "Received":
        """For evidence from pilots."""
        return replace(self, y=self.y[samples], sent=[of_samples(x, samples) for x in self.sent])

    def signal(self, channels: list[Channels]) -> Channels:
        """Σₗ hₗ xₗ, for each layer's channel on its grid."""
        total = library_of(self.y).zeros(self.y.shape, self.y.dtype)
        for grid, x, h in zip(self.grids, self.sent, channels, strict=True):
            grid.add_to(total, h * x)
        return total  # type: ignore[no-any-return]

    def scores(self, residual: Channels, noise: Noise, with_pulls: bool = True) -> list[Channels]:
        """The gradient of the log-likelihood by each layer's channel, x̄ᴴ Q⁻¹ `residual`, on its grid."""
        weighted = noise.solve(residual)
        scores = [grid.cut(weighted) * x.conj() for grid, x in zip(self.grids, self.sent, strict=True)]
        if self.pulls is not None and with_pulls:
            for score, grid, pull in zip(scores, self.grids, self.pulls, strict=True):
                score += grid.cut(noise.solve(pull))
        return scores


def solved(received: Received, noise: Noise, links: list[Link], start: list[Channels]) -> list[Channels]:
    """Each link's coefficients, by conjugate gradients from `start`."""
    xp = library_of(received.y)

    def flat(parts: list[Channels]) -> Channels:
        return xp.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)  # type: ignore[no-any-return]

    def apart(values: Channels) -> list[Channels]:
        parts, end = [], 0
        for part in start:
            parts.append(values[:, end : (end := end + part[0].reshape(-1).shape[0])].reshape(part.shape))
        return parts

    def signal(values: Channels) -> Channels:
        return received.signal(
            [link.at_pilots(each) for link, each in zip(links, apart(values), strict=True)]
        )

    def projected(scores: list[Channels]) -> Channels:
        return flat([link.project(score) for link, score in zip(links, scores, strict=True)])

    def inner(left: Channels, right: Channels) -> Reals:
        return (real_parts(left) * real_parts(right)).sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    snrs = flat([xp.broadcast_to(link.snrs, each.shape) for link, each in zip(links, start, strict=True)])
    gains, solution = snrs / (1 + snrs), flat(start)
    residual = projected(received.scores(received.y - signal(solution), noise)) - solution / snrs
    direction = gains * residual
    left, limit = inner(residual, direction), TOLERANCE * gains.sum(axis=1, keepdims=True)
    if received.is_full and not received.is_shared:  # a slot in white noise stays as it would be alone
        left = left * noise.is_uneven()[:, None]
    for _ in range(MOST_STEPS):
        if not bool((is_open := left > limit).any()):
            break
        curved = projected(received.scores(signal(direction), noise, with_pulls=False)) + direction / snrs
        step = is_open * left / (inner(direction, curved) + 1e-30)
        solution, residual = solution + step * direction, residual - step * curved
        before, left = left, is_open * inner(residual, gains * residual)
        direction = gains * residual + left / (before + 1e-30) * direction
    return apart(solution)
