"""Serve stanli calls for the parent process. This script imports no gridstan, to start quickly.

A request is a pickled tuple on stdin: the name of an `Interpreter` method, its arguments, and the
path of a file for its printed output. The reply, pickled on stdout, is the return value or a
`RuntimeError`. Replies use only types that the parent can unpickle without importing this script.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import stanli

type ValuesByName = dict[str, Any]

# Stan's defaults for random initialization.
_INIT_RADIUS = 2
_MAX_INIT_ATTEMPTS = 100
# With one negligible step, the only draw is the initial point, on the constrained scale.
_CONSTRAIN_ARGUMENTS = {
    "chains": 1,
    "warmup": 0,
    "samples": 1,
    "adapt_engaged": False,
    "step_size": 1e-300,
    "max_depth": 1,
    "refresh": 0,
}


class Interpreter:
    """The methods that the parent calls by name, on the most recently loaded model."""

    def load_model(self, mir: str, data: ValuesByName, seed: int, thread_count: int) -> list[str]:
        """Load a program from Stan's MIR, and return any reasons why stanli cannot run it."""
        self.data = data
        self.seed = seed
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            self.model = stanli.Model(mir=mir, data=data, seed=seed, threads_per_chain=thread_count)
        # After this warning, stanli would omit transformed parameters and generated quantities.
        messages = [str(warning.message) for warning in caught_warnings]
        limitations = [message for message in messages if "unavailable" in message]
        if not self.model.n_unconstrained:
            limitations.append("the program has no parameters")
        if thread_count > 1 and not self.model.reduce_sum_count:
            reasons = self.model.reduce_sum_fallbacks or ["only reduce_sum runs on threads"]
            # A sum that is too small to benefit from threads is not an error.
            limitations += [reason for reason in reasons if "below the dispatch cost" not in reason]
        return limitations

    def unconstrain_inits(
        self, parameters_mir: str, inits: list[ValuesByName], parameter_names: list[str]
    ) -> list[object]:
        """Return an unconstrained initial point per chain, with missing parameters drawn randomly.

        `parameters_mir` is the program without the blocks that follow `parameters`.
        """
        parameters_model = stanli.Model(mir=parameters_mir, data=self.data, seed=self.seed)
        rng = np.random.default_rng(self.seed)
        # stanli outputs no column for a zero-size parameter, but `unconstrain` requires its value.
        empty_values: ValuesByName = {name: [] for name in parameter_names}

        def find_initial_point(chain_inits: ValuesByName) -> object:
            for _ in range(_MAX_INIT_ATTEMPTS):
                point = rng.uniform(-_INIT_RADIUS, _INIT_RADIUS, parameters_model.n_unconstrained)
                fit = parameters_model.sample(seed=self.seed, inits=point, **_CONSTRAIN_ARGUMENTS)
                random_values = {name: fit[name][0] for name in fit.variables}
                values = empty_values | random_values | chain_inits
                _validate_shapes(values, fit.variables)
                with suppress(RuntimeError, ValueError):
                    point = self.model.unconstrain(values)
                    log_density, gradient = self.model.log_prob_grad(point)
                    if np.isfinite(log_density) and np.isfinite(gradient).all():
                        return point
            # No attempt was valid. Either this call or the sampler raises with the reason.
            return self.model.unconstrain(values)

        return list(map(find_initial_point, inits))

    def run_for_output(self, mir: str, arguments: ValuesByName) -> None:
        """Sample another program on the same data for its printed output, ignoring failure."""
        with suppress(RuntimeError):
            model = stanli.Model(mir=mir, data=self.data, seed=self.seed)
            model.sample(seed=self.seed, **arguments)

    def sample(self, arguments: ValuesByName) -> tuple[list[str], object, object]:
        """Return all column names, the sampler statistics and the draws.

        Both arrays have shape (chain, row, column).
        """
        fit = self.model.sample(seed=self.seed, **arguments)
        return [*stanli.SAMPLER_COLUMNS, *fit.names], fit.sampler_stats, fit.draws()


def _validate_shapes(inits: ValuesByName, declared_shapes: ValuesByName) -> None:
    for name, declared_shape in declared_shapes.items():
        shape = np.shape(inits[name])
        if shape != declared_shape:
            raise ValueError(f"inits: {name} has shape {shape}, expected {declared_shape}.")


def _read_requests(requests: queue.SimpleQueue[Any]) -> None:
    """Queue requests from stdin, and exit when it closes, even while the main thread samples."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    """Serve requests until stdin closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    reply_stream = os.fdopen(os.dup(1), "wb")
    interpreter = Interpreter()
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
    while True:
        method_name, arguments, console_path = requests.get()
        with Path(console_path).open("ab") as console:
            os.dup2(console.fileno(), 1)  # Stan's `print` bypasses sys.stdout.
        try:
            reply = getattr(interpreter, method_name)(*arguments)
        except (RuntimeError, ValueError, TypeError) as error:
            reply = RuntimeError(str(error))
        os.dup2(2, 1)  # Close the console file, so that the parent can delete it.
        pickle.dump(reply, reply_stream, pickle.HIGHEST_PROTOCOL)
        reply_stream.flush()


if __name__ == "__main__":
    main()
