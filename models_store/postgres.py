"""Connections to PostgreSQL on which no call waits for ever.

A frozen server's kernel still acknowledges every packet, so neither TCP's timeouts nor the server's own end
the wait. Only the client can.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext

SILENCE_S = 5.0
_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    # The first frees the row locks of a worker that froze in the middle of a transaction. The second lets
    # the server give up a wait for them before the client does.
    "options": "-c idle_in_transaction_session_timeout=30000 -c lock_timeout=4000",
}


class _Connection(psycopg.Connection[Any]):
    silence_s = SILENCE_S

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        """psycopg runs every exchange with the server through this."""
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError(f"no answer for {self.silence_s:g} s") from None

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The exchange is resumed ten times a second, with the socket's state: 0 if it is not ready."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self.silence_s:
                    raise TimeoutError
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


def postgres_engine(url: URL, **options: Any) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query})
    engine = create_engine(url, pool_pre_ping=True, pool_timeout=5, **options)
    event.listen(engine, "do_connect", lambda _, __, args, kwargs: _Connection.connect(*args, **kwargs))
    event.listen(engine, "handle_error", _reconnect_if_read_only)
    return engine


@contextmanager
def patient(connection: Connection, seconds: int = 600) -> Iterator[None]:
    """Allow `seconds` for a transaction that may rightly be slow, or may wait for a slow one."""
    driver: Any = connection.connection.driver_connection
    for timeout in ("idle_in_transaction_session_timeout", "lock_timeout"):
        connection.exec_driver_sql(f"SET LOCAL {timeout} = '{seconds}s'")
    driver.silence_s = seconds
    try:
        yield
    finally:
        driver.silence_s = SILENCE_S


def _reconnect_if_read_only(context: ExceptionContext) -> None:
    """After a failover, only a new connection finds the server that takes writes."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
