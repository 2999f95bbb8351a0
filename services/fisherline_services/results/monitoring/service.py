"""What monitoring adds to the results service."""

from fastapi import APIRouter

from fisherline.site import Site
from fisherline_services.results.monitoring import metrics
from fisherline_services.running import Part

router = APIRouter()
router.include_router(metrics.router)


def parts(site: Site) -> dict[str, Part]:
    return {}
