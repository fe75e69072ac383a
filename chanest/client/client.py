"""`Client`: the API of a chanest server as Python calls."""

import io
import json
import os
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Self, TypeAlias, Unpack

import httpx
import numpy as np
from numpy.typing import ArrayLike

from chanest.answers import estimate_fields
from chanest.client.bars import progress_bar
from chanest.client.connection import Connection, route
from chanest.client.errors import (
    ConflictError,
    JobCancelledError,
    JobFailedError,
    NotFoundError,
    ServerError,
    ServerUnreachableError,
    WaitTimeoutError,
)
from chanest.client.records import Dataset, Job, ModelVersion
from chanest.client.saving import whole_file
from chanest.errors import ChanestError, InvalidInputError
from chanest.estimation.options import Estimate, Options, as_array, given_options
from chanest.generic_calls import ARRAY_OPTIONS, ArrayOptions
from chanest.model_file import save_model
from chanest.tracking.gbdt.inputs import prediction_inputs
from chanest.types import Array, Channels

if TYPE_CHECKING:
    from chanest.estimation.model import Model

FilePath: TypeAlias = str | os.PathLike[str]

NPY, NPZ = "application/x-npy", "application/x-npz"
OUTAGE_S = 120
"""How long `wait` keeps trying a server that does not answer, as during a restart. Jobs survive one."""


class ServedOptions(Options, ArrayOptions):
    """The options of an estimate on a server. Those that describe the array are for the generic model."""


@dataclass(frozen=True, eq=False)
class ServedEstimate(Estimate):
    """An `Estimate` from a server. `model` is the version that answered, such as site@3, or generic."""

    model: str = ""


