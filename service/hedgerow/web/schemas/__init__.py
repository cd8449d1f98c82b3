"""JSON Schema, AsyncAPI and OpenAPI, made from the models. ``python -m hedgerow.web.schemas FOLDER`` writes them."""
