"""A scripted model that speaks the Gemini API. `answer` takes a request and returns a `Step`."""

import json

from aiohttp import web

from tests.standins.model import Step
from tests.support import serve


class GeminiStandIn:
    def __init__(self):
        self.url = ""  # For GOOGLE_GEMINI_BASE_URL.
        self.requests = []
        self.answer = lambda body: Step("done")

    async def start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/{version}/models/{call}", self._generate)
        self._runner, self.url = await serve(app)
        return self

    async def stop(self):
        await self._runner.cleanup()

    async def _generate(self, request):
        body, method = await request.json(), request.match_info["call"].partition(":")[2]
        if method == "countTokens":
            return web.json_response({"totalTokens": 11})
        self.requests.append(body)
        step = self.answer(body)
        parts = [{"text": step.text}] if step.text else []
        parts += [{"functionCall": {"name": name, "args": args}} for name, args in step.calls]
        answer = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 7},
        }
        if method == "generateContent":
            return web.json_response(answer)
        return web.Response(
            text=f"data: {json.dumps(answer)}\n\n", content_type="text/event-stream"
        )


def results(body):
    """What the tools returned, oldest first."""
    parts = (part for message in body["contents"] for part in message["parts"])
    return [json.dumps(p["functionResponse"]["response"]) for p in parts if "functionResponse" in p]
