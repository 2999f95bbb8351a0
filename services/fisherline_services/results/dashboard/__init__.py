"""The dashboard: pages drawn on the server, which load nothing from anywhere else."""

from fastapi import APIRouter

from fisherline_services.results.dashboard import (
    cases,
    corrections,
    forms,
    operations,
    readings,
    sign_in,
    static,
    worklist,
)

router = APIRouter(include_in_schema=False)
for _module in (static, sign_in, operations, worklist, cases, forms, corrections, readings):
    router.include_router(_module.router)
