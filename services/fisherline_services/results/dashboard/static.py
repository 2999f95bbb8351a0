"""The stylesheet, script and icon. They hold nothing of a site, so they need no sign-in."""

from fastapi import APIRouter, HTTPException, Response

from fisherline_services.results.presentation import templates

_MEDIA_TYPES = {
    "style.css": "text/css",
    "page.js": "text/javascript",
    "pictures.js": "text/javascript",
    "viewer.js": "text/javascript",
    "reading.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}

router = APIRouter()


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in _MEDIA_TYPES:
        raise HTTPException(404, "There is no such file.")
    content = templates().get_template(f"dashboard/{name}").render()
    return Response(content, media_type=_MEDIA_TYPES[name])