class Client:
    """Calls a chanest server. Threads may share a client.

    Files are streamed, and a download replaces its target only once it is complete. A job is queued only
    once, however often its request is repeated. An upload or a deletion is repeated only if it never reached
    the server or was turned away as busy. `wait` keeps trying for two minutes if the server is down.

    Args:
        url: By default CHANEST_URL, or else http://127.0.0.1:8000.
        api_key: By default CHANEST_API_KEY.
        timeout_s: The longest that the server may stay silent during a request. None waits for ever.
        retries: How often a failed request is sent again, if repeating it cannot do the work twice.
        progress: Whether transfers and waits show a bar, on a terminal or in a notebook.

    Example:
        >>> with chanest.Client("http://127.0.0.1:8000") as client:  # it connects at its first call
        ...     client.url
        'http://127.0.0.1:8000'
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout_s: float | None = 600,
        retries: int = 4,
        progress: bool = True,
    ) -> None:
        self._server = Connection(url, api_key, timeout_s, retries)
        self._progress = progress
        self.url = self._server.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does so too."""
        self._server.close()

    # Datasets

    def upload(
        self, name: str, data: FilePath | ArrayLike | Mapping[str, ArrayLike], **fields: ArrayLike | None
    ) -> Dataset:
        """Make a dataset of a file, an array or named arrays, such as {"y": y, "pilots": pilots} for slots.

        `fields` are the upload's fields in docs/fields.md. Those that list things, such as drop_antennas, may
        be sequences.
        """
        if not isinstance(name, str):
            raise InvalidInputError("Give the dataset's name first, then its file or array.")
        given = {field: np.ravel(value) for field, value in fields.items() if value is not None}
        form = {field: ",".join(map(str, values.tolist())) for field, values in given.items()}
        with ExitStack() as stack:
            file: BinaryIO
            if isinstance(data, str | os.PathLike):
                file, suffix = stack.enter_context(Path(data).expanduser().open("rb")), Path(data).suffix
            elif isinstance(data, Mapping):
                file, suffix = stack.enter_context(tempfile.TemporaryFile()), ".npz"
                np.savez(file, allow_pickle=False, **{key: as_array(data[key], key) for key in data})
            else:
                file, suffix = stack.enter_context(tempfile.TemporaryFile()), ".npy"
                np.save(file, as_array(data, "data"), allow_pickle=False)
            with suppress(NotFoundError):  # the server could say so only after the whole transfer
                self.dataset(name)
                raise ConflictError(
                    f"The dataset name {name!r} is in use. Choose another, or delete that dataset first."
                )
            return Dataset.model_validate(self._upload("datasets", file, suffix, form | {"name": name}))

    def datasets(self, kind: str | None = None) -> list[Dataset]:
        """List the datasets, newest first.

        `kind` is "channels", "slots", "responses", "paths" or "pattern".
        """
        return [Dataset.model_validate(item) for item in self._server.pages(route("datasets"), kind=kind)]

    def dataset(self, name: str) -> Dataset:
        """Describe a dataset: its shape, its geometry and what the upload left out."""
        return Dataset.model_validate(self._server.json("GET", route("datasets", name)))

    def data(self, name: str) -> Array:
        """Fetch a dataset as an array: channels, impulse responses, or a record for each path.

        Channels are (sample, antenna[[, symbol], subcarrier]). Slots are records with the fields "y" and
        "pilots".
        """
        with tempfile.TemporaryFile() as file:
            headers = self._download(route("datasets", name, "data"), file)
            file.seek(0)
            array: Array
            if headers["content-type"].startswith(NPY):
                array = np.load(file, allow_pickle=False)
            else:
                array = np.genfromtxt(file, delimiter=",", names=True, dtype=None, ndmin=1)
            return array

    def download_dataset(self, name: str, path: FilePath) -> Path:
        """Save channels, slots or impulse responses as .npy, or paths as CSV."""
        return self._save(route("datasets", name, "data"), path)

    def delete_dataset(self, name: str) -> None:
        """Delete a dataset. The models that were fitted to it stay."""
        self._server.send("DELETE", route("datasets", name), repeatable=False)

    # Jobs

    def submit(self, /, kind: str, *, idempotency_key: str | None = None, **spec: Any) -> Job:
        """Queue a job and return at once. The same `idempotency_key` and spec give the same job again."""
        try:
            body = json.dumps({"kind": kind, **spec}, default=_plain, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"The job's spec cannot be sent as JSON: {error}.") from None
        headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return Job.model_validate(self._server.json("POST", route("jobs"), content=body, headers=headers))

    def wait(self, job: Job | str, timeout_s: float | None = None) -> Job:
        """The job once it has succeeded. Raises `JobFailedError` if it fails or is cancelled."""
        start = last_answer = time.monotonic()
        job = self.job(job) if isinstance(job, str) else job
        with progress_bar(self._progress) as bar:
            task = bar.add_task(job.kind, total=1)
            while not job.has_ended:
                bar.update(task, completed=job.progress, description=f"{job.kind}: {job.state}")
                waited_s = time.monotonic() - start
                if timeout_s is not None and waited_s >= timeout_s:
                    raise WaitTimeoutError(f"Job {job.id} is still {job.state} after {timeout_s:g} s.")
                time.sleep(min(0.1 + waited_s / 10, 1))
                try:
                    job, last_answer = self.job(job), time.monotonic()
                except (ServerUnreachableError, ServerError) as error:
                    if time.monotonic() - last_answer > OUTAGE_S:
                        raise type(error)(f"{error} Job {job.id} goes on when the server is back.") from None
        if job.state != "succeeded":
            raise (JobCancelledError if job.state == "cancelled" else JobFailedError)(job)
        return job

    def run(self, /, kind: str, **spec: Any) -> Job:
        """Submit a job and wait for it. Ctrl-C cancels it."""
        job = self.submit(kind, **spec)
        try:
            return self.wait(job)
        except KeyboardInterrupt as interrupt:
            try:
                self.cancel(job)
                interrupt.add_note(f"The {job.kind} job {job.id} is cancelled.")
            except ChanestError as error:
                interrupt.add_note(f"The {job.kind} job {job.id} could not be cancelled. {error}")
            raise

    def fit(self, dataset: str, name: str | None = None, **options: Any) -> ModelVersion:
        """Fit a model, by default under the dataset's name. Its `report` has the held-out NMSE."""
        job = self.run("fit", dataset=dataset, name=name or dataset, **options)
        return self.model((job.result or {})["model"])

    def jobs(self, state: str | None = None, kind: str | None = None, limit: int | None = None) -> list[Job]:
        """List the jobs, newest first."""
        items = self._server.pages(route("jobs"), state=state, kind=kind)
        return [Job.model_validate(item) for item in islice(items, limit)]

    def job(self, job: Job | str) -> Job:
        """Fetch a job's state, progress and result."""
        return Job.model_validate(self._server.json("GET", route("jobs", _id(job))))

    def cancel(self, job: Job | str) -> Job:
        """Cancel the job and its children."""
        return Job.model_validate(self._server.json("POST", route("jobs", _id(job), "cancel")))

    def delete_job(self, job: Job | str) -> None:
        """Delete a finished job and its figures. The datasets and models that it made stay."""
        self._server.send("DELETE", route("jobs", _id(job)), repeatable=False)

    def artifact(self, job: Job | str, file: str) -> bytes:
        """Fetch one of the job's figures or tables, as bytes."""
        return self._server.send("GET", route("jobs", _id(job), "artifacts", file)).content

    def download_artifacts(self, job: Job | str, folder: FilePath) -> list[Path]:
        """Save the job's figures and tables in `folder`."""
        return [
            self._save(route("jobs", _id(job), "artifacts", file), Path(folder, Path(file).name))
            for file in self.job(job).artifacts
        ]

    def presets(self) -> list[dict[str, Any]]:
        """List the simulator's presets, each with its `name`, `description` and `settings`."""
        return list(self._server.pages(route("presets")))

    # Models. A `ref` is a name (its newest version), name@3 or name@alias.

    def models(self) -> list[ModelVersion]:
        """List the newest version of each model."""
        return [ModelVersion.model_validate(item) for item in self._server.pages(route("models"))]

    def upload_model(
        self, name: str, model: "FilePath | Model", *, description: str = "", allow_new_shape: bool = False
    ) -> ModelVersion:
        """Serve a `Model`, or a model file, as a new version of `name`."""
        if not isinstance(name, str):
            raise InvalidInputError("Give the model's name first, then the model or its file.")
        form = {"name": name, "description": description, "allow_new_shape": str(allow_new_shape)}
        with tempfile.TemporaryDirectory() as folder:
            if not isinstance(model, str | os.PathLike):
                save_model(model, model_file := Path(folder, "model.npz"))
                model = model_file
            with Path(model).expanduser().open("rb") as file:
                return ModelVersion.model_validate(self._upload("models", file, ".npz", form))

    def versions(self, name: str) -> list[ModelVersion]:
        """List every version of a model."""
        items = self._server.pages(route("models", name, "versions"))
        return [ModelVersion.model_validate(item) for item in items]

    def model(self, ref: str) -> ModelVersion:
        """Describe the version that `ref` means: name, name@3 or name@alias."""
        return ModelVersion.model_validate(self._server.json("GET", route("models", ref)))

    def set_alias(self, ref: str, alias: str) -> ModelVersion:
        """Make name@`alias` mean the version that `ref` means now."""
        target = self.model(ref)
        path = route("models", target.name, "aliases", alias)
        return ModelVersion.model_validate(self._server.json("PUT", path, json={"version": target.version}))

    def delete_alias(self, name: str, alias: str) -> None:
        """Delete an alias. The version that it pointed to stays."""
        self._server.send("DELETE", route("models", name, "aliases", alias), repeatable=False)

    def delete_model(self, ref: str, *, force: bool = False, all_versions: bool = False) -> None:
        """Delete a version, such as name@3.

        Deleting several needs `all_versions`, and one with an alias needs `force`.
        """
        options = {"force": force, "all_versions": all_versions}
        self._server.send("DELETE", route("models", ref), repeatable=False, params=options)

    def parameters(self, ref: str) -> dict[str, Array]:
        """Fetch what the model learned, as `Model.parameters` gives it.

        For a narrowband GMM: `weights` (component,), `means` (component, antenna) and `covariances`
        (component, antenna, antenna).
        """
        return _arrays(self._server.send("GET", route("models", ref, "parameters")))

    def download_model(self, ref: str, path: FilePath) -> Path:
        """Save the model as an .npz file, which `chanest.load_model` opens."""
        return self._save(route("models", ref, "file"), path)

    def estimate(self, ref: str | None, y: ArrayLike, **options: Unpack[ServedOptions]) -> Channels:
        """Estimate the channels h behind observations y = A h + n.

        Args:
            ref: The model: a name, name@3 or name@alias. None is the generic model.
            y: Complex (sample, antenna), one vector, or (sample, antenna[, symbol], subcarrier) if wideband.
            **options: Those of `Model.estimate`, such as `snr_db`, `observed_symbols` and `pilots`.
                For the generic model also those of `chanest.generic_model`, such as `array`.

        Returns:
            ĥ on every antenna, symbol and subcarrier, with the axes, units and precision of y. `pilots` add
            a layer axis after the sample axis.
        """
        return self._estimate(ref, y, options, None).h

    def estimate_in_full(
        self,
        ref: str | None,
        y: ArrayLike,
        *,
        include: str | Iterable[str] = (),
        **options: Unpack[ServedOptions],
    ) -> ServedEstimate:
        """As `estimate`, but return an `Estimate`, whose `model` names the version that answered.

        `include` is that of `Model.estimate_in_full`, such as "error_variance", "measurements" or "llr".
        """
        return self._estimate(ref, y, options, include)

    def mismatch(
        self, ref: str, y: ArrayLike, *, noise_variance: float | None = None, snr_db: float | None = None
    ) -> dict[str, Any]:
        """Check whether observations `y` are like the model's site. The answer's `verdict` says so.

        `y` is (sample, antenna[[, symbol], subcarrier]).
        """
        sent = {"y": as_array(y, "y")} | given_options({"noise_variance": noise_variance, "snr_db": snr_db})
        return dict(self._post_arrays(route("models", ref, "mismatch"), sent, {}, as_archive=True).json())

    def predict(
        self,
        ref: str,
        responses: ArrayLike | None = None,
        *,
        delay_s: ArrayLike | None = None,
        power_db: ArrayLike | None = None,
    ) -> dict[str, Array]:
        """Predict the strongest clusters' `delay_s`, `aod_deg` and `eod_deg` with a fit-gbdt job's model.

        Each is (snapshot, cluster).

        Give impulse responses, (snapshot[, antenna], tap), or the paths' delays and powers, (snapshot, path).
        """
        inputs = prediction_inputs(responses, delay_s, power_db)
        return _arrays(self._post_arrays(route("models", ref, "predict"), inputs, {}, as_archive=True))

    def _estimate(
        self, ref: str | None, y: ArrayLike, options: Mapping[str, Any], include: str | Iterable[str] | None
    ) -> ServedEstimate:
        """Send y as .npy, which is quickest, if no other array goes with it and only h is wanted."""
        of_array = ARRAY_OPTIONS if ref is None else ()
        query = {name: str(options[name]) for name in of_array if options.get(name) is not None}
        sent, others = (
            {"y": as_array(y, "y")},
            {name: options[name] for name in options if name not in of_array},
        )
        for option, value in given_options(others, include or ()).items():
            if isinstance(value, str | tuple):
                query[option] = value if isinstance(value, str) else ",".join(value)
            elif value.ndim == 0 and value.dtype.kind in "iuf":
                query[option] = repr(float(value))
            else:
                sent[option] = value
        as_archive = len(sent) > 1 or include is not None
        path = route("estimate") if ref is None else route("models", ref, "estimate")
        response = self._post_arrays(path, sent, query, as_archive)
        arrays: dict[str, Any] = _arrays(response, "h")
        if variance := response.headers.get("chanest-noise-variance"):
            arrays["noise_variance"] = float(variance)
        if share := response.headers.get("chanest-unexplained-share"):
            arrays["unexplained_share"] = float(share)
        return ServedEstimate(**estimate_fields(arrays), model=response.headers["chanest-model"])

    def _post_arrays(
        self, path: str, arrays: Mapping[str, Array], query: Mapping[str, str], as_archive: bool
    ) -> httpx.Response:
        body = io.BytesIO()
        if as_archive:
            np.savez(body, allow_pickle=False, **arrays)
        else:
            np.save(body, next(iter(arrays.values())), allow_pickle=False)
        headers = {"Content-Type": NPZ if as_archive else NPY}
        return self._server.send("POST", path, content=body.getvalue(), params=query, headers=headers)

    def _upload(self, collection: str, file: BinaryIO, suffix: str, form: Mapping[str, str]) -> Any:
        with progress_bar(self._progress) as bar:
            watched = bar.wrap_file(file, file.seek(0, os.SEEK_END), description="uploading")
            files = {"file": (f"data{suffix}", watched)}
            return self._server.json("POST", route(collection), repeatable=False, data=form, files=files)

    def _save(self, path: str, target: FilePath) -> Path:
        target = Path(target).expanduser()
        with whole_file(target) as file:
            self._download(path, file)
        return target

    def _download(self, path: str, file: IO[bytes]) -> httpx.Headers:
        with self._server.stream(path) as response, progress_bar(self._progress) as bar:
            task = bar.add_task("downloading", total=int(response.headers.get("content-length", 0)) or None)
            for chunk in response.iter_bytes():
                file.write(chunk)
                bar.advance(task, len(chunk))
            return response.headers


def _id(job: Job | str) -> str:
    return job if isinstance(job, str) else job.id


def _arrays(response: httpx.Response, name_if_bare: str = "") -> dict[str, Array]:
    loaded = np.load(io.BytesIO(response.content), allow_pickle=False)
    return {name_if_bare: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _plain(value: Any) -> Any:
    """Lets a spec hold NumPy values and ranges."""
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
