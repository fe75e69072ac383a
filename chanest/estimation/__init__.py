"""Channel estimation: from y = A h + n to ĥ.

| Module | Holds |
|---|---|
| `model` | `Model`, the one class that users hold |
| `request`, `cost`, `answer` | a call's options checked, weighed, and led to its estimate |
| `observation`, `estimator` | what every estimator is given, and the call that it answers |
| `mixture` | the paper's method: equations 4 to 7 in `conditional_mean`, the E and M steps in `em` |
| `vectors` | the default estimate of a vector of antennas, at an unknown gain and from any site |
| `receiver` | the default estimator for bands and slots, with interference and data symbols |
| `wideband` | what a model knows of a band, and how a request meets the `receiver` |
| `baselines` | LS, LMMSE, OMP and a smoother |
| `fitting` | learning a `site` from channels |
| `backends` | the mixture's heavy operations, as plain formulas, compiled, and on torch for GPUs |

"The paper" is "Evaluation of a Gaussian Mixture Model-based Channel Estimator using Measurement Data".
Beside a tuned constant, "without it" gives the loss in the case that needs it most. That is a loss
of NMSE, unless it says that the error variance strays by that much.
"""
