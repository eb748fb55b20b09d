"""The approval API's OpenAPI document."""

from typing import Any

import msgspec

from gateway.services.approval_api.shapes import MAX_KEY, MAX_WAIT_SECONDS, Asked, Problem, Status

_PROBLEMS = {
    400: "Malformed",
    401: "No valid token",
    404: "Not this token's request",
    408: "The body came too slowly",
    409: "The idempotency key belongs to a different request",
    413: "The body is too large",
    429: "Too many calls, or too many requests waiting",
    503: "The database is unavailable",
}


def document() -> dict[str, Any]:
    (asked, status, problem), schemas = msgspec.json.schema_components(
        (Asked, Status, Problem), ref_template="#/components/schemas/{name}"
    )
    wait = {
        "name": "wait",
        "in": "query",
        "description": "Seconds to hold the answer back while the request is pending.",
        "schema": {"type": "number", "minimum": 0, "maximum": MAX_WAIT_SECONDS},
    }
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A retry with the same key gets the same request, also after a restart.",
        "schema": {"type": "string", "maxLength": MAX_KEY},
    }
    request_id = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}

    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    def operation(name: str, summary: str, *parameters: dict[str, Any]) -> dict[str, Any]:
        responses = {"200": {"description": "The request as it stands", **content(status)}}
        for code, meaning in _PROBLEMS.items():
            responses[str(code)] = {"description": meaning, **content(problem)}
        described = {"operationId": name, "summary": summary}
        return {**described, "parameters": parameters, "responses": responses}

    body = {"requestBody": {"required": True, **content(asked)}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "gatehouse approval API", "version": "1"},
        "security": [{"token": []}],
        "paths": {
            "/v1/requests": {
                "post": operation("create", "Ask for leave", key, wait) | body,
                "delete": operation("cancelByKey", "Withdraw the request that has this key", key),
            },
            "/v1/requests/{id}": {
                "get": operation("get", "Look at a request, or wait for it", request_id, wait),
                "delete": operation("cancel", "Withdraw a request if it is pending", request_id),
            },
            "/v1/requests/{id}/claim": {
                "post": operation("claim", "Spend a yes: only one caller is given it", request_id),
            },
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
