"""Lets chains that run side by side share their round trips."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Relay(Generic[Question, Answer]):
    """Gathers the questions of several threads into one call of ``answer_all``.

    It waits for as many as it saw last time, but for no longer than the last call took.
    """

    def __init__(self, answer_all: Callable[[list[Question]], list[Answer]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Question, Future[Answer]]] = []
        self._arrival = threading.Condition()
        self._sending = threading.Lock()
        self._n_expected, self._patience = 1, 0.0

    def ask(self, question: Question) -> Answer:
        answer: Future[Answer] = Future()
        with self._arrival:
            self._waiting.append((question, answer))
            is_first = len(self._waiting) == 1
            self._arrival.notify()
        if is_first:
            with self._sending:
                self._send()
        return answer.result()

    def _send(self) -> None:
        with self._arrival:
            self._arrival.wait_for(lambda: len(self._waiting) >= self._n_expected, self._patience)
            taken, self._waiting = self._waiting, []
        started = time.perf_counter()
        try:
            answers = self._answer_all([question for question, _ in taken])
        except BaseException as failure:
            for _, future in taken:
                future.set_exception(failure)
            return
        self._n_expected, self._patience = (
            len(taken) + len(self._waiting),
            time.perf_counter() - started,
        )
        for (_, future), answer in zip(taken, answers, strict=True):
            future.set_result(answer)
