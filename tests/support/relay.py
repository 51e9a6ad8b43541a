"""A TCP proxy between the client and a pod's sshd servers, which can stall and cut like a bad network."""

import select
import socket
import struct
import threading
from contextlib import suppress


class Relay:
    """It listens on each worker's address, at a port of its own. `received` counts the bytes from the workers.

    `carried` counts those of both directions.
    """

    def __init__(self, tpuctl, pod):
        self.received = self.carried = 0
        self._cut_at = None
        self._pod = pod
        self._reserved = socket.socket()
        self._reserved.bind(("127.0.0.1", 0))
        port = self._reserved.getsockname()[1]
        self._listeners = [socket.create_server((worker.address, port)) for worker in pod.workers]
        self._passes = [threading.Event() for _ in pod.workers]
        self._refusing, self._open = set(), {rank: [] for rank in range(len(pod.workers))}
        self.restore()
        for rank in self._open:
            threading.Thread(target=self._accept, args=(rank,), daemon=True).start()
        tpuctl.env["TPUCTL_SSH_PORT"] = str(port)

    def stall(self, *ranks):
        """Nothing passes and nothing closes, as when packets are lost. With no ranks, that goes for all."""
        for rank in ranks or self._open:
            self._passes[rank].clear()

    def cut(self, *ranks, stays_down=False):
        """Both ends get a reset, and what was on its way is lost."""
        for rank in ranks or self._open:
            if stays_down:
                self._refusing.add(rank)
            while self._open[rank]:
                with suppress(OSError):
                    end = self._open[rank].pop()
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    end.shutdown(socket.SHUT_RDWR)

    def cut_after(self, size, **options):
        """Once so many more bytes have passed."""
        self._cut_at = self.carried + size, options

    def forget(self):
        """The client's ends are reset, and the workers' never hear of it, as after a laptop's sleep."""
        self.stall()
        for rank, ends in self._open.items():
            self._open[rank] = ends[::2]
            self._passes[rank] = threading.Event()
        self.cut()
        self.restore()

    def restore(self):
        self._refusing.clear()
        for passes in self._passes:
            passes.set()

    def close(self):
        self.cut(stays_down=True)
        for each in self._listeners:
            each.shutdown(socket.SHUT_RDWR)
            each.close()
        for passes in self._passes:
            passes.set()
        self._reserved.close()

    def _accept(self, rank):
        with suppress(OSError):
            while True:
                client = self._listeners[rank].accept()[0]
                threading.Thread(target=self._carry, args=(rank, client), daemon=True).start()

    def _carry(self, rank, client):
        passes = self._passes[rank]
        with client, suppress(OSError, ValueError):
            if rank in self._refusing:
                return
            with socket.create_connection((self._pod.workers[rank].address, self._pod.port)) as worker:
                self._open[rank] += [client, worker]
                while True:
                    sender = select.select([client, worker], [], [])[0][0]
                    passes.wait()
                    if client not in self._open[rank] or not (data := sender.recv(1 << 18)):
                        return
                    self.received += len(data) if sender is worker else 0
                    self.carried += len(data)
                    if self._cut_at and self.carried >= self._cut_at[0]:
                        (_, options), self._cut_at = self._cut_at, None
                        self.cut(**options)
                    (client if sender is worker else worker).sendall(data)
