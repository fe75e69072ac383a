"""What the routes of one API process share."""

import threading
from typing import Annotated

from fastapi import Depends, Request

from models_store.settings import Settings
from models_store.store import Store
from service.access import ApiKeys
from service.compute import Compute
from service.generic_models import GenericModels
from service.metrics import Metrics
from service.mismatch_watch import MismatchWatch
from service.served_models import ServedModels
from service.upload_queue import UploadQueue
from worker.broker import Broker
from worker.periodic import run_periodically
from worker.reconciler import start_reconciler


class Services:
    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.keys = ApiKeys(api_key, settings, self.store.sign_ins) if api_key else None
        self.broker = Broker(settings)
        self.metrics = Metrics(self.store.jobs)
        self.compute = Compute(settings, self.metrics)
        self.uploads = UploadQueue(self.compute.budget)
        self.models = ServedModels(self.store.models, settings.model_memory_bytes)
        self.generic_models = GenericModels(settings)
        self.metrics.loaded_bytes.set_function(self.models.loaded_bytes)
        self.metrics.request_bytes.set_function(lambda: self.compute.budget.held_bytes)
        self.mismatch_watch = MismatchWatch(self.metrics.mismatch)
        self._stop = threading.Event()

    def start(self) -> None:
        run_periodically(self.models.refresh, 0.5, self._stop)
        run_periodically(self.models.warm_new_versions, 0.1, self._stop)
        run_periodically(self.mismatch_watch.score_samples, 2, self._stop)
        start_reconciler(self.store, self.broker, self._stop)

    def stop(self) -> None:
        self._stop.set()
        self.compute.close()
        self.uploads.close()
        self.models.close()
        self.store.close()


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _dependency(request: Request) -> Services:
    return services_of(request)


Shared = Annotated[Services, Depends(_dependency)]
