"""One replica of the Ray Serve application: it holds a run, and answers requests in batches."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

from ml4ray.data.amounts import with_amount_columns
from ml4ray.errors import InputError
from ml4ray.serving.answers import COVERAGE, OUTPUTS, warm_up
from ml4ray.serving.batches import Question, answer_all, question_of
from ml4ray.serving.portable import open_files
from ml4ray.serving.run import Run, load


class Replica:
    def __init__(self, source: str | Mapping[str, bytes], batch: int) -> None:
        """`source` is a run's URI, or its files."""
        self._run = load(source) if isinstance(source, str) else open_files(source)
        warm_up(self._run)
        self._answer.set_max_batch_size(batch)  # type: ignore[attr-defined]

    async def __call__(self, request: Request) -> JSONResponse:
        output = request.url.path.removeprefix(request.scope["root_path"]).strip("/")
        if request.method == "GET" and not output:
            return JSONResponse(self._description())
        if request.method != "POST" or output not in OUTPUTS:
            paths = ", ".join(f"/{name}" for name in OUTPUTS)
            return JSONResponse({"error": f"POST rows to one of {paths}, or GET /."}, 404)
        try:
            coverage = request.query_params.get("coverage", COVERAGE)
            found = await self._answer(question_of(await request.body(), output, coverage))
            if isinstance(found, Exception):
                raise found
        except InputError as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse({"predictions": found})

    # No request waits for others: a batch is what arrived while the last one was predicted.
    @serve.batch(batch_wait_timeout_s=0)
    async def _answer(self, questions: list[Question]) -> list[Any]:
        return await asyncio.to_thread(answer_all, self._run, questions)

    def _description(self) -> dict[str, Any]:
        run = self._run
        schema = with_amount_columns(run.schema, run.amounts if isinstance(run, Run) else [])
        columns = {column.name: column.kind for column in schema.columns}
        named = {key: run.record[key] for key in ("id", "label", "problem_type", "classes")}
        return named | {"columns": columns}
