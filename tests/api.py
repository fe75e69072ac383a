"""The everyday calls of the API, for tests and benchmarks."""

import io

import numpy as np

from tests.servers import wait_until


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def plane_waves(count, antennas=8, seed=0):
    """Channels of a linear array: each is a few close rays, from one of four directions."""
    rng = np.random.default_rng(seed)
    frequency = rng.choice([-2.0, -0.7, 0.4, 1.9], (count, 1)) + 0.05 * rng.standard_normal((count, 5))
    gain = rng.standard_normal((count, 5, 2)) @ [1, 1j] / np.sqrt(10)
    rays = np.exp(1j * frequency[..., None] * np.arange(antennas))
    return np.einsum("sr,sra->sa", gain, rays).astype(np.complex64)


def fixed_path_and_scatter(antennas, fixed_share=0.92, count=120):
    """(sample, antenna, 16 subcarriers): a path at +¼ cycle per element and tap 2, scatter at −¼ and 5."""
    rng = np.random.default_rng(0)

    def path(frequency, tap):
        phase = (
            frequency[..., None, None] * np.arange(antennas)[:, None]
            - tap[..., None, None] * np.arange(16) / 16
        )
        return np.exp(2j * np.pi * phase)

    rays = path(rng.normal(-0.25, 0.02, (count, 6)), rng.normal(5, 0.4, (count, 6)))
    scatter = np.einsum("sr,sraf->saf", rng.standard_normal((count, 6, 2)) @ [1, 1j] / np.sqrt(12), rays)
    return (fixed_share**0.5 * path(np.array(0.25), np.array(2)) + (1 - fixed_share) ** 0.5 * scatter).astype(
        np.complex64
    )


class Api:
    """Wraps an httpx client of a server that has a worker. Each call asserts its success."""

    def __init__(self, http):
        self.http = http

    def upload(self, name, data, filename="data.npy", **fields):
        """`data` is an array, or a file's bytes."""
        content = data if isinstance(data, bytes) else npy(data)
        response = self.http.post(
            "/v1/datasets", files={"file": (filename, content)}, data={"name": name, **fields}
        )
        assert response.status_code == 201, response.text
        return response.json()

    def submit(self, **spec):
        response = self.http.post("/v1/jobs", json=spec)
        assert response.status_code == 202, response.text
        return response.json()

    def job(self, job):
        return self.http.get(f"/v1/jobs/{job['id']}").json()

    def wait(self, job, seconds=240):
        """The job once it has ended, in whatever state."""

        def ended():
            self.work()
            now = self.job(job)
            return now if now["state"] not in ("queued", "running") else None

        return wait_until(ended, f"the {job['kind']} job", seconds)

    def run(self, **spec):
        job = self.wait(self.submit(**spec))
        assert job["state"] == "succeeded", job["error"]
        return job

    def work(self):
        """Do nothing, since the server's own worker runs the jobs."""

    def artifact(self, job, file):
        return self.http.get(f"/v1/jobs/{job['id']}/artifacts/{file}").raise_for_status().content

    def estimate(self, ref, y, **options):
        headers = {"Content-Type": "application/x-npy"}
        response = self.http.post(
            f"/v1/models/{ref}/estimate", content=npy(y), params=options, headers=headers
        )
        assert response.status_code == 200, response.text
        return np.load(io.BytesIO(response.content))

    def refusal(self, **spec):
        """The `detail` with which a job is refused."""
        response = self.http.post("/v1/jobs", json=spec)
        assert response.is_client_error, response.text
        return response.json()["detail"]
